llm_dialect_library(LLMSupport
  Files.cpp
  Safetensors.cpp
  StridedView.cpp)
