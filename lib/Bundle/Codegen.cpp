//===- Codegen.cpp - From the LLVM dialect to machine code ----------------===//

#include "Codegen.h"

#include "CodeTable.h"
#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Target/Backend.h"
#include "LLMDialect/Target/Machine.h"
#include "Programs.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/thread.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

Expected<TargetAttr> llm::getLoweredTarget(ModuleOp module) {
  constexpr StringLiteral kAdvice =
      "; run llm-opt --llm-lower-to-cpu first, "
      "or --llm-lower-to-nvvm, -spirv or -opencl for a GPU";
  for (Operation &op : *module.getBody())
    if (!isa_and_present<LLVM::LLVMDialect>(op.getDialect()) && !isProgram(op))
      return createStringError("the input still has a '" +
                               op.getName().getStringRef() + "'" + kAdvice);
  if (TargetAttr target =
          LLMDialect::TargetAttrHelper(module.getContext()).getAttr(module))
    return target;
  return createStringError("the input has no 'llm.target'" + kAdvice);
}

static void setFunctionAttributes(llvm::Module &module,
                                  const llvm::TargetMachine &machine) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    // The routines of a variant come with the features that it adds.
    std::string features = machine.getTargetFeatureString().str();
    if (llvm::Attribute own = function.getFnAttribute("target-features");
        own.isValid())
      features += ("," + own.getValueAsString()).str();
    function.addFnAttr("target-features", features);
    function.addFnAttr("no-builtins");
    function.setDoesNotThrow();
  }
}

/// Runs `work` on a new thread while this one runs `meanwhile`.
static Error runBeside(function_ref<Error()> work,
                       function_ref<Error()> meanwhile) {
  // LLVM expects the stack of a main thread.
  constexpr std::optional<unsigned> kStackBytes = 8 << 20;
  Error theirs = Error::success();
  llvm::thread worker(kStackBytes, [&] {
    llvm::ErrorAsOutParameter unchecked(theirs);
    theirs = work();
  });
  Error ours = meanwhile();
  worker.join();
  if (!ours)
    return theirs;
  consumeError(std::move(theirs));
  return ours;
}

/// Translates and optimizes `module`, and hands the result to `consume`. With
/// `meanwhile`, all but the translation happens on another thread.
static Error
compile(ModuleOp module,
        function_ref<Error(llvm::Module &, llvm::TargetMachine &)> consume,
        function_ref<Error()> meanwhile = {}) {
  Expected<TargetAttr> target = getLoweredTarget(module);
  if (!target)
    return target.takeError();
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = createTargetMachine(target->getHost()).moveInto(machine))
    return error;

  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (isProgram(op))
      op.erase();
  prepareBackends(*module.getContext());
  return withLLVMModule(module, *machine, [&](llvm::Module &code) {
    auto finish = [&] {
      code.setPICLevel(llvm::PICLevel::BigPIC);
      setFunctionAttributes(code, *machine);
      optimize(code, *machine);
      // The optimizer would have removed them, as nothing calls them yet.
      defineMemoryFunctions(code);
      return consume(code, *machine);
    };
    return meanwhile ? runBeside(finish, meanwhile) : finish();
  });
}

Error llm::emitLLVM(ModuleOp module, raw_ostream &stream) {
  return compile(module, [&](llvm::Module &code, llvm::TargetMachine &) {
    stream << code;
    return Error::success();
  });
}

Error llm::emitObject(ModuleOp module, raw_ostream &stream) {
  return compile(module, [&](llvm::Module &code, llvm::TargetMachine &machine) {
    return writeCode(code, machine, stream);
  });
}

Expected<std::string> llm::emitBundleObject(ModuleOp module,
                                            raw_ostream &stream,
                                            function_ref<Error()> meanwhile) {
  std::string symbol;
  if (Error error = compile(
          module,
          [&](llvm::Module &code, llvm::TargetMachine &machine) {
            symbol = exportCodeTable(code);
            return writeCode(code, machine, stream);
          },
          meanwhile))
    return error;
  return symbol;
}
