llm_dialect_library(LLMSupport
  Files.cpp
  StridedView.cpp
  TensorFile.cpp)
