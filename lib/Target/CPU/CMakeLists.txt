llm_dialect_library(LLMTargetCPU
  Bufferize.cpp
  ConvertToLLVM.cpp
  DeviceCalls.cpp
  ExpandMath.cpp
  ExpandX86.cpp
  LinkRuntime.cpp
  OutlineTasks.cpp
  PassBuffers.cpp
  PlanMemory.cpp
  LINK LLMNumerics)
