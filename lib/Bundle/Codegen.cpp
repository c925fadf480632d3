//===- Codegen.cpp - From the LLVM dialect to machine code ----------------===//

#include "Codegen.h"

#include "CodeTable.h"
#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Target/Backend.h"
#include "LLMDialect/Target/Machine.h"
#include "Link.h"
#include "Programs.h"
#include "SplitCode.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/ThreadPool.h"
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

/// Translates `module`, and hands the result to `consume`.
static Error
translate(ModuleOp module,
          function_ref<Error(llvm::Module &, llvm::TargetMachine &)> consume) {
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
    code.setPICLevel(llvm::PICLevel::BigPIC);
    setFunctionAttributes(code, *machine);
    return consume(code, *machine);
  });
}

static void finish(llvm::Module &code, llvm::TargetMachine &machine) {
  optimize(code, machine);
  // The optimizer would have removed them, as nothing calls them yet.
  defineMemoryFunctions(code);
}

Error llm::emitLLVM(ModuleOp module, raw_ostream &stream) {
  return translate(module,
                   [&](llvm::Module &code, llvm::TargetMachine &machine) {
                     finish(code, machine);
                     stream << code;
                     return Error::success();
                   });
}

Error llm::emitObject(ModuleOp module, raw_ostream &stream) {
  return translate(module,
                   [&](llvm::Module &code, llvm::TargetMachine &machine) {
                     finish(code, machine);
                     return writeCode(code, machine, stream);
                   });
}

static Error compilePart(const SplitCode &split, unsigned part,
                         MachineAttr host, std::string &object) {
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = createTargetMachine(host).moveInto(machine))
    return error;
  return withLLVMContext([&](llvm::LLVMContext &context) {
    Expected<std::unique_ptr<llvm::Module>> code = split.load(part, context);
    if (!code)
      return code.takeError();
    finish(**code, *machine);
    llvm::raw_string_ostream stream(object);
    return writeCode(**code, *machine, stream);
  });
}

Expected<BundleCode> llm::compileBundleCode(ModuleOp module, MachineAttr host,
                                            function_ref<Error()> meanwhile) {
  constexpr unsigned kMaxParts = 8;
  BundleCode result;
  std::unique_ptr<SplitCode> split;
  if (Error error = translate(module, [&](llvm::Module &code,
                                          llvm::TargetMachine &machine) {
        result.symbol = exportCodeTable(code);
        split = std::make_unique<SplitCode>(
            code, canJoinObjects(machine.getTargetTriple()) ? kMaxParts : 1);
        return Error::success();
      }))
    return error;

  result.objects.resize(split->getNumParts());
  std::vector<std::string> failures(result.objects.size());
  llvm::DefaultThreadPool pool;
  for (unsigned part = 0; part < split->getNumParts(); ++part)
    pool.async([&, part] {
      failures[part] =
          toString(compilePart(*split, part, host, result.objects[part]));
    });
  Error error = meanwhile();
  pool.wait();
  if (error)
    return error;
  for (const std::string &failure : failures)
    if (!failure.empty())
      return createStringError(failure);
  return result;
}
