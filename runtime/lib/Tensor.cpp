//===- Tensor.cpp - Element types and shapes ------------------------------===//

#include "Tensor.h"

namespace llm::runtime {

bool hasType(const LlmTensor &tensor, const LlmTensor &type) {
  if (tensor.dtype != type.dtype || tensor.rank != type.rank)
    return false;
  for (int axis = 0; axis < type.rank; ++axis) {
    int64_t size = tensor.buffer.shape[axis];
    int64_t expected = type.buffer.shape[axis];
    if (expected == dynamicSize ? size < 0 : size != expected)
      return false;
  }
  return true;
}

std::string describe(const LlmTensor &tensor) {
  std::string text = llmDTypeGetName(tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > LLM_MAX_RANK)
    return text + " of rank " + std::to_string(tensor.rank);
  text += '[';
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t size = tensor.buffer.shape[axis];
    text += axis ? ", " : "";
    text += size == dynamicSize ? "?" : std::to_string(size);
  }
  return text + ']';
}

} // namespace llm::runtime

using llm::runtime::dtypes;

const char *llmDTypeGetName(LlmDType dtype) {
  return static_cast<size_t>(dtype) < dtypes.size() ? dtypes[dtype].name
                                                    : "unknown";
}

int64_t llmDTypeGetBytes(LlmDType dtype) {
  return static_cast<size_t>(dtype) < dtypes.size() ? dtypes[dtype].bytes : 0;
}
