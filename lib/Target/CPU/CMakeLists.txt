llm_dialect_library(LLMTargetCPU
  Bufferize.cpp
  ConvertToLLVM.cpp
  DeviceCalls.cpp
  ExpandMath.cpp
  LinkRuntime.cpp
  OutlineTasks.cpp
  PassBuffers.cpp
  PlanMemory.cpp
  LINK LLMNumerics)
