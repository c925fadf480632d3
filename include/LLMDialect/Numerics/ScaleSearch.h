//===- ScaleSearch.h - The quantization rule search -------------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_SCALESEARCH_H
#define LLMDIALECT_NUMERICS_SCALESEARCH_H

#include "LLMDialect/Numerics/Formulas.h"

namespace mlir::llm {

/// Under the rule `search`, the most that the magnitudes of the levels add up
/// to in the first, or the second, halves of a subgroup's quads.
constexpr int64_t kMaxLevelSum = INT16_MAX / kMaxActivation;

/// Chooses the scale and the factors of one group, or of one in each lane. It
/// fuses no multiplications, so that every CPU chooses alike.
class ScaleSearch {
public:
  /// `load` gives the group's f32 element at an index. `zero` has its type.
  ScaleSearch(SchemeAttr scheme, Expr zero, function_ref<Expr(Expr)> load)
      : scheme(scheme), zero(zero), load(load) {}

  /// The scale, of the scheme's scale type.
  Expr chooseScale() const;
  /// The i32 factor of the subgroup at the index `span`.
  Expr chooseFactor(Expr span, Expr scale) const;

private:
  struct Summary;
  Summary summarize(Expr span, Expr inverse) const;
  Expr getIdealScale(const Summary &summary) const;

  SchemeAttr scheme;
  Expr zero;
  function_ref<Expr(Expr)> load;
};

/// The i32 code of an f32 element, given the choices for its subgroup.
Expr computeSearchedCode(SchemeAttr scheme, Expr element, Expr scale,
                         Expr factor);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_SCALESEARCH_H
