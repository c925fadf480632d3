add_library(LLMDialectPlugin MODULE Plugin.cpp)
llm_dialect_target(LLMDialectPlugin LLMPipelines)
set_target_properties(LLMDialectPlugin PROPERTIES PREFIX "")
set_source_files_properties(Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS LLM_DIALECT_VERSION="${PROJECT_VERSION}")
install(TARGETS LLMDialectPlugin EXPORT LLMDialectTargets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
