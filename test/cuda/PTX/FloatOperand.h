// Reads and writes operands of any float type as doubles. A double has over
// twice the bits of the narrower types, so rounding to it first does no harm.

#ifndef LLM_TEST_CUDA_PTX_FLOATOPERAND_H
#define LLM_TEST_CUDA_PTX_FLOATOPERAND_H

#include "PTX/Machine.h"

namespace fakecuda {

/// The first element of each thread, then the second if the type has two.
using Values = std::array<double, 2 * warpSize>;

struct FloatOperand {
  Register reg;
  Type type;
  /// .ftz, .sat, .relu and .satfinite
  bool flushes = false, saturates = false, rectifies = false, finite = false;
  Rounding rounding = Rounding::Nearest;

  unsigned getCount() const { return type.elements * warpSize; }
  void read(const Warp &warp, double *values) const;
  void write(Warp &warp, Values &values) const;
};

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_FLOATOPERAND_H
