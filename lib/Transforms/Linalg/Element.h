//===- Element.h - What an element of a tensor is computed from -*- C++ -*-===//
//
// Frontends spell one formula in many ways: fused or not, and with reshapes,
// transposes and broadcasts anywhere. Matchers therefore follow a single
// element, whose indices are in terms of the loops of the op that they start
// from. Each index covers its whole axis, so equal indices mean equal ranges.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LINALG_ELEMENT_H
#define LLMDIALECT_LIB_TRANSFORMS_LINALG_ELEMENT_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::llm {

/// `loop / stride % size`. Only a whole loop may have a dynamic size.
struct Digit {
  bool operator==(const Digit &) const = default;

  unsigned loop;
  int64_t stride, size;
};

/// A number in mixed radix, with its most significant digit first. An axis of
/// size 1 has no digits.
using Index = SmallVector<Digit, 2>;

/// The number of values that `index` takes, which may be dynamic.
int64_t getExtent(ArrayRef<Digit> index);
/// The digits of all `indices`, in order.
Index concatenate(ArrayRef<Index> indices);
/// Likewise, with neighbouring digits of a loop as one.
Index join(ArrayRef<Index> indices);
bool usesLoop(ArrayRef<Digit> digits, unsigned loop);

/// An element of a tensor; a scalar in the body of a linalg op, with an index
/// for each loop of that op; or any other scalar, with no indices.
struct Element {
  bool operator==(const Element &) const = default;
  bool isTensor() const { return isa<TensorType>(value.getType()); }
  /// Whether a pure op in a linalg body computes this from scalars alone.
  bool isComputed() const;
  /// The scalar `other` of the same body, in the same iteration.
  Element getPeer(Value other) const;
  SmallVector<Element, 3> getOperands() const;

  Value value;
  SmallVector<Index, 4> indices;
};

/// Whether `type` is one that `llm` ops take: f32, f16 or bf16.
bool isComputeType(Type type);

/// Whether `op` works on tensors, and indexes them by permutations that may
/// leave loops out.
bool isTraceable(linalg::LinalgOp op);

/// What to do at a cast from f32 to f16 or bf16.
enum class Rounding : uint8_t { Keep, Drop };

/// The element that `element` is a copy or a float cast of, if any.
std::optional<Element> getOriginal(const Element &element, Rounding rounding);
/// Follows `getOriginal` to its end.
Element trace(Element element, Rounding rounding = Rounding::Drop);
/// The earliest tensor element with exactly this value, or else that scalar.
Element getSource(const Element &element);
/// The digits that `element` may depend on.
Index getDigits(const Element &element);

std::optional<double> getConstant(const Element &element);
/// Whether two elements are computed alike, roundings aside.
bool isSame(const Element &lhs, const Element &rhs);

/// The operands if an `OpTy` computes `element`, and otherwise none.
template <typename OpTy>
SmallVector<Element, 3> getOperandsOf(const Element &element) {
  Element traced = trace(element);
  if (!traced.isComputed() || !traced.value.getDefiningOp<OpTy>())
    return {};
  return traced.getOperands();
}

/// Likewise for a commutative op, in both orders.
template <typename OpTy>
SmallVector<std::pair<Element, Element>, 2> getPairsOf(const Element &element) {
  SmallVector<Element, 3> operands = getOperandsOf<OpTy>(element);
  if (operands.empty())
    return {};
  return {{operands[0], operands[1]}, {operands[1], operands[0]}};
}

/// Takes constant factors and divisors off `element`, into `factor`.
Element removeScale(Element element, double &factor);

/// An element that folds a term over some loops of a linalg op.
struct Reduction {
  static std::optional<Reduction> match(const Element &element);

  /// Whether it is an `OpTy` over one loop that starts from `identity`.
  template <typename... OpTy>
  bool is(double identity) const {
    return isa<OpTy...>(combiner) && reduced.size() == 1 &&
           getConstant(initial) == identity;
  }
  /// The term with `index`, a whole loop, for the one reduced loop. Fails if
  /// their sizes differ, or if the result itself depends on `index`.
  std::optional<Element> getTerm(const Index &index) const;

  linalg::LinalgOp op;
  Operation *combiner;
  /// The indices of `term` for the loops in `reduced` are yet to be set.
  Element initial, term;
  SmallVector<unsigned> reduced;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LINALG_ELEMENT_H
