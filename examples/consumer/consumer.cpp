//===- consumer.cpp - Another compiler that takes the llm dialect ---------===//
//
// Reads MLIR from standard input and prints it with the llm ops as linalg.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

int main() {
  DialectRegistry registry;
  llm::registerDialects(registry);
  MLIRContext context(registry);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>("-", &context);

  PassManager passes(&context);
  passes.addPass(llm::createConvertLLMToLinalgPass());
  if (!module || failed(passes.run(*module)))
    return EXIT_FAILURE;
  module->print(llvm::outs());
  return EXIT_SUCCESS;
}
