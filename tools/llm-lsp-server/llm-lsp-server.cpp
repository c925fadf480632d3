//===- llm-lsp-server.cpp - mlir-lsp-server with the llm dialect ----------===//

#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::llm::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
