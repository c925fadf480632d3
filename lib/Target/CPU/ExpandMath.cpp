//===- ExpandMath.cpp - Arithmetic without a library ----------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/FloatCodec.h"
#include "LLMDialect/Numerics/InlineMath.h"
#include "LLMDialect/Numerics/MathPatterns.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::llm {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static bool isHalfFloat(Type type) {
  return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type));
}

namespace {
/// Computes on f16 and bf16 in f32, rounding after each op.
struct WidenNarrowArithmetic : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
        isa<arith::BitcastOp, arith::SelectOp>(op) ||
        (llvm::none_of(op->getOperandTypes(), isHalfFloat) &&
         llvm::none_of(op->getResultTypes(), isHalfFloat)))
      return failure();
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        (getElementTypeOrSelf(op->getOperand(0)).isF32() ||
         getElementTypeOrSelf(op->getResult(0)).isF32()))
      return failure();

    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    IRMapping mapping;
    for (Value operand : op->getOperands())
      if (isHalfFloat(operand.getType()))
        mapping.map(operand, Value(Expr(b, operand).toF32()));
    SmallVector<Value> results = b.clone(*op, mapping)->getResults();
    for (Value &result : results) {
      if (!isHalfFloat(result.getType()))
        continue;
      Expr wide(b, result);
      Type narrow = wide.getElementType();
      result.setType(wide.getTypeWith(b.getF32Type()));
      result = wide.to(narrow);
    }
    rewriter.replaceOp(op, results);
    return success();
  }
};
} // namespace

/// Expands the instructions that `cpu` lacks.
static void populateInstructionPatterns(RewritePatternSet &patterns,
                                        MachineAttr cpu) {
  llvm::Triple triple(cpu.getTriple());
  if (triple.isX86() && !cpu.hasFeature("sse4.1")) {
    expandUnary<math::RoundEvenOp>(patterns, roundToEven, /*takesF64=*/true);
    expandUnary<math::FloorOp>(patterns, roundDown, /*takesF64=*/true);
    expandUnary<math::CeilOp>(patterns, roundUp, /*takesF64=*/true);
    expandUnary<math::TruncOp>(patterns, roundTowardsZero, /*takesF64=*/true);
    expandUnary<math::RoundOp>(patterns, roundHalfAway, /*takesF64=*/true);
  }

  bool hasF16 = triple.isAArch64() || cpu.hasFeature("f16c");
  auto isEmulated = [=](Type narrow, Type wide) {
    return wide.isF32() && (narrow.isBF16() || (narrow.isF16() && !hasF16));
  };
  expand<arith::ExtFOp>(patterns, [=](arith::ExtFOp op, ArrayRef<Expr> x) {
    return isEmulated(x[0].getElementType(), getElementTypeOrSelf(op.getType()))
               ? decodeFloat(
                     x[0].bitcast(IntegerType::get(op.getContext(), 16))
                         .zeroExtend(IntegerType::get(op.getContext(), 32)),
                     cast<FloatType>(x[0].getElementType()))
               : Expr();
  });
  expand<arith::TruncFOp>(patterns, [=](arith::TruncFOp op, ArrayRef<Expr> x) {
    auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
    return isEmulated(type, x[0].getElementType()) && !op.getRoundingmode()
               ? encodeFloat(x[0], type)
                     .to(IntegerType::get(op.getContext(), 16))
                     .bitcast(type)
               : Expr();
  });
}

/// Whether LLVM compiles `op` to instructions on every CPU that is left with
/// it.
static bool needsNoLibrary(Operation *op) {
  if (!isa_and_present<math::MathDialect>(op->getDialect()))
    return !isa<arith::RemFOp>(op);
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::CountTrailingZerosOp,
             math::CtPopOp, math::FloorOp, math::IsFiniteOp, math::IsNaNOp,
             math::RoundEvenOp, math::RoundOp, math::RsqrtOp, math::SqrtOp,
             math::TruncOp>(op);
}

namespace {
struct ExpandMathPass : llm::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();

    // Constant powers become products before the general formula sees them.
    RewritePatternSet simplifications(&getContext()), patterns(&getContext());
    populateMathAlgebraicSimplificationPatterns(simplifications);
    patterns.add<WidenNarrowArithmetic>(patterns.getContext(), /*benefit=*/3);
    populateMathFunctionPatterns(patterns, /*hasF64=*/true);
    populateInstructionPatterns(patterns, target->getHost());
    FrozenRewritePatternSet stages[] = {std::move(simplifications),
                                        std::move(patterns)};
    // A device's modules are finished, and must not even be folded.
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      for (const FrozenRewritePatternSet &stage : stages)
        if (failed(applyPatternsGreedily(function, stage)))
          return signalPassFailure();

    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      if (needsNoLibrary(op))
        return WalkResult::advance();
      return op->emitOpError("on ") << getElementTypeOrSelf(op->getOperand(0))
                                    << " would need a math library, which "
                                       "generated code does not have";
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
