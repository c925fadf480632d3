//===- Int8Page.cpp - How an int8 cache rounds and stores heads -----------===//

#include "LLMDialect/Numerics/Int8Page.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;

Expr Int8Page::getKeyIndex(Expr slot, Expr element) const {
  return (element / 4 * type.getPageSize() + slot) * 4 + element % 4;
}

Expr Int8Page::getValueIndex(Expr slot, Expr element) const {
  Expr pair = element / kStrip * (type.getPageSize() / 2);
  pair = pair + slot / 2;
  Expr word = pair * kStrip;
  word = word + element % kStrip;
  Expr first = word * 2;
  return first + slot % 2;
}

Expr Int8Page::getScaleIndex(Expr slot) const {
  return slot * kScaleBytes + type.getPageSize() * type.getHeadSize();
}

Expr llm::computeButterfly(Expr element, Expr partner, Expr index,
                           int64_t distance) {
  Expr one = element.like(1);
  return multiplyAdd(element, select(equal(index & distance, 0), one, -1),
                     partner);
}

Expr llm::computeLarger(Expr lhs, Expr rhs) {
  // Magnitudes are in the order of their bits, and NaNs follow infinity.
  Type i32 = lhs.getBuilder().getI32Type();
  Expr bits = lhs.bitcast(i32);
  return bits.apply<arith::MaxUIOp>(Value(rhs.bitcast(i32)))
      .bitcast(lhs.getElementType());
}

Expr llm::computeRotatedRange(Expr absMax, Expr squares) {
  // Rounding lengthens a group of 32 by less than 3, and by Cauchy and Schwarz
  // a dot product is at most the product of two lengths.
  constexpr int64_t kMaxLength = 178;
  static_assert((kMaxLength + 3) * (kMaxLength + 3) <= INT16_MAX);
  // x86 saturates the sum of two products of a stored key and a query.
  static_assert(4 * Int8Page::kMaxCode * Int8Page::kMaxCode <= INT16_MAX);

  constexpr double kRange = kMaxActivation;
  Expr byLength = squares.apply<math::SqrtOp>() * (kRange / kMaxLength);
  return computeLarger(byLength, absMax * (kRange / Int8Page::kMaxCode));
}
