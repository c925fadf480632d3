//===- Evaluator.h - Formulas on numbers, when compiling --------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_EVALUATOR_H
#define LLMDIALECT_NUMERICS_EVALUATOR_H

#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// Runs a formula of two f32 scalars. Unlike folding, it makes no attribute for
/// each number, which the context would keep. Integers are held as floats, and
/// so must be below 2^24.
class Evaluator {
public:
  /// Gives the element at an index of the array that a run is given.
  using Loader = function_ref<Expr(Expr)>;

  /// Reports an error if the formula has an op that is not known here.
  static FailureOr<Evaluator> get(Location loc,
                                  function_ref<Expr(Expr, Expr)> formula);
  static FailureOr<Evaluator>
  get(Location loc, function_ref<Expr(Expr, Expr, Loader)> formula);

  float operator()(float first, float second, ArrayRef<float> array = {});

private:
  struct Translator;
  struct Step {
    enum Kind : uint8_t { Call, Load, JumpIfLess };
    Kind kind;
    float (*function)(float, float, float);
    std::array<unsigned, 3> operands;
    /// A value, or the step that a jump goes to.
    unsigned result;
  };

  SmallVector<Step, 0> steps;
  /// The two arguments, and then the result of each op.
  SmallVector<float, 0> values;
  unsigned result = 0;
};

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_EVALUATOR_H
