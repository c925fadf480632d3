llm_dialect_library(LLMTarget
  Architectures.cpp
  Backend.cpp
  DetectTarget.cpp
  Device.cpp
  ExpandGPUMath.cpp
  HostFacts.cpp
  Machine.cpp
  Platform.cpp
  Programs.cpp
  LINK LLMIR LLMNumerics)
