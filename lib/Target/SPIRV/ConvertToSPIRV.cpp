//===- ConvertToSPIRV.cpp - From gpu modules to SPIR-V modules ------------===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Target/Programs.h"
#include "mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h"
#include "mlir/Conversion/GPUToSPIRV/GPUToSPIRV.h"
#include "mlir/Conversion/MathToSPIRV/MathToSPIRV.h"
#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Conversion/UBToSPIRV/UBToSPIRV.h"
#include "mlir/Conversion/VectorToSPIRV/VectorToSPIRV.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"
#include "mlir/IR/Matchers.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTGPUTOSPIRVPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static LogicalResult checkMemories(gpu::GPUFuncOp kernel) {
  for (Type argument : kernel.front().getArgumentTypes())
    if (auto type = dyn_cast<MemRefType>(argument);
        type && !ProgramInterface::getStoredType(type))
      return kernel.emitOpError("has a memory of ")
             << type.getElementType()
             << ", which SPIR-V cannot hold; run llm-legalize-dtypes first";
  return success();
}

/// Upstream's patterns offer such ops beside Vulkan's.
static bool isOnlyForOpenCL(Operation *op) {
  auto query = dyn_cast<spirv::QueryCapabilityInterface>(op);
  return query && llvm::is_contained(query.getCapabilities(),
                                     ArrayRef{spirv::Capability::Kernel});
}

static LogicalResult convertBody(ProgramInterface &interface) {
  spirv::FuncOp function = interface.getFunction();
  MLIRContext *context = function.getContext();
  // Vulkan has only the reductions that threads may enter apart.
  function.walk([](gpu::SubgroupReduceOp op) { op.setUniform(false); });

  // Types stay as they are. What the device lacks is found afterwards.
  SPIRVConversionOptions options;
  options.emulateLT32BitScalarTypes = false;
  options.emulateUnsupportedFloatTypes = false;
  SPIRVTypeConverter converter(getWidestTargetEnv(context), options);
  populateMMAToSPIRVCoopMatrixTypeConversion(converter);
  converter.addConversion([](MemRefType type) { return type; });

  RewritePatternSet patterns(context);
  ScfToSPIRVContext scfContext;
  arith::populateArithToSPIRVPatterns(converter, patterns);
  populateGPUToSPIRVPatterns(converter, patterns);
  populateGpuWMMAToSPIRVCoopMatrixKHRConversionPatterns(converter, patterns);
  populateMathToSPIRVPatterns(converter, patterns);
  populateSCFToSPIRVPatterns(converter, scfContext, patterns);
  ub::populateUBToSPIRVConversionPatterns(converter, patterns);
  populateVectorToSPIRVPatterns(converter, patterns);
  // Upstream's accesses to memory would look for pointers that are not there.
  llvm::erase_if(patterns.getNativePatterns(), [](auto &pattern) {
    std::optional<OperationName> root = pattern->getRootKind();
    return root && llvm::is_contained({"vector.load", "vector.store",
                                       "gpu.subgroup_mma_load_matrix",
                                       "gpu.subgroup_mma_store_matrix"},
                                      root->getStringRef());
  });
  populateProgramPatterns(converter, interface, patterns);

  ConversionTarget target(*context);
  target.addDynamicallyLegalDialect<spirv::SPIRVDialect>(
      [](Operation *op) { return !isOnlyForOpenCL(op); });
  return applyFullConversion(function, target, std::move(patterns));
}

/// A device that only stores a narrow integer cannot have constants of it.
static void widenStoredConstants(spirv::FuncOp function) {
  function.walk([](spirv::StoreOp store) {
    Type type = store.getValue().getType();
    APInt number;
    if (!(type.isInteger(8) || type.isInteger(16)) ||
        !matchPattern(store.getValue(), m_ConstantInt(&number)))
      return;
    ImplicitLocOpBuilder b(store.getLoc(), store);
    Operation *narrow = store.getValue().getDefiningOp();
    Value word = spirv::ConstantOp::create(
        b, b.getI32Type(), b.getIntegerAttr(b.getI32Type(), number.sext(32)));
    store.getValueMutable().assign(spirv::SConvertOp::create(b, type, word));
    if (narrow->use_empty())
      narrow->erase();
  });
}

static OwningOpRef<spirv::ModuleOp> convertProgram(gpu::GPUModuleOp source,
                                                   gpu::GPUFuncOp kernel,
                                                   ProgramAttr program,
                                                   TargetAttr target) {
  if (failed(checkMemories(kernel)))
    return nullptr;

  OpBuilder b(source.getContext());
  OwningOpRef<spirv::ModuleOp> module = spirv::ModuleOp::create(
      b, source.getLoc(), spirv::AddressingModel::Logical,
      spirv::MemoryModel::GLSL450, std::nullopt, source.getName());
  LLMDialect::ProgramAttrHelper(b.getContext()).setAttr(*module, program);
  ProgramInterface interface(kernel, program, target.getGpu(), *module);
  if (interface.hasVulkanMemoryModel())
    module->setMemoryModel(spirv::MemoryModel::Vulkan);
  if (failed(convertBody(interface)))
    return nullptr;
  widenStoredConstants(interface.getFunction());
  interface.finish();
  if (failed(checkLimits(source, target, program, getSharedBytes(*module),
                         "push constants")) ||
      failed(declareCapabilities(*module, target)))
    return nullptr;
  return module;
}

namespace {
struct ConvertGPUToSPIRV
    : llm::impl::ConvertGPUToSPIRVPassBase<ConvertGPUToSPIRV> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!target->getGpu() || isOpenCL(target->getGpu()) ||
        isCUDA(target->getGpu())) {
      emitError(getOperation().getLoc(), "device '")
          << target->getDevice() << "' does not run SPIR-V";
      return signalPassFailure();
    }
    if (failed(convertPrograms(getOperation(), [&](auto... parts) {
          return convertProgram(parts..., *target);
        })))
      signalPassFailure();
  }
};
} // namespace
