find_program(LLM_DIALECT_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_custom_target(check-llm
  COMMAND ${LLM_DIALECT_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  USES_TERMINAL)
add_dependencies(check-llm LLMDialectPlugin llm-lsp-server llm-opt llm-run
  llm-translate)

add_executable(apfloat-convert Tools/Inputs/apfloat-convert.cpp)
llm_dialect_target(apfloat-convert)

add_subdirectory(cuda)
add_subdirectory(fuzz)

add_executable(capi-compile CAPI/Inputs/capi-compile.c)
target_link_libraries(capi-compile PRIVATE LLMCAPIBundle)
add_dependencies(check-llm capi-compile)
