//===- LLMToGPU.cpp - Schedule kernels for a GPU --------------------------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Numerics/Int8Page.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "Schedules.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTLLMTOGPUPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static LogicalResult schedule(Host host, ArrayRef<Operation *> ops) {
  Operation *last = ops.back();
  for (Operation *op : ops)
    for (Type type : op->getOperandTypes())
      if (auto cache = dyn_cast<KVCacheType>(type); cache && isInt8(cache))
        return op->emitOpError("has an int8 cache, which only a CPU supports; "
                               "use the kv-dtype f16 or f32 on a GPU");
  if (llvm::any_of(ops, llvm::IsaPred<QuantizedMatmulOp>)) {
    launchMatmuls(host, ops);
  } else if (auto attention = dyn_cast<AttentionOp>(last)) {
    if (!attention.getCache())
      return last->emitOpError("has plain keys; run llm-normalize-ops first");
    launchAttention(host, attention);
  } else if (auto recurrence = dyn_cast<RecurrenceOp>(last)) {
    launchRecurrence(host, recurrence);
  } else if (auto quantize = dyn_cast<QuantizeOp>(last)) {
    launchQuantize(host, quantize);
  } else if (auto assemble = dyn_cast<AssembleOp>(last)) {
    launchAssemble(host, assemble);
  } else if (auto dequantize = dyn_cast<DequantizeOp>(last)) {
    launchDequantize(host, dequantize);
  } else if (auto read = dyn_cast<KVReadOp>(last)) {
    launchRead(host, read);
  } else if (llvm::all_of(ops, isRowOp) ||
             (ops.size() == 1 && isElementwise(last))) {
    auto append = dyn_cast<KVAppendOp>(last);
    Value sized = append ? Value(append.getPositions()) : last->getResult(0);
    launchRowOps(host, ops, host.b.getView(sized).sizes[0]);
  } else {
    return last->emitOpError("is in a kernel that has no schedule");
  }
  return success();
}

/// The arguments of kernels that some dispatch does not take straight from the
/// arguments of a public function.
static DenseSet<Value> findComputedInputs(ModuleOp module) {
  DenseSet<Value> given, computed;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && function.symbolKnownUseEmpty(module))
      given.insert_range(function.getArguments());
  SymbolTable symbols(module);
  module.walk([&](DispatchOp dispatch) {
    auto kernel = symbols.lookup<func::FuncOp>(dispatch.getCallee());
    for (auto [operand, argument] :
         llvm::zip(dispatch.getOperands(), kernel.getArguments()))
      if (!given.contains(operand))
        computed.insert(argument);
  });
  return computed;
}

namespace {
struct ConvertLLMToGPUPass
    : llm::impl::ConvertLLMToGPUPassBase<ConvertLLMToGPUPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    if (!llvm::is_contained({1U, 2U, 4U, 8U, 16U}, streamWarps) ||
        !llvm::is_contained({4U, 8U}, tileWarps))
      return emitError(
          module.getLoc(),
          "stream-warps must be 1, 2, 4, 8 or 16, and tile-warps 4 or 8");
    ConvertLLMToGPUPassOptions options{multiprocessors, streamedTokens,
                                       streamWarps,     streamKiB,
                                       tileWarps,       unsplitKeys};

    FailureOr<TargetAttr> target = getTarget(module);
    if (failed(target))
      return failure();
    GPUAttr gpu = target->getGpu();
    if (!gpu)
      return emitError(module.getLoc(), "the device is '")
             << target->getDevice()
             << "'; run llm-detect-target with a GPU as device first";
    if (gpu.getMaxThreads() < kThreads || gpu.getMaxBuffers() < 2)
      return emitError(module.getLoc(), "kernels need ")
             << kThreads << " threads and 2 buffers, but '"
             << target->getDevice() << "' allows " << gpu.getMaxThreads()
             << " and " << gpu.getMaxBuffers();

    int64_t programs = 0;
    module.walk([&](LaunchOp launch) {
      programs =
          std::max(programs, static_cast<int64_t>(launch.getProgram()) + 1);
    });
    DenseSet<Value> computedInputs = findComputedInputs(module);
    if (failed(convertKernels(
            module, [&](KernelBuilder &b, ArrayRef<Operation *> ops) {
              return schedule({b, gpu, programs, computedInputs, options}, ops);
            })))
      return failure();
    for (auto function : module.getOps<func::FuncOp>())
      if (gpu.getApi() == "cuda" &&
          function->hasAttr(LLMDialect::ModelAttrHelper::getNameStr()))
        return addSampler(function, *target, programs);
    return success();
  }
};
} // namespace
