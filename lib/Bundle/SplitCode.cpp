//===- SplitCode.cpp - A module in parts that compile apart ---------------===//

#include "SplitCode.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"

using namespace llvm;
using mlir::llm::SplitCode;

/// A smaller part would not pay for setting up LLVM's passes.
static constexpr uint64_t kInstructionsPerPart = 4000;

static bool isInlinable(const Function &function) {
  return function.hasLocalLinkage() && !function.hasAddressTaken() &&
         !function.hasFnAttribute(Attribute::NoInline);
}

/// The instructions of `root` and of all that it may inline.
static uint64_t countInstructions(const Function &root) {
  SetVector<const Function *> functions;
  functions.insert(&root);
  uint64_t count = 0;
  for (size_t i = 0; i < functions.size(); ++i) {
    for (const Instruction &instruction : instructions(functions[i])) {
      ++count;
      const auto *call = dyn_cast<CallBase>(&instruction);
      const Function *callee = call ? call->getCalledFunction() : nullptr;
      if (callee && isInlinable(*callee))
        functions.insert(callee);
    }
  }
  return count;
}

static void share(GlobalValue &value) {
  if (!value.hasLocalLinkage())
    return;
  value.setLinkage(GlobalValue::ExternalLinkage);
  value.setVisibility(GlobalValue::HiddenVisibility);
}

SplitCode::SplitCode(Module &module, unsigned maxParts) {
  SmallVector<std::pair<uint64_t, Function *>> units;
  for (Function &function : module)
    if (!function.isDeclaration() && !isInlinable(function))
      units.emplace_back(countInstructions(function), &function);
  sort(units, [](auto &a, auto &b) {
    return std::pair(a.first, a.second->getName()) >
           std::pair(b.first, b.second->getName());
  });
  uint64_t total = sum_of(make_first_range(units), uint64_t{0});
  uint64_t largest = units.empty() ? 0 : units.front().first;
  numParts = std::clamp<uint64_t>(
      total / std::max(kInstructionsPerPart, largest), 1, maxParts);

  if (numParts > 1) {
    SmallVector<uint64_t> sizes(numParts);
    for (auto [size, function] : units) {
      uint64_t *smallest = min_element(sizes);
      *smallest += size;
      owners[function->getName()] = smallest - sizes.begin();
      share(*function);
    }
    for_each(module.globals(), share);
  }
  raw_svector_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
}

Expected<std::unique_ptr<Module>> SplitCode::load(unsigned part,
                                                  LLVMContext &context) const {
  std::unique_ptr<Module> module;
  if (Error error =
          getLazyBitcodeModule({bitcode, "model"}, context).moveInto(module))
    return error;
  for (Function &function : *module)
    if (auto owner = owners.find(function.getName());
        owner != owners.end() && owner->second != part)
      function.deleteBody();
  if (Error error = module->materializeAll())
    return error;

  // The first part defines the variables. The others can still fold constants.
  for (GlobalVariable &variable : module->globals()) {
    if (part == 0 || variable.isDeclaration())
      continue;
    variable.setLinkage(variable.isConstant()
                            ? GlobalValue::AvailableExternallyLinkage
                            : GlobalValue::ExternalLinkage);
    if (!variable.isConstant())
      variable.setInitializer(nullptr);
  }
  // The optimizer would first simplify the functions of other parts' callers.
  for (Function &function : make_early_inc_range(*module))
    if (function.hasLocalLinkage() && function.use_empty())
      function.eraseFromParent();
  return module;
}
