//===- FloatCodec.cpp - Narrow floats to and from f32 ---------------------===//

#include "LLMDialect/Numerics/FloatCodec.h"

#include <cmath>

using namespace mlir;
using namespace mlir::llm;

static constexpr int kF32Mantissa = 23, kF32Bias = 127;
static constexpr int32_t kF32MinNormal = 1 << kF32Mantissa;
static constexpr int32_t kF32Infinity = 0x7F800000, kF32NaN = 0x7FC00000;

static int32_t getCode(const APFloat &number) {
  return static_cast<int32_t>(number.bitcastToAPInt().getZExtValue());
}

namespace {
/// A float format, and how its bits line up with those of f32.
struct Format {
  explicit Format(const llvm::fltSemantics &semantics)
      : width(static_cast<int>(APFloat::semanticsSizeInBits(semantics))),
        mantissa(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
        minExponent(APFloat::semanticsMinExponent(semantics)),
        shift(kF32Mantissa - mantissa),
        rebias((kF32Bias - 1 + minExponent) * kF32MinNormal),
        signBit(1 << (width - 1)),
        largest(getCode(APFloat::getLargest(semantics))),
        hasInfinity(APFloat::semanticsHasInf(semantics)),
        hasNaN(APFloat::semanticsHasNaN(semantics)),
        nan(hasNaN ? getCode(APFloat::getQNaN(semantics)) : 0) {}

  /// The code of negative zero is then the only NaN.
  bool hasUnsignedZero() const { return nan == signBit; }

  int width, mantissa, minExponent, shift;
  int32_t rebias, signBit, largest;
  bool hasInfinity, hasNaN;
  int32_t nan;
};
} // namespace

// A format with no sign is a bare exponent with the bias of f32. It has no
// zero: its smallest number is a subnormal of f32.

static Expr decodeExponent(Expr bits, const Format &format) {
  return select(equal(bits, format.nan), kF32NaN,
                maximum(bits << kF32Mantissa, kF32MinNormal / 2));
}

static Expr encodeExponent(Expr bits, const Format &format) {
  Expr size = bits & INT32_MAX;
  Expr code = minimum((size + kF32MinNormal / 2) >> kF32Mantissa, format.nan);
  code = select(size < kF32MinNormal / 4 * 3, 0, code);
  return select((bits < 0) & (size > 0), format.nan, code);
}

Expr llm::decodeFloat(Expr bits, FloatType type) {
  Builder &b = bits.getBuilder();
  Format format(type.getFloatSemantics());
  if (!APFloat::semanticsHasSignedRepr(type.getFloatSemantics()))
    return decodeExponent(bits, format).bitcast(b.getF32Type());
  if (format.rebias == 0)
    return (bits << format.shift).bitcast(b.getF32Type());

  Expr size = bits & (format.signBit - 1);
  Expr result = (size << format.shift) + format.rebias;
  double quantum = std::ldexp(1.0, format.minExponent - format.mantissa);
  Expr subnormal = (size.toF32() * quantum).bitcast(b.getI32Type());
  result = select(size < (1 << format.mantissa), subnormal, result);
  if (format.hasUnsignedZero())
    result = select(equal(bits, format.nan), kF32NaN, result);
  else if (format.hasNaN)
    result = select(size > format.largest, result | kF32Infinity, result);
  return (result | ((bits ^ size) << (32 - format.width)))
      .bitcast(b.getF32Type());
}

/// `bits >> shift`, rounded to nearest even.
static Expr shiftToNearest(Expr bits, Expr::Operand amount) {
  Expr shift = bits.like(amount);
  Expr odd = (bits >> shift) & 1;
  return (bits + odd + ((1 << (shift - 1)) - 1)) >> shift;
}

/// The code of a magnitude, as if exponents had no upper limit.
static Expr roundMagnitude(Expr size, const Format &format) {
  if (format.rebias == 0)
    return shiftToNearest(size, format.shift);
  // Below the normal numbers this leaves the significand with its leading one,
  // which loses one more bit for each step down.
  int32_t firstNormal = kF32Bias + format.minExponent;
  Expr exponent = minimum(size >> kF32Mantissa, firstNormal);
  Expr aligned = size - ((exponent - 1) << kF32Mantissa);
  return shiftToNearest(aligned,
                        minimum(format.shift + firstNormal - exponent, 31));
}

Expr llm::encodeFloat(Expr value, FloatType type) {
  Format format(type.getFloatSemantics());
  Expr bits = value.bitcast(value.getBuilder().getI32Type());
  if (!APFloat::semanticsHasSignedRepr(type.getFloatSemantics()))
    return encodeExponent(bits, format);

  // The code after the largest number is infinity, or else NaN.
  Expr size = bits & INT32_MAX;
  Expr code = minimum(roundMagnitude(size, format),
                      format.largest + (format.hasNaN ? 1 : 0));
  if (format.hasInfinity || !format.hasNaN)
    code = select(size > kF32Infinity, format.nan, code);
  Expr withSign = code | ((bits ^ size) >> (32 - format.width));
  return format.hasUnsignedZero() ? select(equal(code, 0), 0, withSign)
                                  : withSign;
}
