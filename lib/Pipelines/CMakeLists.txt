llm_dialect_library(LLMPipelines
  DumpIR.cpp
  Pipelines.cpp
  Registration.cpp
  LINK LLMTarget LLMTargetCPU LLMTargetNVVM LLMTargetOpenCL LLMTargetSPIRV
    LLMQuant LLMToGPU LLMToLinalg LLMToVector LLMTransforms)
