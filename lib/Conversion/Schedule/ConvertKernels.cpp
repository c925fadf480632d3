//===- ConvertKernels.cpp - Turn kernels into functions on buffers --------===//

#include "Kernel.h"
#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "LLMDialect/Transforms/NormFormulas.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::llm;
using Schedule =
    function_ref<LogicalResult(KernelBuilder &, ArrayRef<Operation *>)>;

MatmulKernel::MatmulKernel(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    if (auto matmul = dyn_cast<QuantizedMatmulOp>(op)) {
      if (llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))
        branches.push_back({{matmul}, nullptr});
      continue;
    }
    Branch branch{{}, dyn_cast<linalg::GenericOp>(op)};
    for (Value operand : op->getOperands())
      if (auto matmul = operand.getDefiningOp<QuantizedMatmulOp>())
        if (!llvm::is_contained(branch.matmuls, matmul))
          branch.matmuls.push_back(matmul);
    if (branch.matmuls.empty())
      prologue.push_back(op);
    else
      branches.push_back(branch);
  }
}

/// Replaces `kernel` with a function on buffers.
static LogicalResult scheduleKernel(func::FuncOp kernel, MachineAttr cpu,
                                    const TypeConverter &converter,
                                    Schedule schedule) {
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
  for (auto [result, output] : llvm::zip_equal(
           body.getTerminator()->getOperands(),
           kernel.getArguments().take_back(kernel.getNumResults()))) {
    b.bind(result, b.getView(output));
    scheduled.setArgAttr(
        output.getArgNumber(),
        bufferization::BufferizationDialect::kBufferAccessAttrName,
        b.getStringAttr(getUpdatedOperand(result) ? "read-write" : "write"));
  }

  SmallVector<Operation *> ops;
  for (Operation &op : body.without_terminator()) {
    if (isNormFormula(&op))
      continue;
    if (op.hasTrait<OpTrait::ConstantLike>())
      b.clone(op, b.scalars);
    else if (isa_and_present<LLMDialect>(op.getDialect()) || isElementwise(&op))
      ops.push_back(&op);
    else if (!isa<tensor::EmptyOp, tensor::DimOp>(op))
      return op.emitOpError("has no schedule inside a kernel; leave kernels as "
                            "llm-form-kernels makes them");
  }
  if (ops.empty())
    return kernel.emitOpError("is a kernel with nothing to schedule");
  if (failed(schedule(b, ops)))
    return failure();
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

} // namespace

LogicalResult llm::convertKernels(ModuleOp module, Schedule schedule) {
  FailureOr<TargetAttr> machines = getTarget(module);
  if (failed(machines))
    return failure();

  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion(
      [](QuantizedType type) { return PanelLayout(type).getStorageType(); });
  RewritePatternSet patterns(module.getContext());
  ConversionTarget target(*module.getContext());
  populateStructuralConversions(converter, patterns, target);
  populateCacheToLinalgPatterns(converter, patterns);
  patterns.add<ConvertDispatch, ConvertEmpty>(converter, module.getContext());
  target.addIllegalDialect<LLMDialect>();
  target.addLegalOp<LaunchOp, AddressOp>();
  auto isConverted = [&](Operation *op) { return converter.isLegal(op); };
  target.addDynamicallyLegalOp<DispatchOp>(isConverted);
  target.markUnknownOpDynamicallyLegal(isConverted);

  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
    if (function->hasAttr(LLMDialect::KernelAttrHelper::getNameStr()) &&
        function.getNumResults() > 0 && !function.isExternal() &&
        failed(
            scheduleKernel(function, machines->getHost(), converter, schedule)))
      return failure();

  WalkResult result =
      module.walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
        if (isa<WeightOp>(op))
          return op->emitOpError("is not hoisted; run llm-hoist-weights first");
        if (isa_and_present<LLMDialect>(op->getDialect()) &&
            !isa<DispatchOp, LaunchOp, AddressOp, EmptyOp, KVCreateOp,
                 KVPagesOp, KVReadOp, KVCopyPagesOp>(op))
          return op->emitOpError("is in no kernel; run llm-form-kernels first");
        return WalkResult::advance();
      });
  if (result.wasInterrupted())
    return failure();
  return applyPartialConversion(module, target, std::move(patterns));
}
