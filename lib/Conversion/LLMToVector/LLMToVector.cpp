//===- LLMToVector.cpp - Schedule kernels for the CPU ---------------------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "Schedules.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTLLMTOVECTORPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// What a kernel may use of the stack that `LlmTask` promises. The rest is for
/// the routines that it calls.
static constexpr int64_t kMaxLocalBytes = int64_t{464} * 1024;

static LogicalResult schedule(KernelBuilder &b, ArrayRef<Operation *> ops) {
  Operation *last = ops.back();
  if (llvm::any_of(ops, llvm::IsaPred<QuantizedMatmulOp>))
    return scheduleMatmuls(b, ops);
  if (auto attention = dyn_cast<AttentionOp>(last))
    return scheduleAttention(b, attention);
  if (auto quantize = dyn_cast<QuantizeOp>(last))
    scheduleQuantize(b, quantize);
  else if (auto assemble = dyn_cast<AssembleOp>(last))
    scheduleAssemble(b, assemble);
  else if (auto dequantize = dyn_cast<DequantizeOp>(last))
    scheduleDequantize(b, dequantize);
  else if (auto recurrence = dyn_cast<RecurrenceOp>(last))
    scheduleRecurrence(b, recurrence);
  else if (ops.size() == 1 && isElementwise(last))
    scheduleElementwise(b, cast<linalg::GenericOp>(last));
  else if (llvm::all_of(ops, isRowOp))
    scheduleRows(b, ops);
  else
    return last->emitOpError("is in a kernel that has no schedule");
  return success();
}

namespace {
struct ConvertLLMToVectorPass
    : llm::impl::ConvertLLMToVectorPassBase<ConvertLLMToVectorPass> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (target->getGpu()) {
      emitError(getOperation().getLoc(), "the device is '")
          << target->getDevice() << "', so the CPU's pipeline does not apply";
      return signalPassFailure();
    }
    auto scheduleWithinStack = [](KernelBuilder &b,
                                  ArrayRef<Operation *> ops) -> LogicalResult {
      if (failed(schedule(b, ops)))
        return failure();
      if (b.getLocalBytes() <= kMaxLocalBytes)
        return success();
      return emitError(b.getLoc(), "the kernel needs ")
             << b.getLocalBytes() << " bytes of stack, but may have "
             << kMaxLocalBytes << "; give it smaller llm.tiles";
    };
    if (failed(convertKernels(getOperation(), scheduleWithinStack)))
      signalPassFailure();
  }
};
} // namespace
