//===- Backend.cpp - From the LLVM dialect through LLVM -------------------===//

#include "LLMDialect/Target/Backend.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/CalledValuePropagation.h"
#include "llvm/Transforms/Scalar/ConstraintElimination.h"
#include "llvm/Transforms/Scalar/LoopLoadElimination.h"
#include "llvm/Transforms/Vectorize/VectorCombine.h"

#include <mutex>

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;

void llm::initializeBackends() {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
}

void llm::prepareBackends(MLIRContext &context) {
  initializeBackends();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
}

/// Without a handler, LLVM exits at its first error.
static void collectError(const llvm::DiagnosticInfo *info, void *message) {
  if (info->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream stream(*static_cast<std::string *>(message));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  info->print(printer);
}

Error llm::withLLVMContext(function_ref<Error(llvm::LLVMContext &)> use) {
  std::string message;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(collectError, &message);
  if (Error error = use(context))
    return error;
  return message.empty()
             ? Error::success()
             : createStringError("code generation failed: " + message);
}

Error llm::withLLVMModule(ModuleOp module, llvm::TargetMachine &machine,
                          function_ref<Error(llvm::Module &)> consume) {
  Builder builder(module.getContext());
  module->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  builder.getStringAttr(machine.getTargetTriple().str()));
  module->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  builder.getStringAttr(
                      machine.createDataLayout().getStringRepresentation()));

  return withLLVMContext([&](llvm::LLVMContext &context) {
    std::unique_ptr<llvm::Module> code =
        translateModuleToLLVMIR(module, context, "model");
    return code
               ? consume(*code)
               : createStringError("the input cannot be translated to LLVM IR");
  });
}

void llm::optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The schedules have already chosen what to pack into vectors, and on a CPU
  // what to unroll.
  bool isGPU = machine.getTargetTriple().isNVPTX();
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = isGPU;
  tuning.LoopVectorization = !isGPU;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [&](StringRef name, const llvm::Any &) {
        // This would split a GPU's wide load whose lanes are used one by one.
        if (isGPU)
          return name != llvm::VectorCombinePass::name();
        // These are slow, and find nothing in the schedules' code.
        return name != llvm::CalledValuePropagationPass::name() &&
               name != llvm::ConstraintEliminationPass::name() &&
               name != llvm::LoopLoadEliminationPass::name();
      });

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder passes(&machine, tuning, std::nullopt, &callbacks);
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(callGraph);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, callGraph, modules);
  passes
      .buildPerModuleDefaultPipeline(isGPU ? llvm::OptimizationLevel::O3
                                           : llvm::OptimizationLevel::O2)
      .run(module, modules);
}

Error llm::writeCode(llvm::Module &module, llvm::TargetMachine &machine,
                     raw_ostream &stream) {
  llvm::buffer_ostream seekable(stream);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, seekable, nullptr,
                                  machine.getTargetTriple().isNVPTX()
                                      ? llvm::CodeGenFileType::AssemblyFile
                                      : llvm::CodeGenFileType::ObjectFile))
    return createStringError("LLVM cannot write objects for " +
                             machine.getTargetTriple().str());
  passes.run(module);
  return Error::success();
}
