//===- LoopNest.h - From elements back to tensors ---------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LINALG_LOOPNEST_H
#define LLMDIALECT_LIB_TRANSFORMS_LINALG_LOOPNEST_H

#include "Element.h"
#include "LLMDialect/Transforms/TensorBuilder.h"

namespace mlir::llm {

/// Cuts the digits of `index` wherever one of `others` begins or ends. Fails if
/// the cuts do not divide each other.
std::optional<Index> refine(const Index &index, ArrayRef<Digit> others);

/// Whether the static sizes of `axes` are within the limits of `llm` ops.
bool isWithinLimits(ArrayRef<Index> axes);

/// The loops that `Digit`s name: those of an op that may be replaced, and then
/// any that a matcher adds.
class LoopNest {
public:
  /// Fails unless `op` is a traceable linalg op with one result, of a compute
  /// type, and no side effects.
  static std::optional<LoopNest> get(Operation *op);

  linalg::LinalgOp getOp() const { return op; }
  Index getIndex(unsigned loop) const;
  /// Adds a loop with the size of `loop` of `other`.
  Index addLoop(linalg::LinalgOp other, unsigned loop);
  /// The element of the op's result.
  Element getResult() const;
  /// Whether two whole loops are known to have one size.
  bool haveSameSize(const Index &lhs, const Index &rhs) const;

  /// A tensor that holds `element` at `axes`, in its own type or a narrower one
  /// that it was widened from. Null if it varies with anything else.
  Value materialize(TensorBuilder &b, const Element &element,
                    ArrayRef<Index> axes) const;
  /// Likewise, by reshaping, transposing and broadcasting that very tensor.
  Value rearrange(TensorBuilder &b, const Element &element,
                  ArrayRef<Index> axes) const;
  Value createEmpty(TensorBuilder &b, ArrayRef<Index> axes, Type type) const;
  /// Replaces the op with a tensor that has `element` as its result's.
  void replace(TensorBuilder &b, const Element &element) const;

private:
  /// An axis of a tensor that has a loop's size.
  struct Loop {
    Value tensor;
    unsigned axis;
  };

  explicit LoopNest(linalg::LinalgOp op) : op(op) {}
  SmallVector<OpFoldResult> getSizes(TensorBuilder &b,
                                     ArrayRef<Index> axes) const;
  Value reshape(TensorBuilder &b, Value tensor, ArrayRef<Index> from,
                ArrayRef<Index> to) const;
  Value compute(TensorBuilder &b, const Element &element, ArrayRef<Index> axes,
                int &budget) const;

  linalg::LinalgOp op;
  SmallVector<Loop> loops;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LINALG_LOOPNEST_H
