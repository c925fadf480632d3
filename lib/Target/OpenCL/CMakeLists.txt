llm_dialect_library(LLMTargetOpenCL
  ArithPatterns.cpp
  ConvertToOpenCL.cpp
  DataPatterns.cpp
  Source.cpp
  SourceBuilder.cpp
  LINK LLMTarget)
