//===- Programs.cpp - What all conversions of programs share --------------===//

#include "LLMDialect/Target/Programs.h"

#include "LLMDialect/Target/DeviceCode.h"
#include "mlir/IR/Threading.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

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

static OwningOpRef<Operation *> convertProgram(gpu::GPUModuleOp source,
                                               ProgramAttr program,
                                               ProgramConversion convert) {
  auto kernel = dyn_cast_if_present<gpu::GPUFuncOp>(
      llvm::hasSingleElement(*source.getBody()) ? &source.getBody()->front()
                                                : nullptr);
  if (!kernel) {
    source.emitOpError("with an 'llm.program' must hold just one 'gpu.func'");
    return nullptr;
  }
  if (failed(checkSignature(kernel, program)))
    return nullptr;
  return convert(source, kernel, program);
}

LogicalResult llm::convertPrograms(ModuleOp module, ProgramConversion convert) {
  LLMDialect::ProgramAttrHelper programs(module.getContext());
  auto sources = llvm::filter_to_vector(
      module.getOps<gpu::GPUModuleOp>(),
      [&](Operation *op) { return programs.isAttrPresent(op); });
  SmallVector<OwningOpRef<Operation *>> results(sources.size());
  if (failed(failableParallelForEachN(
          module.getContext(), 0, sources.size(), [&](size_t i) {
            results[i] = convertProgram(sources[i],
                                        programs.getAttr(sources[i]), convert);
            return success(static_cast<bool>(results[i]));
          })))
    return failure();
  for (auto [source, result] : llvm::zip_equal(sources, results)) {
    OpBuilder(source).insert(result.release());
    source.erase();
  }
  return success();
}

LogicalResult llm::checkLimits(gpu::GPUModuleOp source, TargetAttr target,
                               ProgramAttr program, int64_t sharedBytes,
                               StringRef constants) {
  auto check = [&](int64_t needed, int64_t limit, StringRef what) {
    if (needed > limit)
      emitError(source.getLoc(), "program '")
          << source.getName() << "' needs " << needed << " " << what
          << ", but device '" << target.getDevice() << "' has " << limit;
    return needed <= limit;
  };
  GPUAttr gpu = target.getGpu();
  return success(check(program.getThreads(), gpu.getMaxThreads(), "threads") &&
                 check(sharedBytes, gpu.getMaxSharedBytes(),
                       "bytes of workgroup memory") &&
                 check(getConstantBytes(gpu, program),
                       gpu.getMaxConstantBytes(),
                       ("bytes of " + constants).str()));
}
