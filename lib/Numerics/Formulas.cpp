//===- Formulas.cpp - What the ops compute --------------------------------===//

#include "LLMDialect/Numerics/Formulas.h"

#include "LLMDialect/Numerics/FloatCodec.h"
#include "LLMDialect/Numerics/Int8Page.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;

//===----------------------------------------------------------------------===//
// Quantization
//===----------------------------------------------------------------------===//

static double getLargest(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToDouble();
}

Expr llm::saturate(Expr value, Type type) {
  if (value.getElementType() == type)
    return value;
  double largest = getLargest(type);
  return clamp(value.toF32(), -largest, largest).to(type);
}

Expr llm::updatePeak(Expr peak, Expr element) {
  return select(magnitude(element) > magnitude(peak), element, peak);
}

/// Rounds as arithmetic in the scale type does.
static Expr narrow(SchemeAttr scheme, Expr value) {
  return saturate(value, scheme.getScaleType()).toF32();
}

/// The scale before it is rounded for storage.
static Expr computeWideScale(SchemeAttr scheme, Expr peak) {
  if (scheme.getRule() == QuantRule::Unscaled)
    return peak.like(1);
  if (scheme.getRule() == QuantRule::TensorMax) {
    double largest = getLargest(scheme.getElementType());
    return maximum(magnitude(peak) / largest, 1 / (512 * largest));
  }
  int64_t zero = scheme.getZeroPoint();
  if (scheme.getRule() == QuantRule::SignedPeak)
    return peak / -zero;
  if (scheme.getRule() == QuantRule::AbsMaxNarrow)
    peak = narrow(scheme, peak);
  return magnitude(peak) / zero;
}

Expr llm::invert(Expr scale) {
  Expr inverse = 1 / scale;
  return select(magnitude(inverse) <= std::numeric_limits<float>::max(),
                inverse, 0);
}

Expr llm::computeBalance(Expr gain) {
  return maximum(magnitude(gain.toF32()), 1).apply<math::SqrtOp>();
}

Expr llm::computeScale(SchemeAttr scheme, Expr peak) {
  return saturate(computeWideScale(scheme, peak), scheme.getScaleType());
}

Expr llm::computeCode(SchemeAttr scheme, Expr element, Expr peak) {
  auto zero = static_cast<double>(scheme.getZeroPoint());
  Expr scale = computeWideScale(scheme, peak);
  if (auto type = dyn_cast<FloatType>(scheme.getElementType())) {
    // In this order a NaN becomes a finite code too.
    double largest = getLargest(type);
    return encodeFloat(minimum(maximum(element / scale, -largest), largest),
                       type);
  }
  Expr code;
  if (scheme.getRule() == QuantRule::SignedPeak) {
    code = element * invert(scale) + (zero + 0.5);
  } else if (scheme.getRule() == QuantRule::AbsMax) {
    code = (element * invert(scale)).apply<math::RoundOp>() + zero;
  } else {
    scale = narrow(scheme, scale);
    Expr ratio = select(scale > 0, narrow(scheme, element) / scale, 0);
    code =
        narrow(scheme, narrow(scheme, ratio) + zero).apply<math::RoundEvenOp>();
  }
  // In this order a NaN becomes a code too, not poison.
  return minimum(maximum(code, 0), scheme.getMaxCode())
      .to(element.getBuilder().getI32Type());
}

Expr llm::readCode(SchemeAttr scheme, Expr stored, Expr index) {
  Builder &b = stored.getBuilder();
  if (stored.isFloat())
    stored = stored.bitcast(b.getI8Type());
  Expr shift = index.to(b.getI32Type()) * scheme.getBits();
  Expr code = (stored.zeroExtend(b.getI32Type()) >> shift) &
              ((1 << scheme.getBits()) - 1);
  if (scheme.isInteger())
    return minimum(code, scheme.getMaxCode());
  return (code & 0x80) | minimum(code & 0x7F, scheme.getMaxCode());
}

Expr llm::computeLevel(Expr centered) {
  // Steps of 2 up to the fourth level on each side, 3 up to the sixth, then 4.
  Expr inner = centered * 4;
  inner = inner - clamp(centered, -4, 4);
  return inner - clamp(centered, -6, 6);
}

int64_t llm::getLowestMagnitude(SchemeAttr scheme) {
  return scheme.hasLevels() ? -kLowestLevel : scheme.getZeroPoint();
}

Expr llm::centerCode(SchemeAttr scheme, Expr code) {
  if (auto type = dyn_cast<FloatType>(scheme.getElementType()))
    return decodeFloat(code, type);
  Expr centered = (code - scheme.getZeroPoint()).toF32();
  return scheme.hasLevels() ? computeLevel(centered) : centered;
}

Expr llm::readFactor(SchemeAttr scheme, Expr stored) {
  unsigned bits = scheme.getFactorType().getIntOrFloatBitWidth();
  Expr factor =
      stored.zeroExtend(stored.getBuilder().getI32Type()) & ((1 << bits) - 1);
  if (!scheme.getFactorType().isSignedInteger())
    return factor;
  int64_t sign = 1 << (bits - 1);
  return (factor ^ sign) - sign;
}

Affine llm::computeAffine(SchemeAttr scheme, const StoredAffine &stored) {
  auto multiply = [&](Expr number, Expr factor) {
    number = number.toF32();
    return factor ? number * readFactor(scheme, factor).toF32() : number;
  };
  Expr scale = multiply(stored.scale, stored.scaleFactor);
  if (!scheme.hasOffsets())
    return {scale, scale * scheme.getZeroPoint()};
  if (stored.offset.isFloat())
    return {scale, multiply(stored.offset, stored.offsetFactor)};
  Type i32 = scale.getBuilder().getI32Type();
  return {scale, scale * stored.offset.zeroExtend(i32).toF32()};
}

Expr llm::applyAffine(SchemeAttr scheme, Expr centered, const Affine &affine) {
  Expr scaled = centered * affine.scale;
  return scheme.hasOffsets() ? scaled - affine.offset : scaled;
}

Expr llm::dequantize(SchemeAttr scheme, Expr code, const Affine &affine) {
  return applyAffine(scheme, centerCode(scheme, code), affine);
}

Expr llm::computeActivationScale(Expr absMax) {
  return absMax / kMaxActivation;
}

Expr llm::computeActivationCode(Expr element, Expr absMax) {
  // Adding 1.5 * 2^23 rounds to the nearest integer and leaves that in the low
  // bits. Unlike a conversion this is defined for NaN, which the scale carries.
  constexpr double kShifter = 0x1.8p23;
  Type i32 = element.getBuilder().getI32Type();
  Expr shifted = element * invert(computeActivationScale(absMax)) + kShifter;
  return shifted.bitcast(i32) - shifted.like(kShifter).bitcast(i32);
}

//===----------------------------------------------------------------------===//
// Norms and rope
//===----------------------------------------------------------------------===//

Expr llm::computeNormFactor(Expr sum, int64_t count, float epsilon) {
  return 1 / (sum / count + epsilon).apply<math::SqrtOp>();
}

Rotation::Rotation(Expr position, Expr frequency) {
  Expr angle = position.toF32() * frequency;
  cos = angle.apply<math::CosOp>();
  sin = angle.apply<math::SinOp>();
}

std::pair<Expr, Expr> Rotation::apply(Expr first, Expr second) const {
  return {first * cos - second * sin, second * cos + first * sin};
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

Expr llm::computeScore(AttentionOp op, Expr dot) {
  std::optional<APFloat> softCap = op.getSoftCap();
  if (!softCap)
    return dot * op.getScoreScale();
  float cap = softCap->convertToFloat();
  return (dot * (op.getScoreScale() / cap)).apply<math::TanhOp>() * cap;
}

Expr llm::getFirstVisibleKey(AttentionOp op, Expr position) {
  if (std::optional<uint32_t> window = op.getWindow())
    return maximum(position - (*window - 1), 0);
  return position.like(0);
}

Expr llm::isKeyVisible(AttentionOp op, Expr position, Expr key) {
  Expr visible = key <= position;
  if (op.getWindow())
    return visible & (key >= getFirstVisibleKey(op, position));
  return visible;
}

Expr llm::computeSoftmaxWeight(Expr score, Expr max) {
  return (score - max).apply<math::ExpOp>();
}

Expr llm::finishSoftmax(Expr weighted, Expr sum) {
  return weighted * select(equal(sum, 0), 0, 1 / sum);
}

//===----------------------------------------------------------------------===//
// Pages
//===----------------------------------------------------------------------===//

RankedTensorType PageLayout::getStorageType() const {
  int64_t half = isInt8(type) ? Int8Page{type}.getBytes()
                              : type.getPageSize() * type.getHeadSize();
  return RankedTensorType::get(
      {ShapedType::kDynamic, type.getNumHeads(), 2, half},
      type.getElementType());
}
