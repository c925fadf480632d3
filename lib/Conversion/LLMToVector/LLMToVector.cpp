//===- LLMToVector.cpp - Schedule kernels for the CPU ---------------------===//

#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "Schedules.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"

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
  else if (auto dequantize = dyn_cast<DequantizeOp>(last))
    scheduleDequantize(b, dequantize);
  else if (ops.size() == 1 && isElementwise(last))
    scheduleElementwise(b, cast<linalg::GenericOp>(last));
  else if (llvm::all_of(ops, isRowOp))
    scheduleRows(b, ops);
  else
    return last->emitOpError("is in a kernel that has no schedule");
  return success();
}

/// Replaces `kernel` with a function on buffers.
static LogicalResult scheduleKernel(func::FuncOp kernel, MachineAttr cpu,
                                    const TypeConverter &converter) {
  auto types = llvm::map_to_vector(kernel.getArgumentTypes(), [&](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(converter.convertType(type));
    return tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType())
                  : type;
  });
  OpBuilder builder(kernel);
  auto scheduled = builder.cloneWithoutRegions(kernel);
  scheduled.setType(builder.getFunctionType(types, {}));
  KernelBuilder b(kernel.getLoc(), scheduled.addEntryBlock(), cpu);

  for (auto [from, to] :
       llvm::zip_equal(kernel.getArguments(), scheduled.getArguments())) {
    if (isa<MemRefType>(to.getType()))
      b.bind(from, to);
    else
      b.scalars.map(from, to);
  }
  Block &body = kernel.front();
  for (auto [result, output] :
       llvm::zip_equal(body.getTerminator()->getOperands(),
                       kernel.getArguments().take_back(kernel.getNumResults())))
    b.bind(result, b.getView(output));

  SmallVector<Operation *> ops;
  for (Operation &op : body.without_terminator()) {
    if (op.hasTrait<OpTrait::ConstantLike>())
      b.clone(op, b.scalars);
    else if (!isa<tensor::EmptyOp, tensor::DimOp>(op))
      ops.push_back(&op);
  }
  if (ops.empty())
    return kernel.emitOpError("is a kernel with nothing to schedule");
  if (failed(schedule(b, ops)))
    return failure();
  if (b.getLocalBytes() > kMaxLocalBytes)
    return emitError(kernel.getLoc(), "the kernel needs ")
           << b.getLocalBytes() << " bytes of stack, but may have "
           << kMaxLocalBytes << "; give it smaller llm.tiles";
  func::ReturnOp::create(b);
  kernel.erase();
  return success();
}

namespace {
struct ConvertDispatch : OpConversionPattern<DispatchOp> {
  using OpConversionPattern::OpConversionPattern;
  LogicalResult
  matchAndRewrite(DispatchOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<DispatchOp>(op, adaptor.getOutputs().getTypes(),
                                            op.getCallee(), adaptor.getInputs(),
                                            adaptor.getOutputs());
    return success();
  }
};

struct ConvertEmpty : OpConversionPattern<EmptyOp> {
  using OpConversionPattern::OpConversionPattern;
  LogicalResult
  matchAndRewrite(EmptyOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<tensor::EmptyOp>(
        op, PanelLayout(op.getType()).getStorageType(), ValueRange());
    return success();
  }
};

struct ConvertLLMToVectorPass
    : llm::impl::ConvertLLMToVectorPassBase<ConvertLLMToVectorPass> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    FailureOr<TargetAttr> machines = getTarget(module);
    if (failed(machines))
      return failure();

    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(
        [](QuantizedType type) { return PanelLayout(type).getStorageType(); });
    RewritePatternSet patterns(&getContext());
    ConversionTarget target(getContext());
    populateStructuralConversions(converter, patterns, target);
    populateCacheToLinalgPatterns(converter, patterns);
    patterns.add<ConvertDispatch, ConvertEmpty>(converter, &getContext());
    target.addIllegalDialect<LLMDialect>();
    auto isConverted = [&](Operation *op) { return converter.isLegal(op); };
    target.addDynamicallyLegalOp<DispatchOp>(isConverted);
    target.markUnknownOpDynamicallyLegal(isConverted);

    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function->hasAttr(LLMDialect::KernelAttrHelper::getNameStr()) &&
          function.getNumResults() > 0 && !function.isExternal() &&
          failed(scheduleKernel(function, machines->getHost(), converter)))
        return failure();

    WalkResult result = module.walk([](Operation *op) -> WalkResult {
      if (isa<WeightOp>(op))
        return op->emitOpError("is not hoisted; run llm-hoist-weights first");
      if (isa_and_present<LLMDialect>(op->getDialect()) &&
          !isa<DispatchOp, EmptyOp, KVCreateOp, KVPagesOp, KVReadOp,
               KVCopyPagesOp>(op))
        return op->emitOpError("is in no kernel; run llm-form-kernels first");
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return failure();
    return applyPartialConversion(module, target, std::move(patterns));
  }
};
} // namespace
