// Compiles standard input into the bundle argv[2] with the pipeline argv[1].

#include "LLMDialect/CAPI/Compiler.h"
#include "LLMDialect/CAPI/Dialect.h"

#include <stdio.h>

static char source[1 << 16];

static MlirStringRef ref(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

static void dumpTypes(void) {
  MlirContext context = mlirContextCreate();
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__llm__(), context);
  MlirLocation here = mlirLocationUnknownGet(context);
  MlirAttribute scheme = mlirLLMSchemeAttrGet(here, ref("q8_0"));
  mlirTypeDump(mlirLLMQuantizedTypeGet(here, 8, 64, scheme));
  mlirTypeDump(mlirLLMKVCacheTypeGet(
      here, 3, 64, mlirTypeParseGet(context, ref("f16")), 32));
  mlirContextDestroy(context);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    dumpTypes();
    return 0;
  }
  size_t length = fread(source, 1, sizeof(source), stdin);
  MlirContext context = mlirLLMContextCreate();
  MlirModule module = mlirLLMModuleParse(
      context, mlirStringRefCreate(source, length), ref("input"));
  bool succeeded = false;
  if (!mlirModuleIsNull(module)) {
    succeeded = mlirLogicalResultIsSuccess(mlirLLMModuleRunPipeline(
                    module, ref(argv[1]), NULL, NULL)) &&
                mlirLogicalResultIsSuccess(
                    mlirLLMModuleEmitBundle(module, ref(argv[2]), true));
    mlirModuleDestroy(module);
  }
  mlirContextDestroy(context);
  return !succeeded;
}
