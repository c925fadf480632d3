//===- Tensor.h - Element types and shapes ----------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_TENSOR_H
#define LLM_RUNTIME_TENSOR_H

#include "llm/runtime.h"

#include <array>
#include <string>

namespace llm::runtime {

constexpr int64_t dynamicSize = -1;

struct DTypeInfo {
  const char *name;
  int64_t bytes;
  /// `(random & randomBits) | fixedBits` is a word of small non-zero elements.
  /// For floats that is a magnitude in [2^-7, 2^-6), or the nearest to it.
  uint64_t randomBits, fixedBits;
};

/// Indexed by LlmDType.
inline constexpr std::array<DTypeInfo, 16> dtypes = {{
    {"f16", 2, 0x83ff83ff83ff83ff, 0x2000200020002000},
    {"bf16", 2, 0x807f807f807f807f, 0x3c003c003c003c00},
    {"f32", 4, 0x807fffff807fffff, 0x3c0000003c000000},
    {"f64", 8, 0x800fffffffffffff, 0x3f80000000000000},
    {"i1", 1, 0, 0x0101010101010101},
    {"i8", 1, 0x0606060606060606, 0x0101010101010101},
    {"i16", 2, 0x0006000600060006, 0x0001000100010001},
    {"i32", 4, 0x0000000600000006, 0x0000000100000001},
    {"i64", 8, 6, 1},
    // Four of these must also make an f32 scale that is far from subnormal.
    {"f8E4M3FN", 1, 0x8787878787878787, 0x3030303030303030},
    {"f8E5M2", 1, 0x8383838383838383, 0x2020202020202020},
    {"f8E4M3FNUZ", 1, 0x8787878787878787, 0x0808080808080808},
    {"f8E5M2FNUZ", 1, 0x8383838383838383, 0x2424242424242424},
    {"f8E8M0FNU", 1, 0, 0x7878787878787878},
    {"f4E2M1FN", 1, 0x0808080808080808, 0x0101010101010101},
    {"i4", 1, 0x0606060606060606, 0x0101010101010101},
}};

constexpr int64_t divideCeil(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0);
}

constexpr int64_t alignTo(int64_t value, int64_t alignment) {
  return divideCeil(value, alignment) * alignment;
}

/// Whether `tensor` is an instance of `type`, which may have dynamic sizes.
bool hasType(const LlmTensor &tensor, const LlmTensor &type);

/// Prints the type, as in "f32[?, 64]".
std::string describe(const LlmTensor &tensor);

} // namespace llm::runtime

#endif // LLM_RUNTIME_TENSOR_H
