llm_dialect_library(LLMToVector
  Attention.cpp
  ByteDot.cpp
  ByteDotProduct.cpp
  Elementwise.cpp
  FloatProduct.cpp
  Int8Product.cpp
  LLMToVector.cpp
  Matmul.cpp
  NeonDot.cpp
  NeonProduct.cpp
  Quantize.cpp
  Recurrence.cpp
  Rows.cpp
  Tiles.cpp
  LINK LLMSchedule)
