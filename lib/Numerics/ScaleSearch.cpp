//===- ScaleSearch.cpp - The quantization rule search ---------------------===//

#include "LLMDialect/Numerics/ScaleSearch.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::llm;
using Exprs = SmallVector<Expr>;

static constexpr int64_t kLowestFactor = -16, kHighestFactor = 15;
/// Rounding adds at most 2 to each of the 16 magnitudes in a sum.
static constexpr int64_t kMaxUnroundedSum = kMaxLevelSum - 2 * 16;
/// The factors that are tried, counted from the one that takes the peak to the
/// lowest level: from -3 to 3 with its sign, then from -1 to 3 with the other.
static constexpr int64_t kTrials = 12, kTrialsWithSign = 7;

/// Folds `body` over the indices from 0 to `count`.
static Exprs fold(int64_t count, const Exprs &initial,
                  function_ref<Exprs(Expr, const Exprs &)> body) {
  ImplicitLocOpBuilder &b = initial.front().getBuilder();
  auto index = [&](int64_t number) {
    return Expr::constant(b, b.getIndexType(), static_cast<double>(number));
  };
  auto wrap = [&](ValueRange values) -> Exprs {
    return llvm::map_to_vector(values, [&](Value v) { return Expr(b, v); });
  };
  Exprs bounds{index(0), index(count), index(1)};
  auto loop = scf::ForOp::create(
      b, bounds[0], bounds[1], bounds[2], llvm::to_vector_of<Value>(initial),
      [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Exprs next =
      body({b, loop.getInductionVar()}, wrap(loop.getRegionIterArgs()));
  scf::YieldOp::create(b, llvm::to_vector_of<Value>(next));
  return wrap(loop.getResults());
}

/// `code - zero_point`, as a float, of the level that is nearest to `value`.
static Expr findNearest(SchemeAttr scheme, Expr value) {
  if (scheme.hasLevels()) {
    // The inverse of `computeLevel`.
    Expr sum = value * (1.0 / 4);
    sum = sum + clamp(value, -8, 8) * (1.0 / 6);
    value = sum + clamp(value, -14, 14) * (1.0 / 12);
  }
  // In this order a NaN becomes a code too, not poison.
  int64_t zero = scheme.getZeroPoint();
  return minimum(maximum(value, -zero), zero - 1).apply<math::RoundEvenOp>();
}

struct ScaleSearch::Summary {
  /// `bound` is the least scale that keeps the sums of levels in range.
  Expr peak, bound, meanSquare;
};

/// Of a subgroup's elements times `inverse`.
ScaleSearch::Summary ScaleSearch::summarize(Expr span, Expr inverse) const {
  int64_t size = scheme.getSpan();
  auto addQuad = [&](Expr quad, Exprs totals) {
    for (int64_t i = 0; i < 4; ++i) {
      Expr element = load(span * size + quad * 4 + i) * inverse;
      totals[0] = updatePeak(totals[0], element);
      totals[1] = totals[1] + element * element;
      // Scaled first, so that no sum overflows.
      Expr &half = totals[2 + i / 2];
      half = half + magnitude(element) * (1.0 / kMaxUnroundedSum);
    }
    return totals;
  };
  Exprs totals = fold(size / 4, Exprs(4, zero), addQuad);
  return {totals[0], maximum(totals[2], totals[3]), totals[1] * (1.0 / size)};
}

/// What takes the peak to the lowest level, if the bound allows.
Expr ScaleSearch::getIdealScale(const Summary &summary) const {
  // The margin covers the rounding of the group's scale.
  Expr fitting = magnitude(summary.peak) * (1.0 / getLowestMagnitude(scheme));
  Expr size = maximum(fitting, summary.bound * (1 + 0x1p-7));
  Expr negated = -size;
  return select(summary.peak > 0, negated, size);
}

Expr ScaleSearch::chooseScale() const {
  Expr top = fold(scheme.getSpansPerGroup(), {zero},
                  [&](Expr span, const Exprs &top) -> Exprs {
                    return {updatePeak(
                        top[0], getIdealScale(summarize(span, zero.like(1))))};
                  })[0];
  return saturate(top * (1.0 / kLowestFactor), scheme.getScaleType());
}

Expr ScaleSearch::chooseFactor(Expr span, Expr scale) const {
  Type i32 = zero.getBuilder().getI32Type();
  // In units of the scale, no square overflows or vanishes.
  Expr inverse = invert(scale.toF32());
  Summary summary = summarize(span, inverse);
  Expr ideal = getIdealScale(summary);
  Expr size = magnitude(ideal).apply<math::RoundEvenOp>();
  Expr sign = select(ideal < 0, zero.like(-1), 1);

  auto measure = [&](Expr factor) {
    Expr step = 1 / factor;
    auto add = [&](Expr i, const Exprs &sum) -> Exprs {
      Expr element = load(span * scheme.getSpan() + i) * inverse;
      Expr value = element * step;
      Expr level = findNearest(scheme, value);
      Expr miss = (scheme.hasLevels() ? computeLevel(level) : level) - value;
      Expr weight = element * element + summary.meanSquare;
      return {sum[0] + miss * miss * weight};
    };
    Expr sum = fold(scheme.getSpan(), {zero}, add)[0];
    return sum * (factor * factor);
  };
  auto tryFactor = [&](Expr trial, const Exprs &best) -> Exprs {
    Expr number = zero.like(trial.to(i32).toF32());
    Expr keepsSign = number < kTrialsWithSign;
    Expr distance =
        number - select(keepsSign, zero.like(3), kTrialsWithSign + 1);
    Expr factor = maximum(size + distance, 1);
    factor = factor * select(keepsSign, sign, -sign);
    factor = clamp(factor, kLowestFactor, kHighestFactor);
    Expr error = measure(factor);
    Expr isBetter = error < best[0];
    isBetter = isBetter & (magnitude(factor) >= summary.bound);
    return {select(isBetter, error, best[0]),
            select(isBetter, factor, best[1])};
  };
  Expr worst = zero.like(std::numeric_limits<float>::max());
  return fold(kTrials, {worst, zero}, tryFactor)[1].to(i32);
}

Expr llm::computeSearchedCode(SchemeAttr scheme, Expr element, Expr scale,
                              Expr factor) {
  Expr value = element * invert(scale.toF32());
  value = value * invert(factor.toF32());
  return findNearest(scheme, value).to(element.getBuilder().getI32Type()) +
         scheme.getZeroPoint();
}
