llm_dialect_library(LLMImport
  Activations.cpp
  Checkpoint.cpp
  Config.cpp
  GPT2.cpp
  Import.cpp
  Llama.cpp
  ModelBuilder.cpp
  Rope.cpp
  LINK LLMIR LLMNumerics LLMSupport)
