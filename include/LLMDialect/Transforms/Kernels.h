//===- Kernels.h - What may be in a kernel ----------------------*- C++ -*-===//
//
// `llm-form-kernels` builds kernels from these kinds of op, and a back end has
// a schedule for each kind.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_TRANSFORMS_KERNELS_H
#define LLMDIALECT_TRANSFORMS_KERNELS_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

/// Whether `op` is a `linalg.generic` on tensors that computes each element of
/// its results alone, without side effects. Its inputs may be broadcast or
/// transposed, and its body may gather with `tensor.extract`.
bool isElementwise(Operation *op);

/// Whether `op` works on one token at a time: on one row, of static size, along
/// the first axis.
bool isRowOp(Operation *op);

/// The cache or the state of which `result` is the new value, or null. Such a
/// result keeps part of what its operand held.
Value getUpdatedOperand(Value result);

/// The number of elements in a row of the tensor `value`.
int64_t getRowSize(Value value);

/// The GPU that runs the kernels, or null if there is none or no target yet.
GPUAttr findGPU(Operation *module);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_KERNELS_H
