llm_dialect_library(LLMSchedule
  ConvertKernels.cpp
  Element.cpp
  KernelBuilder.cpp
  Recurrence.cpp
  LINK LLMNumerics LLMToLinalg LLMTransforms)
