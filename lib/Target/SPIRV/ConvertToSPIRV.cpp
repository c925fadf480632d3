//===- ConvertToSPIRV.cpp - From gpu modules to SPIR-V modules ------------===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h"
#include "mlir/Conversion/GPUToSPIRV/GPUToSPIRV.h"
#include "mlir/Conversion/MathToSPIRV/MathToSPIRV.h"
#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Conversion/UBToSPIRV/UBToSPIRV.h"
#include "mlir/Conversion/VectorToSPIRV/VectorToSPIRV.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"
#include "mlir/IR/Threading.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTGPUTOSPIRVPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static LogicalResult checkMemory(gpu::GPUFuncOp kernel, BlockArgument memory) {
  auto type = dyn_cast<MemRefType>(memory.getType());
  if (!type || type.getRank() != 1 || !type.getLayout().isIdentity() ||
      (memory.getArgNumber() >= kernel.getNumArguments() &&
       !type.hasStaticShape()))
    return kernel.emitOpError("must have flat buffers and flat, static "
                              "workgroup memory, but has ")
           << memory.getType();
  if (!ProgramInterface::getStoredType(type))
    return kernel.emitOpError("has a memory of ")
           << type.getElementType()
           << ", which SPIR-V cannot hold; run llm-legalize-dtypes first";
  return success();
}

/// Whether `kernel` is what `program` says.
static LogicalResult checkSignature(gpu::GPUFuncOp kernel,
                                    ProgramAttr program) {
  ArrayRef<bool> writes = program.getWrites();
  ArrayRef<Type> types = kernel.getArgumentTypes();
  if (program.getScalars() < 0 ||
      types.size() != writes.size() + program.getScalars() ||
      !llvm::all_of(types.take_back(program.getScalars()),
                    [](Type type) { return type.isSignlessInteger(32); }))
    return kernel.emitOpError("must take ")
           << writes.size() << " buffers and then " << program.getScalars()
           << " i32 scalars, as its 'llm.program' says";
  if (!kernel.getBody().hasOneBlock() || kernel.getNumPrivateAttributions())
    return kernel.emitOpError("must have one block and no private memory");
  for (BlockArgument memory : kernel.getWorkgroupAttributions())
    if (failed(checkMemory(kernel, memory)))
      return failure();
  for (auto [buffer, isWritten] : llvm::zip(kernel.getArguments(), writes)) {
    if (failed(checkMemory(kernel, buffer)))
      return failure();
    for (Operation *user : buffer.getUsers())
      if (!isWritten && hasEffect<MemoryEffects::Write>(user, Value(buffer)))
        return user->emitOpError("writes buffer ")
               << buffer.getArgNumber() << ", which 'llm.program' says is read";
  }
  return success();
}

static LogicalResult checkLimits(spirv::ModuleOp module, ProgramAttr program,
                                 TargetAttr target) {
  auto check = [&](int64_t needed, int64_t limit, StringRef what) {
    if (needed > limit)
      emitError(module.getLoc(), "program '")
          << *module.getName() << "' needs " << needed << " " << what
          << ", but device '" << target.getDevice() << "' has " << limit;
    return needed <= limit;
  };
  GPUAttr gpu = target.getGpu();
  return success(check(program.getThreads(), gpu.getMaxThreads(), "threads") &&
                 check(getSharedBytes(module), gpu.getMaxSharedBytes(),
                       "bytes of workgroup memory") &&
                 check(4 * getConstantWords(program), gpu.getMaxConstantBytes(),
                       "bytes of push constants"));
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

/// Gives a module that is in no block, or null.
static OwningOpRef<spirv::ModuleOp> convertProgram(gpu::GPUModuleOp source,
                                                   ProgramAttr program,
                                                   TargetAttr target) {
  auto kernel = dyn_cast_if_present<gpu::GPUFuncOp>(
      llvm::hasSingleElement(*source.getBody()) ? &source.getBody()->front()
                                                : nullptr);
  if (!kernel) {
    source.emitOpError("with an 'llm.program' must hold just one 'gpu.func'");
    return nullptr;
  }
  if (failed(checkSignature(kernel, program)))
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
  interface.finish();
  if (failed(checkLimits(*module, program, target)) ||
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
    if (!target->getGpu()) {
      emitError(getOperation().getLoc(), "device '")
          << target->getDevice() << "' does not run SPIR-V";
      return signalPassFailure();
    }

    LLMDialect::ProgramAttrHelper programs(&getContext());
    auto sources = llvm::filter_to_vector(
        getOperation().getOps<gpu::GPUModuleOp>(),
        [&](Operation *op) { return programs.isAttrPresent(op); });
    SmallVector<OwningOpRef<spirv::ModuleOp>> modules(sources.size());
    if (failed(failableParallelForEachN(
            &getContext(), 0, sources.size(), [&](size_t i) {
              modules[i] = convertProgram(
                  sources[i], programs.getAttr(sources[i]), *target);
              return success(static_cast<bool>(modules[i]));
            })))
      return signalPassFailure();
    for (auto [source, module] : llvm::zip_equal(sources, modules)) {
      OpBuilder(source).insert(module.release());
      source.erase();
    }
  }
};
} // namespace
