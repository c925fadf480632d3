//===- Schedules.h - The CPU schedule of each kind of kernel ----*- C++ -*-===//
//
// A schedule emits the code of some ops on tensors. It finds their operands and
// results where the builder has bound them.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_SCHEDULES_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_SCHEDULES_H

#include "../Schedule/Kernel.h"

namespace mlir::llm {

/// The `llm.tiles` of a matmul. A task computes `taskTokens x taskOutputs`
/// results, `depth` inputs at a time.
struct MatmulTiles {
  static FailureOr<MatmulTiles> get(QuantizedMatmulOp op);
  int64_t registerTokens, taskTokens, taskOutputs, depth;
};

/// The `llm.tiles` of an attention. A row is one head of one query.
struct AttentionTiles {
  static FailureOr<AttentionTiles> get(AttentionOp op);
  int64_t registerRows, taskTokens, blockKeys, splits;
};

/// The f32 lanes of one of the CPU's vector registers, and how many there are.
int64_t getRegisterLanes(MachineAttr cpu);
int64_t getRegisterCount(MachineAttr cpu);

/// How many rows of `rowSize` elements are worth a task.
Expr getRowsPerTask(Expr rowSize);

/// Copies `size` elements, converting them.
void emitCopy(KernelBuilder &b, Pointer from, Pointer to, int64_t size);
/// Emits elements `[begin, end)` along the last axis, at the `outer` indices.
/// `begin` is a multiple of `kLanes`, and so is `end` unless it is the last.
void emitElementwise(KernelBuilder &b, linalg::GenericOp op,
                     ArrayRef<Expr> outer, Expr begin, Expr end);
/// Emits one row of some row ops. Results that are not bound stay in the task.
void emitRow(KernelBuilder &b, ArrayRef<Operation *> ops, Expr row);
/// Writes the values of a row of the quantized `matrix` to `out`.
void emitDequantizedRow(KernelBuilder &b, Value matrix, Expr row, Pointer out);

void scheduleElementwise(KernelBuilder &b, linalg::GenericOp op);
void scheduleRows(KernelBuilder &b, ArrayRef<Operation *> ops);
void scheduleRecurrence(KernelBuilder &b, RecurrenceOp op);
void scheduleQuantize(KernelBuilder &b, QuantizeOp op);
void scheduleAssemble(KernelBuilder &b, AssembleOp op);
void scheduleDequantize(KernelBuilder &b, DequantizeOp op);
LogicalResult scheduleMatmuls(KernelBuilder &b, ArrayRef<Operation *> ops);
LogicalResult scheduleAttention(KernelBuilder &b, AttentionOp op);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_SCHEDULES_H
