llm_dialect_library(LLMSchedule
  ConvertKernels.cpp
  Element.cpp
  KernelBuilder.cpp
  LINK LLMNumerics LLMToLinalg LLMTransforms)
