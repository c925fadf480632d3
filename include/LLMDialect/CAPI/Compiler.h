//===- Compiler.h - Importing, lowering and emitting from C -------*- C -*-===//
//
// Every failure is reported to the context's diagnostic handlers.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_CAPI_COMPILER_H
#define LLMDIALECT_CAPI_COMPILER_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A context that knows every dialect and pass of `llm-opt`, with the llm
/// dialect loaded. Destroy it with mlirContextDestroy.
MLIR_CAPI_EXPORTED MlirContext mlirLLMContextCreate(void);

/// Parses and verifies text or bytecode. Locations call it `name`. Returns null
/// on failure.
MLIR_CAPI_EXPORTED MlirModule mlirLLMModuleParse(MlirContext context,
                                                 MlirStringRef source,
                                                 MlirStringRef name);

/// As `llm-translate --import-model`. A `maxSeqLen` of 0 is the model's own.
/// Returns null on failure.
MLIR_CAPI_EXPORTED MlirModule mlirLLMModuleImport(MlirContext context,
                                                  MlirStringRef path,
                                                  int64_t maxSeqLen,
                                                  bool withWeights);

/// Asked before each pass, on any thread. True fails the run, with no
/// diagnostic.
typedef bool (*MlirLLMInterruptCallback)(void *userData);

/// Runs passes in the syntax of `--pass-pipeline`, where the outer
/// `builtin.module(...)` may be left out. After a failure the module is fit
/// only to be destroyed. `interrupt` may be null.
MLIR_CAPI_EXPORTED MlirLogicalResult
mlirLLMModuleRunPipeline(MlirModule module, MlirStringRef pipeline,
                         MlirLLMInterruptCallback interrupt, void *userData);

/// As `llm-translate --emit-bundle`, and in the library LLMCAPIBundle. It
/// leaves the module fit only to be destroyed. LLVM installs its signal
/// handlers to remove partial files, and ends the process on a fatal error.
MLIR_CAPI_EXPORTED MlirLogicalResult mlirLLMModuleEmitBundle(
    MlirModule module, MlirStringRef folder, bool withWeights);

#ifdef __cplusplus
}
#endif

#endif // LLMDIALECT_CAPI_COMPILER_H
