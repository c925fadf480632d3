// Makes an operation of a function of one thread's operands. It is computed for
// all 32 threads, in a loop that the compiler vectorizes.

#ifndef LLM_TEST_CUDA_PTX_LANEWISE_H
#define LLM_TEST_CUDA_PTX_LANEWISE_H

#include "PTX/Decoder.h"

#include <cmath>
#include <type_traits>

namespace fakecuda {

template <typename T>
T readLane(const Row *rows, unsigned lane) {
  if constexpr (std::is_same_v<T, bool>)
    return rows[0][lane] & 1;
  else if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(uint64_t(rows[1][lane]) << 32 | rows[0][lane]);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(rows[0][lane]);
  else
    return T(rows[0][lane]);
}

template <typename T>
void writeLane(Row *rows, unsigned lane, T value) {
  if constexpr (std::is_same_v<T, float>) {
    rows[0][lane] =
        std::isnan(value) ? canonicalNaN : std::bit_cast<uint32_t>(value);
  } else if constexpr (sizeof(T) == 8) {
    rows[0][lane] = std::bit_cast<uint64_t>(value);
    rows[1][lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else {
    rows[0][lane] = value;
  }
}

/// The first rows of up to four operands.
using Sources = std::array<int, 4>;
using RowFunction = void (*)(Row *__restrict result, const Row *__restrict rows,
                             const Sources &sources);

/// The operation that sets `result`, of 64 bits if `wide`, by `function`.
Operation applyToRows(RowFunction function, Register result, bool wide,
                      const std::vector<Register> &sources);

/// The same, for the statement's first `1 + count` operands.
Operation applyToOperands(RowFunction function, Decoder &decoder, bool wide,
                          unsigned count, Type type);

template <typename Function,
          typename Signature = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, typename R, typename... Arguments>
struct Lanewise<Function, R (Function::*)(Arguments...) const> {
  static constexpr bool wide = sizeof(R) == 8;
  static constexpr unsigned count = sizeof...(Arguments);

  static void compute(Row *__restrict result, const Row *__restrict rows,
                      const Sources &sources) {
    [&]<size_t... index>(std::index_sequence<index...>) {
      const Row *operands[] = {rows + sources[index]...};
      for (unsigned lane = 0; lane < warpSize; ++lane)
        writeLane<R>(result, lane,
                     Function()(readLane<Arguments>(operands[index], lane)...));
    }(std::index_sequence_for<Arguments...>());
  }
};

/// Operand 0 is `Function` of those that follow. Literals are of `type`.
template <typename Function>
Operation lanewise(Decoder &decoder, Function, Type type = b32) {
  using Loop = Lanewise<Function>;
  return applyToOperands(Loop::compute, decoder, Loop::wide, Loop::count, type);
}

template <typename Function>
Operation lanewise(Register result, const std::vector<Register> &sources,
                   Function) {
  using Loop = Lanewise<Function>;
  return applyToRows(Loop::compute, result, Loop::wide, sources);
}

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_LANEWISE_H
