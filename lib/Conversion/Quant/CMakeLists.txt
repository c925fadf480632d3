llm_dialect_library(LLMQuant
  LLMToQuant.cpp
  QuantToLLM.cpp
  UniformMatrix.cpp
  LINK LLMIR LLMNumerics LLMSupport LLMToLinalg LLMTransforms)
