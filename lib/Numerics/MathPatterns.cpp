//===- MathPatterns.cpp - Replacing ops with formulas ---------------------===//

#include "LLMDialect/Numerics/MathPatterns.h"

#include "LLMDialect/Numerics/InlineMath.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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

bool llm::isApproximate(Operation *op) {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  return flags && flags.getFastMathFlagsAttr() &&
         bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                            arith::FastMathFlags::afn);
}

void llm::widen(Operation *op, Type wide, bool isSigned) {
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
        operand.set(value.isFloat() || isSigned ? value.to(wide)
                                                : value.zeroExtend(wide));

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
