llm_dialect_library(LLMImport
  Activations.cpp
  Checkpoint.cpp
  Config.cpp
  GPT2.cpp
  Import.cpp
  Llama.cpp
  ModelBuilder.cpp
  Rope.cpp
  Storage.cpp
  WeightLoader.cpp
  LINK LLMIR LLMNumerics LLMSupport)
