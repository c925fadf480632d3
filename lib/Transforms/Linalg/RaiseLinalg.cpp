//===- RaiseLinalg.cpp - Find llm ops in linalg ---------------------------===//

#include "Contraction.h"
#include "Raise.h"

#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::llm {
#define GEN_PASS_DEF_RAISELINALGPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

LogicalResult llm::cleanUp(Operation *root, RewritePatternSet patterns) {
  MLIRContext *context = root->getContext();
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  if (failed(applyPatternsGreedily(
          root, std::move(patterns),
          GreedyRewriteConfig().setUseTopDownTraversal())))
    return root->emitError("the IR did not settle while it was simplified");
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
  return success();
}

/// Names a generic contraction, so that `llm-normalize-ops` takes it.
static void nameContraction(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto isPermutation = [](AffineMap map) {
    return map.isProjectedPermutation();
  };
  if (!llvm::all_of(maps, isPermutation) ||
      !linalg::isaContractionOpInterface(op) ||
      !Contraction::match(op, Rounding::Keep))
    return;
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<linalg::ContractOp>(
      op, op.getResultTypes(), op.getInputs(), op.getOutputs(),
      op.getIndexingMaps());
}

/// Replaces the last of several transposes, with any reshapes between them, by
/// one transpose or none.
static void mergeCopies(const LoopNest &nest) {
  linalg::LinalgOp op = nest.getOp();
  Element result = nest.getResult(), source = getSource(result);
  if (!isa<linalg::TransposeOp>(op) || isWeight(source.value) ||
      source.value == op.getDpsInputs()[0] ||
      getElementTypeOrSelf(source.value) != getElementTypeOrSelf(result.value))
    return;
  TensorBuilder b(op.getLoc(), op);
  if (Value tensor = nest.rearrange(b, source, result.indices))
    nest.replace(b, {tensor, result.indices});
}

/// Visits the ops from last to first, and erases those that have become unused.
static void forEachNest(Operation *root,
                        function_ref<void(const LoopNest &)> visit) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (op != root && !op->getParentOfType<linalg::LinalgOp>())
      ops.push_back(op);
  });
  for (Operation *op : llvm::reverse(ops)) {
    // Any other op's regions hold ops that are still to be visited.
    if (isOpTriviallyDead(op) &&
        (isa<linalg::LinalgOp>(op) || op->getNumRegions() == 0))
      op->erase();
    else if (std::optional<LoopNest> nest = LoopNest::get(op))
      visit(*nest);
  }
}

namespace {
struct RaiseLinalgPass : llm::impl::RaiseLinalgPassBase<RaiseLinalgPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager toLinalg(ModuleOp::getOperationName());
    toLinalg.addPass(createConvertElementwiseToLinalgPass());
    if (failed(runPipeline(toLinalg, module)) ||
        failed(simplifyDynamicShapes(module)))
      return signalPassFailure();

    // Raising relies on sizes that only the ops it removes compare.
    insertRuntimeChecks(module);
    forEachNest(module, [](const LoopNest &nest) {
      if (failed(raiseAttention(nest)))
        (void)raiseRmsNorm(nest);
    });
    forEachNest(module, mergeCopies);
    module.walk(nameContraction);

    // A reshape would keep an elementwise op from fusing with a matmul.
    RewritePatternSet patterns(&getContext());
    tensor::populateFoldTensorEmptyPatterns(patterns);
    linalg::populateFoldReshapeOpsByCollapsingPatterns(
        patterns, [](OpOperand *use) {
          auto consumer = dyn_cast<linalg::LinalgOp>(use->getOwner());
          return consumer ? consumer.isAllParallelLoops() &&
                                !consumer.hasIndexSemantics()
                          : use->get().hasOneUse();
        });
    if (failed(cleanUp(module, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
