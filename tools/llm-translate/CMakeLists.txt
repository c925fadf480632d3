add_executable(llm-translate llm-translate.cpp)
llm_dialect_target(llm-translate LLMBundle LLMImport)
install(TARGETS llm-translate EXPORT LLMDialectTargets)
