llm_dialect_library(LLMSupport
  Files.cpp
  GGUF.cpp
  GGUFTypes.cpp
  PackedTensors.cpp
  StridedView.cpp
  TensorFile.cpp)
