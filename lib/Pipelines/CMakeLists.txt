llm_dialect_library(LLMPipelines
  Pipelines.cpp
  Registration.cpp
  LINK LLMTarget LLMTargetCPU LLMTargetSPIRV LLMToGPU LLMToLinalg
    LLMToVector LLMTransforms)
