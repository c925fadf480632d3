//===- Formulas.h - What the ops compute ------------------------*- C++ -*-===//
//
// Each formula once, over scalars or vectors. Schedules differ by target, but
// they all get their arithmetic from here. Floats are f32 unless stated.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_NUMERICS_FORMULAS_H
#define LLMDIALECT_NUMERICS_FORMULAS_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

//===----------------------------------------------------------------------===//
// Quantization
//===----------------------------------------------------------------------===//

/// `1 / scale`, or zero where that is not finite.
Expr invert(Expr scale);
/// What `llm.balance` multiplies a column by.
Expr computeBalance(Expr gain);

/// Rounds to the float type `type`, saturating.
Expr saturate(Expr value, Type type);

/// Folds the next element of a group into its peak, which starts at zero.
Expr updatePeak(Expr peak, Expr element);
/// The scale, of the scheme's scale type, of a group with that peak. Under the
/// rule `tensor_max` a peak is always the whole matrix's.
Expr computeScale(SchemeAttr scheme, Expr peak);
/// The i32 code of an element of a group with that peak.
Expr computeCode(SchemeAttr scheme, Expr element, Expr peak);
/// The i32 code at `index` in an element of the codes of an `llm.assemble`.
Expr readCode(SchemeAttr scheme, Expr stored, Expr index);
/// The level of a scheme that has levels, from `code - zero_point`. It may be a
/// number of any type.
Expr computeLevel(Expr centered);
constexpr int64_t kLowestLevel = -22, kHighestLevel = 18;
/// The magnitude of an integer scheme's lowest value, before it is scaled.
int64_t getLowestMagnitude(SchemeAttr scheme);
/// For an i32 code, `code - zero_point`, its level, or the 8-bit float's value,
/// as f32.
Expr centerCode(SchemeAttr scheme, Expr code);

/// What the codes of one span of a group stand for: `code * scale - offset`,
/// where the code is unsigned, or the value of an 8-bit float.
struct Affine {
  Expr scale, offset;
};
/// The numbers that a span's `Affine` is made from, as they are stored. Those
/// that the scheme lacks are null.
struct StoredAffine {
  Expr scale, offset = {}, scaleFactor = {}, offsetFactor = {};
};
Affine computeAffine(SchemeAttr scheme, const StoredAffine &stored);
/// The i32 value of a factor, from the low bits of `stored`.
Expr readFactor(SchemeAttr scheme, Expr stored);
/// The value of an i32 code. A constant zero point is taken off before the
/// scale is applied, so such a scheme needs no `affine.offset`.
Expr dequantize(SchemeAttr scheme, Expr code, const Affine &affine);
/// The same for the result of `centerCode`.
Expr applyAffine(SchemeAttr scheme, Expr centered, const Affine &affine);

/// The largest magnitude of an int8 activation.
constexpr int64_t kMaxActivation = 127;
/// The scale of a group of activations whose largest magnitude is `absMax`.
Expr computeActivationScale(Expr absMax);
/// The signed i32 code of an activation in such a group.
Expr computeActivationCode(Expr element, Expr absMax);

//===----------------------------------------------------------------------===//
// Norms and rope
//===----------------------------------------------------------------------===//

/// The factor that normalizes `count` elements whose squares add up to `sum`.
Expr computeNormFactor(Expr sum, int64_t count, float epsilon);

struct Rotation {
  /// The rotation of the pair with `frequency` at the integer `position`.
  Rotation(Expr position, Expr frequency);
  std::pair<Expr, Expr> apply(Expr first, Expr second) const;

  Expr cos, sin;
};

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// Scales and caps the dot product of a query and a key.
Expr computeScore(AttentionOp op, Expr dot);
/// The first key that a causal query at `position` sees; its own is the last.
Expr getFirstVisibleKey(AttentionOp op, Expr position);
/// Whether a causal query at `position` sees `key`, the mask aside.
Expr isKeyVisible(AttentionOp op, Expr position, Expr key);

/// The score of a hidden key.
constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();
/// Where a running maximum of scores starts. It is finite so that hidden keys
/// weigh zero even in a row that has no others.
constexpr double kInitialMaxScore = std::numeric_limits<float>::lowest();
/// The weight of `score` relative to `max`, which is not below it. Of an older
/// maximum, it is the factor that brings older sums up to date.
Expr computeSoftmaxWeight(Expr score, Expr max);
/// Divides a weighted sum by the sum of its weights; no weights give zero.
Expr finishSoftmax(Expr weighted, Expr sum);

//===----------------------------------------------------------------------===//
// Pages
//===----------------------------------------------------------------------===//

/// A cache as a tensor `[pages, heads, 2, page_size * head_size]`. On the third
/// axis 0 is keys, as `[head_size, page_size]` so that scores vectorize across
/// positions, and 1 is values, as `[page_size, head_size]`.
struct PageLayout {
  RankedTensorType getStorageType() const;

  /// The column of the page table, and the slot in that page, of `position`.
  Expr getColumn(Expr position) const { return position / type.getPageSize(); }
  Expr getSlot(Expr position) const { return position % type.getPageSize(); }

  /// Indices on the last axis.
  Expr getKeyIndex(Expr slot, Expr element) const {
    return element * type.getPageSize() + slot;
  }
  Expr getValueIndex(Expr slot, Expr element) const {
    return slot * type.getHeadSize() + element;
  }

  KVCacheType type;
};

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_FORMULAS_H
