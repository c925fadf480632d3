llm_dialect_library(LLMTargetNVVM
  ConvertToNVVM.cpp
  Interface.cpp
  NativeFP8.cpp
  Patterns.cpp
  PTX.cpp
  LINK LLMNumerics LLMSupport LLMTarget)
