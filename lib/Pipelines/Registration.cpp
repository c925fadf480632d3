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

void llm::registerPasses() {
  registerLLMTransformsPasses();
  registerLLMConversionPasses();
  registerLLMTargetPasses();
  static PassPipelineRegistration<LowerToCPUOptions> cpu(
      "llm-lower-to-cpu",
      "Compile to threaded vector code in the LLVM dialect, for llm-translate",
      buildLowerToCPUPipeline);
  static PassPipelineRegistration<> nvvm(
      "llm-lower-to-nvvm",
      "Compile to CUDA programs and the code that launches them, for "
      "llm-translate",
      buildLowerToNVVMPipeline);
  static PassPipelineRegistration<> spirv(
      "llm-lower-to-spirv",
      "Compile to SPIR-V programs and the code that launches them, for "
      "llm-translate",
      buildLowerToSPIRVPipeline);
  static PassPipelineRegistration<> opencl(
      "llm-lower-to-opencl",
      "Compile to OpenCL C programs and the code that launches them, for "
      "llm-translate",
      buildLowerToOpenCLPipeline);
}
