llm_dialect_library(LLMTarget
  DetectTarget.cpp
  Machine.cpp
  LINK LLMIR)
