//===- LayerOps.cpp - Ops on one token at a time --------------------------===//

#include "Detail.h"

#include <cmath>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

//===----------------------------------------------------------------------===//
// RmsNormOp and LayerNormOp
//===----------------------------------------------------------------------===//

template <typename NormOp>
static LogicalResult verifyNorm(NormOp op) {
  float epsilon = op.getEpsilon().convertToFloat();
  if (!std::isfinite(epsilon) || epsilon < 0)
    return op.emitOpError("epsilon must be finite and not negative");
  return failure(failed(verifyTensors(op)) ||
                 failed(verifyStaticSizes(op, {"input", op.getInput()}, 1)) ||
                 failed(verifySizes(op, {"weight", op.getWeight()}, 0,
                                    op.getType().getShape().back())));
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this); }

LogicalResult
RmsNormOp::reifyResultShapes(OpBuilder &builder,
                             ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

LogicalResult LayerNormOp::verify() {
  if (failed(verifyNorm(*this)))
    return failure();
  if (!getBias())
    return success();
  return verifySizes(*this, {"bias", getBias()}, 0,
                     getType().getShape().back());
}

LogicalResult
LayerNormOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

//===----------------------------------------------------------------------===//
// RopeOp
//===----------------------------------------------------------------------===//

LogicalResult RopeOp::verify() {
  int64_t size = getType().getDimSize(2);
  if (failed(verifyTensors(*this)) ||
      failed(verifyStaticSizes(*this, {"input", getInput()}, 1)) ||
      failed(verifyRange([&] { return emitOpError(); }, "the head size", size,
                         2, kMaxHeadSize)))
    return failure();
  if (getBase().has_value() == getFrequencies().has_value())
    return emitOpError("needs either a base or frequencies");
  if (FloatAttr base = getBaseAttr(); base && !isPositiveAndFinite(base))
    return emitOpError("base must be positive and finite");
  SmallVector<float> frequencies = getPairFrequencies();
  if (!llvm::all_of(frequencies, [](float f) { return std::isfinite(f); }))
    return emitOpError("frequencies must be finite");
  return verifyRange([&] { return emitOpError(); }, "the number of frequencies",
                     std::ssize(frequencies), 1, size / 2);
}

LogicalResult RopeOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

SmallVector<float> RopeOp::computeFrequencies(float base, int64_t pairs) {
  return llvm::map_to_vector(llvm::seq(pairs), [&](int64_t pair) {
    float exponent = static_cast<float>(pair) / static_cast<float>(pairs);
    // In double the rounded power does not depend on the C library.
    return 1 / static_cast<float>(std::pow(double{base}, double{exponent}));
  });
}

SmallVector<float> RopeOp::getPairFrequencies() {
  if (DenseF32ArrayAttr frequencies = getFrequenciesAttr())
    return llvm::to_vector(frequencies.asArrayRef());
  return computeFrequencies(getBaseAttr().getValue().convertToFloat(),
                            getType().getDimSize(2) / 2);
}
