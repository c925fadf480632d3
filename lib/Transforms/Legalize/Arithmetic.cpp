//===- Arithmetic.cpp - Compute on narrow types in 32 bits ----------------===//

#include "Legalize.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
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

/// Whether `op` reads integers as signed. Most ops do not care.
static bool isSigned(Operation *op) {
  using vector::CombiningKind;
  return TypeSwitch<Operation *, bool>(op)
      .Case([](arith::CmpIOp compare) {
        using enum arith::CmpIPredicate;
        return llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate());
      })
      .Case<vector::ContractionOp, vector::MultiDimReductionOp,
            vector::OuterProductOp, vector::ReductionOp, vector::ScanOp>(
          [](auto reduce) {
            return reduce.getKind() != CombiningKind::MINUI &&
                   reduce.getKind() != CombiningKind::MAXUI;
          })
      .Case<gpu::AllReduceOp, gpu::SubgroupReduceOp>([](auto reduce) {
        return reduce.getOp() == gpu::AllReduceOperation::MINSI ||
               reduce.getOp() == gpu::AllReduceOperation::MAXSI;
      })
      .Default(llvm::IsaPred<arith::CeilDivSIOp, arith::DivSIOp,
                             arith::FloorDivSIOp, arith::IndexCastOp,
                             arith::MaxSIOp, arith::MinSIOp, arith::RemSIOp,
                             arith::ShRSIOp, arith::SIToFPOp, math::AbsIOp,
                             math::FPowIOp, math::IPowIOp, vector::PrintOp>);
}

void legalize::widen(Operation *op, Type wide) {
  auto isNarrow = [&](Value value) {
    Type type = getElementTypeOrSelf(value);
    return type.isIntOrFloat() && type.isInteger() == wide.isInteger() &&
           !type.isInteger(1) && type.getIntOrFloatBitWidth() < 32;
  };
  // A mask holds one op and nothing else, so the casts go around it.
  SmallVector<Operation *, 2> ops{op};
  if (isa<vector::MaskOp>(op->getParentOp()))
    ops.push_back(op->getParentOp());
  ImplicitLocOpBuilder b(op->getLoc(), ops.back());
  for (Operation *part : ops)
    for (OpOperand &operand : part->getOpOperands())
      if (Expr value(b, operand.get()); isNarrow(value))
        operand.set(wide.isInteger() ? resize(value, 32, isSigned(op))
                                     : value.toF32());

  // These promise something of the narrow type.
  if (isa<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr("overflowFlags", b.getAttr<arith::IntegerOverflowFlagsAttr>(
                                     arith::IntegerOverflowFlags::none));

  b.setInsertionPointAfter(ops.back());
  for (OpResult result : ops.back()->getResults()) {
    if (!isNarrow(result))
      continue;
    Expr value(b, result);
    Type narrow = value.getElementType(), type = value.getTypeWith(wide);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    for (Operation *part : ops)
      part->getResult(result.getResultNumber()).setType(type);
    Value rounded = value.to(narrow);
    for (OpOperand *use : uses)
      use->set(rounded);
  }
}
