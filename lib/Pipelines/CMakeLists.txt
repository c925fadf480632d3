llm_dialect_library(LLMPipelines
  LowerToCPU.cpp
  Registration.cpp
  LINK LLMTarget LLMTargetCPU LLMToLinalg LLMToVector LLMTransforms)
