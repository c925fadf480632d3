llm_dialect_library(LLMTarget
  DetectTarget.cpp
  Device.cpp
  Machine.cpp
  LINK LLMIR)
