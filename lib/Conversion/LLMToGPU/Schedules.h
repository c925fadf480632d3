//===- Schedules.h - The GPU schedule of each kind of kernel ----*- C++ -*-===//
//
// A schedule emits device programs and the host's code that launches them. It
// knows a device only by its `#llm.gpu`, so that every API shares it.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_SCHEDULES_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_SCHEDULES_H

#include "Launch.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::llm {

/// Gives `p` the host's scalars that `op` uses.
void importScalars(ProgramBuilder &p, const Host &host, linalg::GenericOp op);

/// Launches a row op or an elementwise op on `rows`. A result that is not bound
/// gets temporary memory.
void launchRowOp(Host host, Operation *op, Expr rows);
/// The same for a kernel's ops, with as few programs as may be.
void launchRowOps(Host host, ArrayRef<Operation *> ops, Expr rows);
/// One program for `ropes` and `append`, which may be null. The result of a
/// rope need not be bound if it is the key.
void launchRopes(Host host, ArrayRef<RopeOp> ropes, KVAppendOp append,
                 Expr rows);
void launchRead(Host host, KVReadOp op);

void launchEmbedding(Host host, EmbeddingOp op, Expr rows);
void launchQuantize(Host host, QuantizeOp op);
void launchAssemble(Host host, AssembleOp op);
void launchDequantize(Host host, DequantizeOp op);
/// The values that `op` multiplies in place of its input, as f32.
View launchActivationRounding(Host host, QuantizedMatmulOp op, Expr rows);

void launchMatmuls(Host host, ArrayRef<Operation *> ops);
/// These emit nothing and fail if the op or the device is not fit for them.
LogicalResult launchMatmulsOnTensorCores(Host host, MatmulKernel &kernel,
                                         Expr tokens);
LogicalResult launchAttentionOnTensorCores(Host host, AttentionOp op);

void launchAttention(Host host, AttentionOp op);
/// Room for `count` partial results of each head of each token: the weighted
/// sums, the maximum and the sum.
View allocateParts(KernelBuilder &b, AttentionOp op, Expr count);
void launchMerge(Host host, AttentionOp op, const View &parts);
void launchRecurrence(Host host, RecurrenceOp op);

/// Leaves the logits of `model` on a CUDA device, and adds a function that
/// chooses tokens from them there.
LogicalResult addSampler(func::FuncOp model, TargetAttr target,
                         int64_t &programs);

/// Element `column` of a row of `size`, as f32, or zero past its end.
Expr loadPadded(Pointer row, Expr column, int64_t size, int64_t paddedSize);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_SCHEDULES_H
