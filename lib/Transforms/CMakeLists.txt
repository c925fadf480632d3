llm_dialect_library(LLMTransforms
  HoistWeights.cpp
  InsertChecks.cpp
  QuantizeWeights.cpp
  SizeResolver.cpp
  TensorBuilder.cpp
  LINK LLMIR LLMNumerics LLMSupport)
