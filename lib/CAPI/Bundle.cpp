//===- Bundle.cpp - Emitting a bundle from C ------------------------------===//

#include "LLMDialect/Bundle/Bundle.h"

#include "Errors.h"
#include "LLMDialect/CAPI/Compiler.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir::llm;

MlirLogicalResult mlirLLMModuleEmitBundle(MlirModule module,
                                          MlirStringRef folder,
                                          bool withWeights) {
  BundleOptions options;
  options.withWeights = withWeights;
  return wrap(report(unwrap(module).getContext(),
                     emitBundle(unwrap(module), unwrap(folder), options)));
}
