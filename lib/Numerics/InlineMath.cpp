//===- InlineMath.cpp - Library functions as inline code ------------------===//

#include "LLMDialect/Numerics/InlineMath.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::llm;

//===----------------------------------------------------------------------===//
// Rounding
//===----------------------------------------------------------------------===//

static Expr copySign(Expr size, Expr sign) {
  return size.apply<math::CopySignOp>(Value(sign));
}

Expr llm::roundToEven(Expr value) {
  // From here on every float is whole.
  auto type = cast<FloatType>(value.getElementType());
  double whole =
      std::ldexp(1.0, static_cast<int>(type.getFPMantissaWidth()) - 1);
  Expr size = magnitude(value);
  Expr rounded = copySign(size + whole - whole, value);
  return select(size < whole, rounded, value);
}

Expr llm::roundDown(Expr value) {
  Expr nearest = roundToEven(value);
  Expr below = nearest - 1;
  return select(nearest > value, below, nearest);
}

Expr llm::roundUp(Expr value) { return -roundDown(-value); }

Expr llm::roundTowardsZero(Expr value) {
  return copySign(roundDown(magnitude(value)), value);
}

Expr llm::roundHalfAway(Expr value) {
  Expr size = magnitude(value);
  Expr below = roundDown(size);
  Expr above = below + 1;
  return copySign(select(size - below >= 0.5, above, below), value);
}

//===----------------------------------------------------------------------===//
// Transcendental functions
//===----------------------------------------------------------------------===//

/// The Taylor series of the sine (`power` 1) or cosine (0), within pi / 4.
static Expr computeSeries(Expr angle, int power) {
  constexpr int kTerms = 5;
  Expr square = angle * angle;
  Expr sum = angle.like(1);
  for (int n = 2 * kTerms + power; n > 1; n -= 2)
    sum = multiplyAdd(square * (-1.0 / (n * (n - 1))), sum, 1);
  return power ? sum * angle : sum;
}

namespace {
/// An angle as whole quarter turns and a rest within pi / 4.
struct ReducedAngle {
  Expr quadrant, rest;
};
} // namespace

static ReducedAngle reduceInF64(Expr angle) {
  constexpr double kQuarter = std::numbers::pi / 2, kShifter = 0x1.8p52;
  Builder &b = angle.getBuilder();
  Expr wide = angle.to(b.getF64Type());
  Expr shifted = wide * (1 / kQuarter) + kShifter;
  Expr rest = clamp((wide - (shifted - kShifter) * kQuarter).toF32(), -1, 1);
  return {shifted.bitcast(b.getI64Type()).to(b.getI32Type()), rest};
}

/// The 64 bits of 1 / (2 pi) that end `position` + 32 places after the point.
static std::pair<Expr, Expr> getTurnsPerRadian(Expr position) {
  constexpr uint32_t kWords[] = {0,          0x28BE60DB, 0x9391054A, 0x7F09D5F4,
                                 0x7D4D3770, 0x36D8A566, 0x4F10E410};
  constexpr int kWindow = 3, kStarts = std::size(kWords) - kWindow + 1;
  Expr words[kWindow];
  for (int i = 0; i < kWindow; ++i) {
    words[i] = position.like(static_cast<int32_t>(kWords[i]));
    for (int start = 1; start < kStarts; ++start)
      words[i] = select(position >= 32 * start,
                        static_cast<int32_t>(kWords[start + i]), words[i]);
  }
  Expr left = position & 31, right = 31 - left;
  auto join = [&](Expr high, Expr low) {
    Expr upper = high << left;
    return upper | (low >> 1 >> right);
  };
  return {join(words[0], words[1]), join(words[1], words[2])};
}

/// Payne and Hanek's method. Integers that wrap drop the whole turns, and no
/// driver's fast math can reorder them.
static ReducedAngle reduceInIntegers(Expr angle) {
  Type i32 = angle.getBuilder().getI32Type();
  Expr bits = angle.bitcast(i32);
  Expr exponent = (bits >> 23) & 0xFF, mantissa = (bits & 0x7FFFFF) | 0x800000;
  auto [high, low] = getTurnsPerRadian(exponent - (127 + 23 - 32));
  Expr fraction = (low >> 8).toF32() * 0x1p-24;
  Expr carry = (mantissa.toF32() * fraction).to(i32);
  // A turn is 2^32.
  Expr turn = mantissa * high + carry, opposite = -turn;
  turn = select(bits < 0, opposite, turn);
  Expr quadrant = (turn + (1 << 29)) >> 30;
  Expr rest = (turn - (quadrant << 30)).toF32() * (std::numbers::pi * 0x1p-31);
  rest = select(equal(exponent, 0xFF), NAN, rest);
  Expr isSmall = exponent < 126;
  return {select(isSmall, 0, quadrant), select(isSmall, angle, rest)};
}

/// The sine of `angle` plus `quarters` quarter turns.
static Expr computeShiftedSin(Expr angle, int quarters, bool hasF64) {
  auto [whole, rest] = hasF64 ? reduceInF64(angle) : reduceInIntegers(angle);
  Expr quadrant = whole + quarters;
  Expr sin = computeSeries(rest, 1), cos = computeSeries(rest, 0);
  Expr result = select(equal(quadrant & 1, 0), sin, cos);
  Expr negated = -result;
  return select(equal(quadrant & 2, 0), result, negated);
}

Expr llm::computeSin(Expr angle, bool hasF64) {
  return computeShiftedSin(angle, 0, hasF64);
}

Expr llm::computeCos(Expr angle, bool hasF64) {
  return computeShiftedSin(angle, 1, hasF64);
}

Expr llm::computeTan(Expr angle, bool hasF64) {
  Expr sin = computeSin(angle, hasF64);
  return sin / computeCos(angle, hasF64);
}

Expr llm::computeSinh(Expr x) {
  Expr grown = magnitude(x).apply<math::ExpM1Op>();
  return copySign((grown + minimum(grown / (grown + 1), 1)) * 0.5, x);
}

Expr llm::computeCosh(Expr x) {
  Expr power = magnitude(x).apply<math::ExpOp>();
  return (power + 1 / power) * 0.5;
}

/// `log(1 + excess)`, where that is `log(2 * x)` for large `x`, whose square
/// may overflow.
static Expr computeLogOfSum(Expr x, Expr excess) {
  Expr large = x.apply<math::LogOp>() + std::numbers::ln2;
  Expr small = excess.apply<math::Log1pOp>();
  return select(x > 0x1p16, large, small);
}

Expr llm::computeAsinh(Expr x) {
  Expr size = magnitude(x), square = x * x;
  Expr excess = size + square / ((square + 1).apply<math::SqrtOp>() + 1);
  return copySign(computeLogOfSum(size, excess), x);
}

Expr llm::computeAcosh(Expr x) {
  Expr above = x - 1;
  Expr root = above.apply<math::SqrtOp>();
  return computeLogOfSum(x, above + root * (x + 1).apply<math::SqrtOp>());
}

Expr llm::computeAtanh(Expr x) {
  Expr size = magnitude(x), twice = size + size;
  return copySign((twice / (1 - size)).apply<math::Log1pOp>() * 0.5, x);
}

Expr llm::computeCbrt(Expr x) {
  return copySign((magnitude(x).apply<math::LogOp>() / 3).apply<math::ExpOp>(),
                  x);
}

Expr llm::computeExp2(Expr x) {
  return (x * std::numbers::ln2).apply<math::ExpOp>();
}

Expr llm::computeExpOfNegative(Expr x) {
  // Adding this rounds to a whole number, and leaves the exponent field of two
  // to that power in the low bits. The least field, 0, is that of zero.
  constexpr double kBias = 127, kShifter = 0x1.8p23 + kBias;
  // A minimax polynomial for two to a power from -0.5 to 0.5.
  constexpr double kTerms[] = {1.3264727e-3, 9.6715128e-3, 5.5507337e-2,
                               0.24022242,   0.69314698,   1};
  Builder &b = x.getBuilder();
  x = maximum(-kBias * std::numbers::ln2, x);
  Expr shifted = multiplyAdd(x, std::numbers::log2e, kShifter);
  Expr fraction = multiplyAdd(x, std::numbers::log2e, kShifter - shifted);
  Expr sum = x.like(kTerms[0]);
  for (double term : llvm::drop_begin(kTerms))
    sum = multiplyAdd(sum, fraction, term);
  return sum * (shifted.bitcast(b.getI32Type()) << 23).bitcast(b.getF32Type());
}

Expr llm::computeLog10(Expr x) {
  return x.apply<math::LogOp>() * std::numbers::log10e;
}

Expr llm::computePower(Expr base, Expr exponent) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  auto isWhole = [](Expr value) { return equal(roundToEven(value), value); };
  Expr size = magnitude(base);
  Expr result = (size.apply<math::LogOp>() * exponent).apply<math::ExpOp>();
  result = select(equal(size, 1) & equal(exponent, exponent), 1, result);

  Expr ifWhole =
      select(isWhole(exponent * 0.5), result, copySign(result, base));
  Expr ifFraction = select((base < 0) & (size < kInfinity), NAN, result);
  result = select(isWhole(exponent), ifWhole, ifFraction);
  return select(equal(exponent, 0) | equal(base, 1), 1, result);
}

//===----------------------------------------------------------------------===//
// Bit counts
//===----------------------------------------------------------------------===//

static Expr countOnesOfWord(Expr word) {
  Expr pairs = word - ((word >> 1) & 0x55555555);
  Expr lowPairs = pairs & 0x33333333;
  Expr nibbles = lowPairs + ((pairs >> 2) & 0x33333333);
  Expr bytes = (nibbles + (nibbles >> 4)) & 0x0F0F0F0F;
  return (bytes * 0x01010101) >> 24;
}

Expr llm::countOnes(Expr x) {
  Type type = x.getElementType(), i32 = x.getBuilder().getI32Type();
  if (!type.isInteger(64))
    return countOnesOfWord(x.zeroExtend(i32)).to(type);
  Expr low = countOnesOfWord(x.to(i32));
  return (low + countOnesOfWord((x >> 32).to(i32))).to(type);
}

Expr llm::countLeadingZeros(Expr x) {
  unsigned width = x.getElementType().getIntOrFloatBitWidth();
  for (unsigned shift = 1; shift < width; shift *= 2)
    x = x | (x >> shift);
  return countOnes(x ^ -1);
}

Expr llm::countTrailingZeros(Expr x) {
  Expr below = x - 1;
  return countOnes(below & (x ^ -1));
}
