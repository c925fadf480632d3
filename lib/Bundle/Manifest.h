//===- Manifest.h - A bundle's manifest.json --------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_MANIFEST_H
#define LLMDIALECT_LIB_BUNDLE_MANIFEST_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::llm {

constexpr StringLiteral kManifestFile = "manifest.json",
                        kObjectFile = "model.o", kHeaderFile = "model.h",
                        kWeightsFile = "weights.safetensors";

/// The `llm.model` of the module's model function, or null.
ModelAttr findModel(ModuleOp module);

/// All that docs/bundle.md lists, but for `code`, `device`, `library` and
/// `files`.
llvm::Expected<llvm::json::Object>
buildManifest(ModuleOp module, TargetAttr target, bool withWeights);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_MANIFEST_H
