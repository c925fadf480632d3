//===- Int8Page.h - How an int8 cache rounds and stores heads ---*- C++ -*-===//
//
// Values are rounded as activations are, with one scale for each head. Keys and
// queries are rotated first, which spreads their outliers over all elements.
// Their codes are then kept so small that a dot product adds up in 16 bits.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_NUMERICS_INT8PAGE_H
#define LLMDIALECT_NUMERICS_INT8PAGE_H

#include "LLMDialect/Numerics/Formulas.h"

namespace mlir::llm {

inline bool isInt8(KVCacheType type) {
  return type.getElementType().isInteger();
}

/// The keys or the values of one head in a page: their codes, and then an f32
/// scale for each slot. Indices count bytes.
struct Int8Page {
  /// The largest magnitude of a rotated code. A key's code is stored with this
  /// added, as an unsigned byte.
  static constexpr int64_t kMaxCode = 90;
  /// In each span of a rotated head, the even pairs of elements are one group
  /// and the odd pairs another. The dot product of two groups fits an i16.
  static constexpr int64_t kSpan = 64;
  /// The elements of a value that lie together.
  static constexpr int64_t kStrip = 16;
  static constexpr int64_t kScaleBytes = 4;

  int64_t getBytes() const {
    return type.getPageSize() * (type.getHeadSize() + kScaleBytes);
  }
  /// Keys are `[head_size / 4, page_size, 4]`.
  Expr getKeyIndex(Expr slot, Expr element) const;
  /// Values are `[head_size / 16, page_size / 2, 16, 2]`, with two neighbouring
  /// slots on the last axis.
  Expr getValueIndex(Expr slot, Expr element) const;
  Expr getScaleIndex(Expr slot) const;

  /// The elements that a rotation mixes. It also multiplies a dot product by
  /// this number, and so does rotating twice multiply a head.
  int64_t getRotationSize() const {
    return type.getHeadSize() & -type.getHeadSize();
  }
  int64_t getGroups() const {
    return 2 * llvm::divideCeilSigned(type.getHeadSize(), kSpan);
  }
  static Expr getGroup(Expr element) {
    return element / kSpan * 2 + element / 2 % 2;
  }

  KVCacheType type;
};

/// One of the steps of a Hadamard rotation, whose `distance` doubles from 1.
/// `partner` is the element at `index ^ distance`.
Expr computeButterfly(Expr element, Expr partner, Expr index, int64_t distance);
/// The larger of two magnitudes, or a NaN if either is one.
Expr computeLarger(Expr lhs, Expr rhs);
/// What takes the place of an activation's `absMax` for a rotated head, given
/// its true one and the largest sum of squares among its groups.
Expr computeRotatedRange(Expr absMax, Expr squares);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_INT8PAGE_H
