//===- NormOperand.h - A norm's weight or bias in a kernel ------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_SCHEDULE_NORMOPERAND_H
#define LLMDIALECT_LIB_CONVERSION_SCHEDULE_NORMOPERAND_H

#include "KernelBuilder.h"

namespace mlir::llm {

/// What is in memory: `operand`, or the input of its formula (`isNormFormula`).
Value getStoredVector(Value operand);

/// The `lanes` elements of `operand` from `first` on, as f32.
Expr loadNormOperand(KernelBuilder &b, Value operand, Expr first,
                     int64_t lanes);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_SCHEDULE_NORMOPERAND_H
