//===- Registration.cpp - Dialects, passes and pipelines by name ----------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Transforms/Bufferization.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Tiling.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

void llm::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<LLMDialect>();
  registerBufferizableOpInterfaceExternalModels(registry);
  registerTilingInterfaceExternalModels(registry);
}

/// As PassPipelineRegistration, but a pipeline that is nested in the wrong op
/// is an error rather than an abort.
template <typename Options = EmptyPipelineOptions, typename Build>
static void registerPipeline(StringRef name, StringRef summary, Build build) {
  if (PassPipelineInfo::lookup(name))
    return;
  auto add = [=](OpPassManager &pm, StringRef text,
                 function_ref<LogicalResult(const Twine &)> report) {
    if (pm.getOpName().value_or("builtin.module") != "builtin.module")
      return report("'" + name + "' runs on a module, not on '" +
                    *pm.getOpName() + "'");
    Options options;
    std::string message;
    llvm::raw_string_ostream stream(message);
    if (failed(options.parseFromString(text, stream)))
      return report(message);
    if constexpr (std::is_same_v<Options, EmptyPipelineOptions>)
      build(pm);
    else
      build(pm, options);
    return success();
  };
  registerPassPipeline(name, summary, add,
                       [](auto describe) { describe(Options()); });
}

void llm::registerPasses() {
  registerLLMTransformsPasses();
  registerLLMConversionPasses();
  registerLLMTargetPasses();
  registerPipeline<LowerToCPUOptions>(
      "llm-lower-to-cpu",
      "Compile to threaded vector code in the LLVM dialect, for llm-translate",
      buildLowerToCPUPipeline);
  registerPipeline<LowerToNVVMOptions>(
      "llm-lower-to-nvvm",
      "Compile to CUDA programs and the code that launches them, for "
      "llm-translate",
      buildLowerToNVVMPipeline);
  registerPipeline(
      "llm-lower-to-spirv",
      "Compile to SPIR-V programs and the code that launches them, for "
      "llm-translate",
      buildLowerToSPIRVPipeline);
  registerPipeline(
      "llm-lower-to-opencl",
      "Compile to OpenCL C programs and the code that launches them, for "
      "llm-translate",
      buildLowerToOpenCLPipeline);
}
