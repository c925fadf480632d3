//===- MathPatterns.h - Replacing ops with formulas -------------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_MATHPATTERNS_H
#define LLMDIALECT_NUMERICS_MATHPATTERNS_H

#include "LLMDialect/Numerics/Expr.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::llm {

/// Replaces an op with a formula of its operands, unless that gives nothing.
template <typename OpTy>
struct Expand : OpRewritePattern<OpTy> {
  using Formula = std::function<Expr(OpTy, ArrayRef<Expr>)>;
  Expand(MLIRContext *context, Formula formula)
      : OpRewritePattern<OpTy>(context), formula(std::move(formula)) {}

  LogicalResult matchAndRewrite(OpTy op,
                                PatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Expr result =
        formula(op, llvm::map_to_vector(op->getOperands(),
                                        [&](Value v) { return Expr(b, v); }));
    if (!result)
      return failure();
    rewriter.replaceOp(op, Value(result));
    return success();
  }

  Formula formula;
};

template <typename OpTy>
void expand(RewritePatternSet &patterns,
            typename Expand<OpTy>::Formula formula) {
  patterns.add<Expand<OpTy>>(patterns.getContext(), std::move(formula));
}

template <typename OpTy>
void expandUnary(RewritePatternSet &patterns,
                 const std::function<Expr(Expr)> &formula,
                 bool takesF64 = false) {
  expand<OpTy>(patterns, [=](OpTy, ArrayRef<Expr> x) {
    Type type = x[0].getElementType();
    return type.isF32() || (type.isF64() && takesF64) ? formula(x[0]) : Expr();
  });
}

/// Expands the transcendental functions of `math` on f32, `math.fma`,
/// `math.clampf` and rounded integer divisions. `hasF64` lets the formulas use
/// 64-bit types.
void populateMathFunctionPatterns(RewritePatternSet &patterns, bool hasF64);

/// Whether `op` has the flag that allows a device's faster function.
bool isApproximate(Operation *op);

/// Makes `op` compute on `wide`, which is f32 or i32, in place of each narrower
/// type of that kind, and rounds or wraps its results.
void widen(Operation *op, Type wide, bool isSigned = false);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_MATHPATTERNS_H
