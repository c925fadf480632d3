//===- ExpandGPUMath.cpp - Math that is the same on every GPU -------------===//

#include "LLMDialect/Numerics/InlineMath.h"
#include "LLMDialect/Numerics/MathPatterns.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Threading.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::llm {
#define GEN_PASS_DEF_EXPANDGPUMATHPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static bool isMath(Operation *op) {
  return isa_and_present<math::MathDialect>(op->getDialect());
}

static bool isApproximateExp(Operation *op, bool isForCUDA) {
  return (isa<math::ExpOp>(op) || (isForCUDA && isa<math::Exp2Op>(op))) &&
         isApproximate(op);
}

/// Softmax counts on exp(-inf) = 0, which Vulkan does not promise.
static void flushUnderflow(Operation *exp) {
  constexpr double kUnderflow = -87.3;
  ImplicitLocOpBuilder b(exp->getLoc(), exp);
  Expr power(b, b.clone(*exp)->getResult(0));
  Expr vanishes = Expr(b, exp->getOperand(0)) < kUnderflow;
  exp->getResult(0).replaceAllUsesWith(select(vanishes, 0, power));
  exp->erase();
}

static void populateInstructionPatterns(RewritePatternSet &patterns) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kSmallest = std::numeric_limits<float>::min();
  expandUnary<math::TruncOp>(patterns, roundTowardsZero);
  expandUnary<math::RoundOp>(patterns, roundHalfAway);
  // Some drivers' own instruction rounds ties away from zero.
  expandUnary<math::RoundEvenOp>(patterns, roundToEven);
  expandUnary<math::IsFiniteOp>(
      patterns, [=](Expr x) { return magnitude(x) < kInfinity; });
  expandUnary<math::IsInfOp>(
      patterns, [=](Expr x) { return equal(magnitude(x), kInfinity); });
  expandUnary<math::IsNormalOp>(patterns, [=](Expr x) {
    Expr size = magnitude(x), isFinite = size < kInfinity;
    return (size >= kSmallest) & isFinite;
  });
}

template <typename OpTy>
static void expandCount(RewritePatternSet &patterns, Expr (*formula)(Expr)) {
  expand<OpTy>(patterns, [=](OpTy, ArrayRef<Expr> x) {
    return x[0].getElementType().isInteger() ? formula(x[0]) : Expr();
  });
}

static bool isBoolean(Type type) {
  return getElementTypeOrSelf(type).isInteger(1);
}

/// Whether `op` takes a boolean for a number, which GPUs do not.
static bool computesOnBooleans(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return isBoolean(compare.getLhs().getType());
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MaxSIOp,
             arith::MaxUIOp, arith::MinSIOp, arith::MinUIOp, arith::SIToFPOp,
             arith::FPToSIOp, arith::FPToUIOp>(op) &&
         (isBoolean(op->getOperand(0).getType()) ||
          isBoolean(op->getResult(0).getType()));
}

/// Extending the sign keeps both the signed and the unsigned order.
static void computeOnWords(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (isBoolean(operand.get().getType()))
      operand.set(Expr(b, operand.get()).to(b.getI32Type()));
  Value result = op->getResult(0);
  Type type = result.getType();
  if (isa<arith::CmpIOp>(op) || !isBoolean(type))
    return;
  b.setInsertionPointAfter(op);
  result.setType(Expr(b, result).getTypeWith(b.getI32Type()));
  auto bit = arith::TruncIOp::create(b, type, result);
  result.replaceAllUsesExcept(bit, bit);
}

/// Rewrites only the ops that may need it, as the rest of a program is large.
static LogicalResult apply(Operation *module, bool isForCUDA,
                           const FrozenRewritePatternSet &patterns) {
  SmallVector<Operation *> ops;
  module->walk([&](Operation *op) {
    if ((isMath(op) && !isApproximateExp(op, isForCUDA)) ||
        isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(
      ops, patterns,
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

namespace {
struct ExpandGPUMath : llm::impl::ExpandGPUMathPassBase<ExpandGPUMath> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet first(context), second(context);
    populateMathAlgebraicSimplificationPatterns(first);
    populateMathFunctionPatterns(second, /*hasF64=*/false);
    populateInstructionPatterns(second);
    expandCount<math::CtPopOp>(second, countOnes);
    expandCount<math::CountLeadingZerosOp>(second, countLeadingZeros);
    expandCount<math::CountTrailingZerosOp>(second, countTrailingZeros);
    simplifications = std::move(first);
    expansions = std::move(second);
    return success();
  }

  LogicalResult expandIn(gpu::GPUModuleOp module) const {
    TargetAttr target = LLMDialect::TargetAttrHelper(module.getContext())
                            .getAttr(module->getParentOp());
    bool isForCUDA = target && isCUDA(target.getGpu());
    module.walk([&](Operation *op) {
      if (isMath(op))
        widen(op, Float32Type::get(op->getContext()));
      if (computesOnBooleans(op))
        computeOnWords(op);
      if (!isForCUDA && isApproximateExp(op, isForCUDA))
        flushUnderflow(op);
    });
    // Constant powers become products before the general formula sees them.
    return success(succeeded(apply(module, isForCUDA, simplifications)) &&
                   succeeded(apply(module, isForCUDA, expansions)));
  }

  void runOnOperation() override {
    if (failed(failableParallelForEach(
            &getContext(),
            llvm::to_vector(getOperation().getOps<gpu::GPUModuleOp>()),
            [&](gpu::GPUModuleOp module) { return expandIn(module); })))
      signalPassFailure();
  }

  FrozenRewritePatternSet simplifications, expansions;
};
} // namespace
