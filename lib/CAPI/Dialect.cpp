//===- Dialect.cpp - The llm dialect in MLIR's C API ----------------------===//

#include "LLMDialect/CAPI/Dialect.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::llm;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(LLM, llm, LLMDialect)

MlirAttribute mlirLLMSchemeAttrGet(MlirLocation location, MlirStringRef name) {
  Location loc = unwrap(location);
  SchemeAttr scheme = SchemeAttr::lookup(loc.getContext(), unwrap(name));
  if (!scheme)
    emitError(loc) << "unknown scheme '" << unwrap(name) << "'; choose from "
                   << SchemeAttr::getNames();
  return wrap(scheme);
}

bool mlirTypeIsALLMQuantized(MlirType type) {
  return isa<QuantizedType>(unwrap(type));
}

MlirType mlirLLMQuantizedTypeGet(MlirLocation location, int64_t rows,
                                 int64_t columns, MlirAttribute scheme) {
  Location loc = unwrap(location);
  return wrap(QuantizedType::getChecked([&] { return emitError(loc); },
                                        loc.getContext(), rows, columns,
                                        cast<SchemeAttr>(unwrap(scheme))));
}

int64_t mlirLLMQuantizedTypeGetRows(MlirType type) {
  return cast<QuantizedType>(unwrap(type)).getRows();
}

int64_t mlirLLMQuantizedTypeGetColumns(MlirType type) {
  return cast<QuantizedType>(unwrap(type)).getColumns();
}

bool mlirTypeIsALLMKVCache(MlirType type) {
  return isa<KVCacheType>(unwrap(type));
}

MlirType mlirLLMKVCacheTypeGet(MlirLocation location, int64_t heads,
                               int64_t headSize, MlirType elementType,
                               int64_t pageSize) {
  Location loc = unwrap(location);
  return wrap(KVCacheType::getChecked([&] { return emitError(loc); },
                                      loc.getContext(), heads, headSize,
                                      unwrap(elementType), pageSize));
}

int64_t mlirLLMKVCacheTypeGetNumHeads(MlirType type) {
  return cast<KVCacheType>(unwrap(type)).getNumHeads();
}

int64_t mlirLLMKVCacheTypeGetHeadSize(MlirType type) {
  return cast<KVCacheType>(unwrap(type)).getHeadSize();
}
