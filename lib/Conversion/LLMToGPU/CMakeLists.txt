llm_dialect_library(LLMToGPU
  Attention.cpp
  Chunks.cpp
  LLMToGPU.cpp
  Launch.cpp
  Matmul.cpp
  PlaceBuffers.cpp
  ProgramBuilder.cpp
  Quantize.cpp
  Recurrence.cpp
  Rows.cpp
  TileProduct.cpp
  LINK LLMSchedule)
