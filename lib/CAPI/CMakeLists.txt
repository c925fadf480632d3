llm_dialect_library(LLMCAPI
  Compiler.cpp
  Dialect.cpp
  LINK LLMImport LLMPipelines)
# MLIR's own C API is not in libMLIR. Linking its archive by path leaves out the
# other archives that its target would bring.
target_link_libraries(LLMCAPI INTERFACE $<TARGET_FILE:MLIRCAPIIR> MLIR LLVM)

# Apart, so that only those who emit bundles link LLD.
llm_dialect_library(LLMCAPIBundle
  Bundle.cpp
  LINK LLMBundle LLMCAPI)
