if(NOT TARGET LLMSupport AND NOT LLM_STANDIN)
  return()
endif()

llm_dialect_library(LLMToLinalg
  Attention.cpp
  Cache.cpp
  FileWeights.cpp
  Layers.cpp
  LLMToLinalg.cpp
  Quantized.cpp
  Structural.cpp
  LINK LLMIR LLMNumerics LLMSupport LLMTransforms)
