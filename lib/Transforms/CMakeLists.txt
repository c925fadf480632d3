llm_dialect_library(LLMTransforms
  InsertChecks.cpp
  SizeResolver.cpp
  TensorBuilder.cpp
  LINK LLMIR LLMNumerics)
