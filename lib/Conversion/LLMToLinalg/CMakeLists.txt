llm_dialect_library(LLMToLinalg
  Attention.cpp
  Cache.cpp
  FileWeights.cpp
  Int8Cache.cpp
  Layers.cpp
  LLMToLinalg.cpp
  Quantized.cpp
  Recurrence.cpp
  Structural.cpp
  LINK LLMIR LLMNumerics LLMSupport LLMTransforms)
