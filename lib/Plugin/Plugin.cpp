//===- Plugin.cpp - Entry points for mlir-opt -----------------------------===//

#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

using namespace mlir;

/// Either entry point gives the passes, and a user may load both.
static void registerPassesOnce() {
  static std::once_flag flag;
  std::call_once(flag, llm::registerPasses);
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "LLMDialect", LLM_DIALECT_VERSION,
          [](DialectRegistry *registry) {
            llm::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "LLMDialect", LLM_DIALECT_VERSION,
          registerPassesOnce};
}
