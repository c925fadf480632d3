add_executable(llm-opt llm-opt.cpp)
llm_dialect_target(llm-opt LLMPipelines)
install(TARGETS llm-opt EXPORT LLMDialectTargets)
