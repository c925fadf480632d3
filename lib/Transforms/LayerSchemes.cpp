//===- LayerSchemes.cpp - Schemes chosen by a weight's name ---------------===//

#include "LayerSchemes.h"
#include "DefaultScheme.h"

#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::llm;

LogicalResult LayerSchemes::parse(Location loc, ArrayRef<std::string> texts) {
  *this = {};
  SmallVector<StringRef> names = SchemeAttr::getNames();
  for (StringRef text : texts) {
    auto [glob, name] = text.rsplit('=');
    if (name != "none" && !llvm::is_contained(names, name))
      return emitError(loc) << "layers: '" << text
                            << "' is not PATTERN=SCHEME, with the scheme none, "
                            << llvm::join(names, ", ");
    llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(glob);
    if (!pattern)
      return emitError(loc) << "layers: '" << glob
                            << "': " << llvm::toString(pattern.takeError());
    rules.push_back(
        {glob, *pattern, lookupSchemeOption(loc.getContext(), name)});
  }
  return success();
}

bool LayerSchemes::hasIntegers() const {
  return llvm::any_of(rules, [](const Rule &rule) {
    return rule.scheme && rule.scheme.isInteger();
  });
}

/// The name of the tensor or resource, and those in the locations.
static SmallVector<StringRef> getNames(Operation *user, Value weight) {
  SmallVector<StringRef> names;
  Operation *root = skipWeightViews(weight).getDefiningOp();
  if (auto file = dyn_cast<WeightOp>(root))
    names.push_back(file.getTensor());
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(
               cast<arith::ConstantOp>(root).getValue()))
    names.push_back(resource.getRawHandle().getKey());
  for (Operation *op : {root, user}) {
    op->getLoc()->walk([&](Location loc) {
      if (auto named = dyn_cast<NameLoc>(loc))
        names.push_back(named.getName());
      return WalkResult::advance();
    });
  }
  return names;
}

SchemeAttr LayerSchemes::lookup(Operation *user, Value weight) {
  SmallVector<StringRef> names = getNames(user, weight);
  if (!names.empty())
    seen.insert(names.front());
  SchemeAttr first;
  for (Rule &rule : rules) {
    auto matches = [&](StringRef name) { return rule.pattern.match(name); };
    // A weight with no name is matched by `*`.
    if (!matches("") && llvm::none_of(names, matches))
      continue;
    rule.hasMatched = true;
    if (!first)
      first = rule.scheme ? rule.scheme
                          : SchemeAttr::getCast(getElementTypeOrSelf(weight));
  }
  return first;
}

LogicalResult LayerSchemes::verifyAllUsed(Location loc) const {
  constexpr size_t kExamples = 10;
  for (const Rule &rule : rules) {
    if (rule.hasMatched)
      continue;
    InFlightDiagnostic error = emitError(loc);
    error << "layers: '" << rule.text << "' matches no matrix of floats";
    if (!seen.empty())
      error << "; they have names such as "
            << llvm::join(seen.getArrayRef().take_front(kExamples), ", ");
    return error;
  }
  return success();
}
