//===- TensorBuilder.h - Loops and formulas over tensors --------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_TENSORBUILDER_H
#define LLMDIALECT_TRANSFORMS_TENSORBUILDER_H

#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// Builds `scf`, `tensor` and `linalg` ops around formulas.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Expr wrap(Value value) { return {*this, value}; }
  Expr index(int64_t number);
  Expr size(Value tensor, int64_t axis);
  Expr extract(Value tensor, ArrayRef<Value> indices);

  /// An `scf.for` of step 1 that carries values, or just one.
  ValueRange loop(Value begin, Value end, ValueRange initial,
                  function_ref<SmallVector<Value>(Expr, ValueRange)> body);
  Value loop(Value end, Value initial, function_ref<Value(Expr, Value)> body);

  /// The least and the greatest of some integers, as indices. They start at 0
  /// and -1, which pass any check of bounds.
  struct Range {
    Value min, max;
  };
  /// Folds `body` over `[begin, end)`.
  Range loopOverRange(Value begin, Value end, Range initial,
                      function_ref<Range(Expr, Range)> body);
  Range getEmptyRange() { return {index(0), index(-1)}; }
  Range extend(Range range, Expr integer);
  /// The range of a 1-D tensor's elements.
  Range getRange(Value tensor);

  /// A tensor whose dynamic size, if it has one, is `dynamicSize`.
  Value empty(RankedTensorType type, Value dynamicSize = {});
  Value fill(Value tensor, double number);
  /// Casts the elements of `tensor`. One of the two types must be the wider.
  Value convertElements(Value tensor, Type type);
  Value transpose(Value matrix);

  /// An operand of `generic`, with the loop that indexes each of its axes.
  struct Indexed {
    Value tensor;
    SmallVector<unsigned> loops;
  };
  /// A `linalg.generic` that reduces over the loops that `output` lacks. `body`
  /// takes an element of each input and then of the output, and its result is
  /// converted to the output's type.
  Value generic(ArrayRef<Indexed> inputs, const Indexed &output,
                function_ref<Expr(ArrayRef<Expr>)> body);
  /// In such a body, the index of `loop`.
  Expr loopIndex(unsigned loop);
};

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_TENSORBUILDER_H
