//===- PTX.cpp - From the NVVM dialect to PTX and cubins ------------------===//

#include "Conversion.h"
#include "LLMDialect/Support/Files.h"
#include "LLMDialect/Target/Architectures.h"
#include "LLMDialect/Target/Backend.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static constexpr StringLiteral kAssemblerVariable = "LLM_DIALECT_PTXAS";

void llm::preparePTX(MLIRContext &context) {
  registerNVVMDialectTranslation(context);
  prepareBackends(context);
}

static Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(GPUAttr gpu) {
  Expected<const Architecture *> architecture =
      findArchitecture(gpu.getArchitecture());
  if (!architecture)
    return architecture.takeError();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string message;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, message);
  if (!target)
    return createStringError("this LLVM was built without NVPTX");
  llvm::TargetOptions options;
  // Other products get a rounding mode, which keeps ptxas from fusing them.
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, (*architecture)->name,
      "+ptx" + std::to_string((*architecture)->ptxVersion), options,
      std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

/// Says of inline PTX what MLIR cannot: that the threads of a warp may have to
/// reach it together, and that without side effects it touches no memory.
static void describeAssembly(llvm::Module &module) {
  for (llvm::Function &function : module) {
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      auto *call = dyn_cast<llvm::CallInst>(&instruction);
      if (!call || !call->isInlineAsm())
        continue;
      call->setConvergent();
      call->setDoesNotThrow();
      auto *assembly = cast<llvm::InlineAsm>(call->getCalledOperand());
      if (assembly->hasSideEffects() ||
          assembly->getConstraintString().contains("memory"))
        continue;
      call->setDoesNotAccessMemory();
      call->addFnAttr(llvm::Attribute::WillReturn);
    }
  }
}

Expected<DeviceCode> llm::emitPTX(Operation *op, GPUAttr gpu) {
  auto module = dyn_cast<ModuleOp>(op);
  if (!module || !module.lookupSymbol<LLVM::LLVMFuncOp>(kPTXEntryPoint))
    return createStringError("it is not in the NVVM dialect; run llm-opt "
                             "--llm-lower-to-nvvm first");
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = createMachine(gpu).moveInto(machine))
    return error;
  DeviceCode code{{}, {}, getDynamicSharedBytes(module)};
  llvm::raw_string_ostream stream(code.bytes);
  if (Error error = withLLVMModule(module, *machine, [&](llvm::Module &ir) {
        describeAssembly(ir);
        optimize(ir, *machine);
        return writeCode(ir, *machine, stream);
      }))
    return error;
  return code;
}

std::string llm::findAssembler() {
  using llvm::sys::Process;
  if (std::optional<std::string> named = Process::GetEnv(kAssemblerVariable))
    return *named;
  if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName("ptxas"))
    return *found;
  std::string path = joinPath(
      Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda"), "bin/ptxas");
  return llvm::sys::fs::can_execute(path) ? path : "";
}

Expected<std::string> llm::assemblePTX(StringRef assembler, StringRef ptxFile,
                                       StringRef cubinFile, GPUAttr gpu) {
  SmallString<128> log;
  if (std::error_code code =
          llvm::sys::fs::createTemporaryFile("ptxas", "log", log))
    return createStringError("cannot make a temporary file: " + code.message());
  llvm::FileRemover remover(log);
  // A relative path could start with a dash.
  SmallString<128> input(ptxFile), output(cubinFile);
  for (SmallString<128> *path : {&input, &output})
    if (std::error_code code = llvm::sys::fs::make_absolute(*path))
      return makeFileError(*path, code.message());

  std::string message;
  int status = llvm::sys::ExecuteAndWait(
      assembler,
      {assembler, "--gpu-name", gpu.getArchitecture(), "-o", output, input},
      std::nullopt, {StringRef(), log.str(), log.str()}, 0, 0, &message);
  StringRef result = status == 0 ? output : log;
  auto content = llvm::MemoryBuffer::getFile(result);
  if (!content)
    return makeFileError(result, content.getError().message());
  if (status == 0)
    return (*content)->getBuffer().str();
  return createStringError("'" + assembler + "' failed: " + message +
                           (*content)->getBuffer().rtrim() + "\nSet " +
                           kAssemblerVariable +
                           " to another ptxas, or to nothing for PTX alone");
}
