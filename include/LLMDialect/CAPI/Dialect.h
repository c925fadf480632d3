//===- Dialect.h - The llm dialect in MLIR's C API ----------------*- C -*-===//
//
// Ops are made with mlirOperationCreate, as those of every dialect are.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_CAPI_DIALECT_H
#define LLMDIALECT_CAPI_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(LLM, llm);

// The dialect must be loaded in the context. Given bad parameters, a `Get`
// function emits an error at `location` and returns null.

/// The `#llm.scheme` that users call `name`, such as "q4_0".
MLIR_CAPI_EXPORTED MlirAttribute mlirLLMSchemeAttrGet(MlirLocation location,
                                                      MlirStringRef name);

MLIR_CAPI_EXPORTED bool mlirTypeIsALLMQuantized(MlirType type);
MLIR_CAPI_EXPORTED MlirType mlirLLMQuantizedTypeGet(MlirLocation location,
                                                    int64_t rows,
                                                    int64_t columns,
                                                    MlirAttribute scheme);
MLIR_CAPI_EXPORTED int64_t mlirLLMQuantizedTypeGetRows(MlirType type);
MLIR_CAPI_EXPORTED int64_t mlirLLMQuantizedTypeGetColumns(MlirType type);

MLIR_CAPI_EXPORTED bool mlirTypeIsALLMKVCache(MlirType type);
MLIR_CAPI_EXPORTED MlirType mlirLLMKVCacheTypeGet(MlirLocation location,
                                                  int64_t heads,
                                                  int64_t headSize,
                                                  MlirType elementType,
                                                  int64_t pageSize);
MLIR_CAPI_EXPORTED int64_t mlirLLMKVCacheTypeGetNumHeads(MlirType type);
MLIR_CAPI_EXPORTED int64_t mlirLLMKVCacheTypeGetHeadSize(MlirType type);

#ifdef __cplusplus
}
#endif

#endif // LLMDIALECT_CAPI_DIALECT_H
