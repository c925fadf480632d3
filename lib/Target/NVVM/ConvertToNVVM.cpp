//===- ConvertToNVVM.cpp - From gpu modules to the LLVM and NVVM dialects -===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Target/Programs.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTGPUTONVVMPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// Lets the next kernel start while this one runs, and waits for the one
/// before. A kernel that says itself when to do so is left alone.
static void addDependentLaunch(LLVM::LLVMFuncOp function) {
  if (function
          .walk([](NVVM::GriddepcontrolOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return;
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
}

static RewritePatternSet getPatterns(const LLVMTypeConverter &converter) {
  RewritePatternSet patterns(&converter.getContext());
  populateGpuToNVVMConversionPatterns(converter, patterns);
  // The others call libdevice.
  llvm::erase_if(patterns.getNativePatterns(), [](auto &pattern) {
    std::optional<OperationName> root = pattern->getRootKind();
    return !root || root->getDialectNamespace() != "gpu";
  });
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateNVGPUToNVVMConversionPatterns(converter, patterns);
  populateProgramToNVVMPatterns(converter, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  return patterns;
}

static LogicalResult convertBody(LLVM::LLVMFuncOp function,
                                 const LLVMTypeConverter &converter) {
  MLIRContext *context = function.getContext();
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  // PTX has no exact instruction for these; llm-expand-gpu-math has formulas.
  target.addIllegalOp<LLVM::ACosOp, LLVM::ASinOp, LLVM::ATan2Op, LLVM::ATanOp,
                      LLVM::CoshOp, LLVM::CosOp, LLVM::Exp2Op, LLVM::ExpOp,
                      LLVM::FRemOp, LLVM::Log10Op, LLVM::Log2Op, LLVM::LogOp,
                      LLVM::PowIOp, LLVM::PowOp, LLVM::SincosOp, LLVM::SinhOp,
                      LLVM::SinOp, LLVM::TanhOp, LLVM::TanOp>();
  if (failed(applyFullConversion(function, target, getPatterns(converter))))
    return failure();

  RewritePatternSet assembly(context);
  populateNVVMToLLVMConversionPatterns(assembly);
  walkAndApplyPatterns(function, std::move(assembly));

  SmallVector<UnrealizedConversionCastOp> casts, remaining;
  function.walk(
      [&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts, &remaining);
  if (!remaining.empty())
    return emitError(remaining.front().getLoc(), "cannot convert ")
           << remaining.front().getOperandTypes() << " to "
           << remaining.front().getResultTypes() << " on a CUDA device";
  return success();
}

/// LLVM would take an FP8 type for the byte that holds it.
static LogicalResult checkTypes(gpu::GPUFuncOp kernel) {
  auto isLacking = [](Type type) {
    type = getElementTypeOrSelf(type);
    return isa<FloatType>(type) && !LLVM::isCompatibleFloatingPointType(type);
  };
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (llvm::none_of(op->getResultTypes(), isLacking))
      return WalkResult::advance();
    return op->emitOpError("has a type that PTX lacks; run "
                           "llm-legalize-dtypes first");
  });
  return failure(result.wasInterrupted());
}

static OwningOpRef<ModuleOp> convertProgram(gpu::GPUModuleOp source,
                                            gpu::GPUFuncOp kernel,
                                            ProgramAttr program,
                                            TargetAttr target) {
  constexpr int kDependentLaunch = 90;
  if (failed(checkTypes(kernel)) || failed(simplifyForNVVM(kernel, program)))
    return nullptr;

  MLIRContext *context = source.getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(32);
  LLVMTypeConverter converter(context, options);
  configureGpuToNVVMTypeConverter(converter);
  converter.addConversion([](nvgpu::DeviceAsyncTokenType token) -> Type {
    return IntegerType::get(token.getContext(), 32);
  });

  OwningOpRef<ModuleOp> module =
      ModuleOp::create(source.getLoc(), source.getName());
  LLMDialect::ProgramAttrHelper(context).setAttr(*module, program);
  LLVM::LLVMFuncOp function =
      createEntryPoint(kernel, program, converter, *module);
  GPUAttr gpu = target.getGpu();
  if (gpu.getComputeCapability() >= kDependentLaunch)
    addDependentLaunch(function);
  if (failed(checkLimits(source, target, program,
                         getDynamicSharedBytes(*module), "arguments")) ||
      failed(convertBody(function, converter)))
    return nullptr;
  return module;
}

namespace {
struct ConvertGPUToNVVM
    : llm::impl::ConvertGPUToNVVMPassBase<ConvertGPUToNVVM> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!isCUDA(target->getGpu())) {
      emitError(getOperation().getLoc(), "device '")
          << target->getDevice() << "' does not run PTX";
      return signalPassFailure();
    }
    if (failed(convertPrograms(getOperation(), [&](auto... parts) {
          return convertProgram(parts..., *target);
        })))
      signalPassFailure();
  }
};
} // namespace
