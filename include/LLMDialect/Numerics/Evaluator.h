//===- Evaluator.h - Formulas on numbers, when compiling --------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_EVALUATOR_H
#define LLMDIALECT_NUMERICS_EVALUATOR_H

#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// Runs a formula of two f32 scalars. Unlike folding, it makes no attribute for
/// each number, which the context would keep.
class Evaluator {
public:
  /// Reports an error if the formula has an op that is not known here.
  static FailureOr<Evaluator> get(Location loc,
                                  function_ref<Expr(Expr, Expr)> formula);

  float operator()(float first, float second);

private:
  using Function = float (*)(float, float, float);
  struct Step {
    Function function;
    std::array<unsigned, 3> operands;
    unsigned result;
  };

  SmallVector<Step> steps;
  /// The two arguments, and then the result of each op.
  SmallVector<float> values;
  unsigned result = 0;
};

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_EVALUATOR_H
