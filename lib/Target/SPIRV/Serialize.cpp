//===- Serialize.cpp - From a SPIR-V module to a valid binary -------------===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "mlir/Target/SPIRV/Serialization.h"

#ifdef LLM_DIALECT_HAVE_SPIRV_TOOLS
#include <spirv-tools/libspirv.h>
#endif

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static Error validate([[maybe_unused]] ArrayRef<uint32_t> words,
                      [[maybe_unused]] const DeviceCode &code) {
#ifdef LLM_DIALECT_HAVE_SPIRV_TOOLS
  if (!LLM_DIALECT_VALIDATES_MATRICES &&
      llvm::is_contained(code.features, "matrices"))
    return Error::success();
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_1);
  spv_diagnostic diagnostic = nullptr;
  spv_result_t result =
      spvValidateBinary(context, words.data(), words.size(), &diagnostic);
  std::string message = diagnostic ? diagnostic->error : "";
  spvDiagnosticDestroy(diagnostic);
  spvContextDestroy(context);
  if (result != SPV_SUCCESS)
    return createStringError("not valid SPIR-V for Vulkan 1.1: " +
                             StringRef(message).rtrim());
#endif
  return Error::success();
}

Expected<DeviceCode> llm::emitSPIRV(Operation *op) {
  auto module = dyn_cast<spirv::ModuleOp>(op);
  if (!module)
    return createStringError("it is a '" + op->getName().getStringRef() +
                             "'; run llm-opt --llm-lower-to-spirv first");
  SmallVector<uint32_t, 0> words;
  if (failed(spirv::serialize(module, words)))
    return createStringError("it cannot be serialized");
  DeviceCode code{
      {reinterpret_cast<const char *>(words.data()), words.size_in_bytes()},
      getDeclaredFeatures(module),
      getSharedBytes(module)};
  if (Error error = validate(words, code))
    return error;
  return code;
}
