//===- MathPatterns.cpp - Replacing ops with formulas ---------------------===//

#include "LLMDialect/Numerics/MathPatterns.h"

#include "LLMDialect/Numerics/InlineMath.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::llm;

void llm::populateMathFunctionPatterns(RewritePatternSet &patterns,
                                       bool hasF64) {
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  // Upstream's sine loses accuracy on large angles, its rsqrt needs AVX and its
  // cube root fails at infinity.
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return !llvm::is_contained(
        {"math.sin", "math.cos", "math.rsqrt", "math.cbrt"}, name);
  });
  math::populateExpansionPatterns(patterns, {"clampf"});
  expandUnary<math::SinOp>(patterns,
                           [=](Expr x) { return computeSin(x, hasF64); });
  expandUnary<math::CosOp>(patterns,
                           [=](Expr x) { return computeCos(x, hasF64); });
  expandUnary<math::TanOp>(patterns,
                           [=](Expr x) { return computeTan(x, hasF64); });
  expandUnary<math::SinhOp>(patterns, computeSinh);
  expandUnary<math::CoshOp>(patterns, computeCosh);
  expandUnary<math::AsinhOp>(patterns, computeAsinh);
  expandUnary<math::AcoshOp>(patterns, computeAcosh);
  expandUnary<math::AtanhOp>(patterns, computeAtanh);
  expandUnary<math::CbrtOp>(patterns, computeCbrt);
  expandUnary<math::Exp2Op>(patterns, computeExp2);
  expandUnary<math::Log10Op>(patterns, computeLog10);
  auto power = [](auto, ArrayRef<Expr> x) {
    return x[0].getElementType().isF32() ? computePower(x[0], x[1].toF32())
                                         : Expr();
  };
  expand<math::PowFOp>(patterns, power);
  expand<math::FPowIOp>(patterns, power);
  expand<math::FmaOp>(patterns, [](auto, ArrayRef<Expr> x) {
    return multiplyAdd(x[0], x[1], x[2]);
  });
}
