//===- Compiler.cpp - Importing and lowering from C -----------------------===//

#include "LLMDialect/CAPI/Compiler.h"

#include "Errors.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Import/Import.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

using namespace mlir;
using namespace mlir::llm;

MlirContext mlirLLMContextCreate() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerAllPasses();
    registerPasses();
  });
  DialectRegistry registry;
  registerDialects(registry);
  auto *context = new MLIRContext(registry);
  context->loadDialect<LLMDialect>();
  context->printOpOnDiagnostic(false);
  return wrap(context);
}

MlirModule mlirLLMModuleParse(MlirContext context, MlirStringRef source,
                              MlirStringRef name) {
  // The lexer needs a terminating zero.
  std::string copy = unwrap(source).str();
  return wrap(parseSourceString<ModuleOp>(copy, unwrap(context), unwrap(name))
                  .release());
}

MlirModule mlirLLMModuleImport(MlirContext context, MlirStringRef path,
                               int64_t maxSeqLen, bool withWeights) {
  ImportOptions options;
  options.withWeights = withWeights;
  if (maxSeqLen)
    options.maxSeqLen = maxSeqLen;
  OwningOpRef<ModuleOp> module;
  llvm::Error error =
      importModel(unwrap(context), unwrap(path), options).moveInto(module);
  if (failed(report(unwrap(context), std::move(error))))
    return {nullptr};
  return wrap(module.release());
}

namespace {
struct Interrupter : PassInstrumentation {
  Interrupter(MlirLLMInterruptCallback callback, void *userData)
      : callback(callback), userData(userData) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (callback(userData))
      signalPassFailure(pass);
  }

  MlirLLMInterruptCallback callback;
  void *userData;
};
} // namespace

static llvm::Error parsePipeline(StringRef pipeline, OpPassManager &passes) {
  StringRef inner = pipeline.trim();
  if (inner.consume_front("builtin.module(") && inner.consume_back(")"))
    pipeline = inner;
  std::string message;
  llvm::raw_string_ostream stream(message);
  if (succeeded(parsePassPipeline(pipeline, passes, stream)))
    return llvm::Error::success();
  // The name of the parser's own buffer means nothing to the caller.
  StringRef cause = StringRef(message).rtrim();
  if (cause.starts_with("MLIR Textual PassPipeline Parser"))
    cause = cause.split("error: ").second;
  return llvm::createStringError(cause);
}

MlirLogicalResult mlirLLMModuleRunPipeline(MlirModule module,
                                           MlirStringRef pipeline,
                                           MlirLLMInterruptCallback interrupt,
                                           void *userData) {
  MLIRContext *context = unwrap(module).getContext();
  auto passes = PassManager::on<ModuleOp>(context);
  if (failed(report(context, parsePipeline(unwrap(pipeline), passes))))
    return mlirLogicalResultFailure();
  if (interrupt)
    passes.addInstrumentation(
        std::make_unique<Interrupter>(interrupt, userData));
  return wrap(passes.run(unwrap(module)));
}
