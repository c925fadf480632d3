//===- Arithmetic.cpp - Bring arithmetic into the open --------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

/// Spells out the float operation of an atomic update.
static void exposeAtomic(IRRewriter &rewriter, memref::AtomicRMWOp atomic) {
  Location loc = atomic.getLoc();
  auto generic = memref::GenericAtomicRMWOp::create(
      rewriter, loc, atomic.getMemref(), atomic.getIndices());
  rewriter.setInsertionPointToStart(generic.getBody());
  memref::AtomicYieldOp::create(
      rewriter, loc,
      arith::getReductionOp(atomic.getKind(), rewriter, loc,
                            generic.getCurrentValue(), atomic.getValue()));
  rewriter.replaceOp(atomic, generic);
}

LogicalResult legalize::exposeArithmetic(const Scope &scope) {
  const Limits &limits = scope.limits;
  auto isLacking = [&](Type type) {
    return limits.noArithmetic.has(type) || limits.noTruncation.has(type);
  };
  RewritePatternSet patterns(scope.getContext());
  arith::populateExpandScalingExtTruncPatterns(patterns);
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  scope.applyPatterns(isLacking, std::move(patterns));

  IRRewriter rewriter(scope.getContext());
  SmallVector<Operation *> ops = scope.findOps(isLacking);
  for (Operation *op : ops) {
    rewriter.setInsertionPoint(op);
    auto atomic = dyn_cast<memref::AtomicRMWOp>(op);
    if (atomic && isa<FloatType>(atomic.getType()) &&
        limits.noArithmetic.has(atomic.getType()) &&
        atomic.getKind() != arith::AtomicRMWKind::assign) {
      exposeAtomic(rewriter, atomic);
    } else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
               softmax && softmax.hasPureTensorSemantics()) {
      FailureOr<SmallVector<Value>> results =
          softmax.decomposeOperation(rewriter);
      if (succeeded(results))
        rewriter.replaceOp(op, *results);
    }
  }

  // The body of a named op is not printed, so it must not be changed.
  SetVector<Operation *> named;
  for (Operation *op : scope.findOps(isLacking))
    if (isComputation(op) && isa<linalg::LinalgOp>(op->getParentOp()) &&
        !isa<linalg::GenericOp, linalg::MapOp, linalg::ReduceOp>(
            op->getParentOp()))
      named.insert(op->getParentOp());
  for (Operation *op : named) {
    rewriter.setInsertionPoint(op);
    if (failed(linalg::generalizeNamedOp(rewriter, cast<linalg::LinalgOp>(op))))
      return op->emitOpError("cannot be turned into a linalg.generic");
  }
  return success();
}
