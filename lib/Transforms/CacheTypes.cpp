//===- CacheTypes.cpp - The element type of KV caches ---------------------===//

#include "CacheTypes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace mlir::llm;

static LogicalResult verifyElements(Operation *root, Type elementType) {
  auto emitError = [&] { return mlir::emitError(root->getLoc()); };
  AttrTypeWalker walker;
  walker.addWalk([&](KVCacheType type) -> WalkResult {
    return KVCacheType::verify(emitError, type.getNumHeads(),
                               type.getHeadSize(), elementType,
                               type.getPageSize());
  });
  // The types of a function's arguments are among its attributes.
  WalkResult result = root->walk([&](Operation *op) {
    auto results = TupleType::get(op->getContext(), op->getResultTypes());
    return walker.walk(results).wasInterrupted()
               ? WalkResult::interrupt()
               : walker.walk(op->getAttrDictionary());
  });
  return failure(result.wasInterrupted());
}

static void replaceElements(Operation *root, Type elementType) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](KVCacheType type) -> Type {
    return KVCacheType::get(type.getContext(), type.getNumHeads(),
                            type.getHeadSize(), elementType,
                            type.getPageSize());
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

LogicalResult llm::retypeCaches(Operation *root, Type elementType) {
  if (failed(verifyElements(root, elementType)))
    return failure();
  replaceElements(root, elementType);
  return success();
}

/// Whether a rope's heads come from a formula, such as the sum with a bias,
/// rather than straight from a matmul.
static bool hasBiasBeforeRope(Operation *function) {
  auto visit = [](RopeOp rope) {
    auto heads = rope.getInput().getDefiningOp<tensor::ExpandShapeOp>();
    return heads && heads.getSrc().getDefiningOp<linalg::GenericOp>()
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return function->walk(visit).wasInterrupted();
}

/// Whether an int8 cache is known to be both faster than f16 and harmless.
static bool prefersInt8(Operation *function, ModelAttr model,
                        StringRef scheme) {
  TargetAttr target = LLMDialect::TargetAttrHelper(function->getContext())
                          .getAttr(function->getParentOfType<ModuleOp>());
  // Other models can have keys with a large constant part, which leaves too
  // few bits for the rest. Pythia does.
  return scheme == "q4" && target && !target.getGpu() &&
         target.getHost().hasFeature("avx2") &&
         llvm::is_contained({"llama", "gpt2"},
                            StringRef(model.getArchitecture())) &&
         !hasBiasBeforeRope(function);
}

void llm::chooseCacheType(Operation *function, ModelAttr model,
                          StringRef scheme) {
  Builder b(function);
  ScopedDiagnosticHandler ignoreRefusal(b.getContext(), [](Diagnostic &) {});
  if (!prefersInt8(function, model, scheme) ||
      failed(retypeCaches(function, b.getI8Type())))
    replaceElements(function, b.getF16Type());
}
