llm_dialect_library(LLMTransforms
  Bufferization.cpp
  FormKernels.cpp
  HoistWeights.cpp
  InsertChecks.cpp
  Kernels.cpp
  NormalizeOps.cpp
  QuantizeWeights.cpp
  SizeResolver.cpp
  TensorBuilder.cpp
  LINK LLMIR LLMNumerics LLMSupport)
