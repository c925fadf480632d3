llm_dialect_library(LLMPipelines
  Pipelines.cpp
  Registration.cpp
  LINK LLMTarget LLMTargetCPU LLMToGPU LLMToLinalg LLMToVector LLMTransforms)
