//===- Codegen.cpp - From the LLVM dialect to machine code ----------------===//

#include "Codegen.h"

#include "CodeTable.h"
#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Target/Machine.h"
#include "Programs.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

Expected<TargetAttr> llm::getLoweredTarget(ModuleOp module) {
  constexpr StringLiteral kAdvice =
      "; run llm-opt --llm-lower-to-cpu first, "
      "or --llm-lower-to-spirv or --llm-lower-to-opencl for a GPU";
  for (Operation &op : *module.getBody())
    if (!isa_and_present<LLVM::LLVMDialect>(op.getDialect()) && !isProgram(op))
      return createStringError("the input still has a '" +
                               op.getName().getStringRef() + "'" + kAdvice);
  if (TargetAttr target =
          LLMDialect::TargetAttrHelper(module.getContext()).getAttr(module))
    return target;
  return createStringError("the input has no 'llm.target'" + kAdvice);
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The schedules have already chosen what to unroll and to pack into vectors.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder passes(&machine, tuning);
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(callGraph);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, callGraph, modules);
  passes.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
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

/// Without a handler, LLVM exits at its first error.
static void collectError(const llvm::DiagnosticInfo *info, void *message) {
  if (info->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream stream(*static_cast<std::string *>(message));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  info->print(printer);
}

/// Translates and optimizes `module`, and hands the result to `consume`.
static Error
compile(ModuleOp module,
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
  Builder builder(module.getContext());
  module->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  builder.getStringAttr(machine->getTargetTriple().str()));
  module->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  builder.getStringAttr(
                      machine->createDataLayout().getStringRepresentation()));
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());

  std::string message;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(collectError, &message);
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, context, "model");
  if (!code)
    return createStringError("the input cannot be translated to LLVM IR");
  code->setPICLevel(llvm::PICLevel::BigPIC);
  setFunctionAttributes(*code, *machine);
  optimize(*code, *machine);
  // The optimizer would have removed them, as nothing calls them yet.
  defineMemoryFunctions(*code);

  if (Error error = consume(*code, *machine))
    return error;
  return message.empty()
             ? Error::success()
             : createStringError("code generation failed: " + message);
}

Error llm::emitLLVM(ModuleOp module, raw_ostream &stream) {
  return compile(module, [&](llvm::Module &code, llvm::TargetMachine &) {
    stream << code;
    return Error::success();
  });
}

static Error writeObject(llvm::Module &code, llvm::TargetMachine &machine,
                         raw_ostream &stream) {
  llvm::buffer_ostream seekable(stream);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, seekable, nullptr,
                                  llvm::CodeGenFileType::ObjectFile))
    return createStringError("LLVM cannot write objects for " +
                             machine.getTargetTriple().str());
  passes.run(code);
  return Error::success();
}

Error llm::emitObject(ModuleOp module, raw_ostream &stream) {
  return compile(module, [&](llvm::Module &code, llvm::TargetMachine &machine) {
    return writeObject(code, machine, stream);
  });
}

Expected<std::string> llm::emitBundleObject(ModuleOp module,
                                            raw_ostream &stream) {
  std::string symbol;
  if (Error error = compile(
          module, [&](llvm::Module &code, llvm::TargetMachine &machine) {
            symbol = exportCodeTable(code);
            return writeObject(code, machine, stream);
          }))
    return error;
  return symbol;
}
