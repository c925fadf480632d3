llm_dialect_library(LLMPipelines
  Pipelines.cpp
  Registration.cpp
  LINK LLMTarget LLMTargetCPU LLMTargetOpenCL LLMTargetSPIRV LLMToGPU
    LLMToLinalg LLMToVector LLMTransforms)
