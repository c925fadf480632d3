add_executable(llm-lsp-server llm-lsp-server.cpp)
llm_dialect_target(llm-lsp-server LLMPipelines)
install(TARGETS llm-lsp-server EXPORT LLMDialectTargets)
