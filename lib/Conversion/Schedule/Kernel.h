//===- Kernel.h - What the CPU's and the GPU's schedules share --*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNEL_H
#define LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNEL_H

#include "KernelBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::llm {

/// Rewrites each kernel to a function on buffers, whose body `schedule` emits
/// from the kernel's ops, and expands quantized matrices and caches to tensors.
/// The builder has the kernel's inputs and results bound.
LogicalResult convertKernels(
    ModuleOp module,
    function_ref<LogicalResult(KernelBuilder &, ArrayRef<Operation *>)>
        schedule);

/// Computes and stores the elements of an elementwise `op` at `indices`, in
/// `lanes` along the last axis. An input that is among the builder's `scalars`
/// is taken from there.
void emitElement(KernelBuilder &b, linalg::GenericOp op, ArrayRef<Expr> indices,
                 int64_t lanes);

/// The parts of a kernel whose matmuls share an input.
struct MatmulKernel {
  /// Matmuls that are computed together, since one op consumes them all.
  struct Branch {
    int64_t getOutputs() { return matmuls[0].getWeight().getType().getRows(); }

    SmallVector<QuantizedMatmulOp> matmuls;
    linalg::GenericOp epilogue;
  };

  explicit MatmulKernel(ArrayRef<Operation *> ops);

  /// The row ops that compute the input.
  SmallVector<Operation *> prologue;
  SmallVector<Branch> branches;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNEL_H
