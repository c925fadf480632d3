//===- Npy.h - NumPy's array files ------------------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_NPY_H
#define LLM_RUNTIME_NPY_H

#include "Support.h"

#include <string>
#include <string_view>

namespace llm::run {

struct Array {
  Owner<void> memory;
  LlmTensor tensor;
};

/// Reads a file of format version 1, 2 or 3, in either byte order and either
/// axis order. Fails unless its elements are of `dtype`.
Array readNpy(const std::string &path, LlmDType dtype);

/// What comes before the tensor's data in its file.
std::string getNpyHeader(const LlmTensor &tensor);

std::string_view getBytes(const LlmTensor &tensor);

} // namespace llm::run

#endif // LLM_RUNTIME_NPY_H
