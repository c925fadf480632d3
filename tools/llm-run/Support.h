//===- Support.h - What the commands of llm-run share -----------*- C++ -*-===//

#ifndef LLM_RUNTIME_SUPPORT_H
#define LLM_RUNTIME_SUPPORT_H

#include "llm/runtime.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace llm::run {

/// Ends the command; main prints the message.
template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  throw std::runtime_error(stream.str());
}

inline void check(LlmStatus status) {
  if (status != LLM_OK)
    fail(llmGetLastError());
}

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;

/// Calls a constructor of the C API and owns the result.
template <typename T, typename Constructor, typename... Arguments>
Owner<T> create(Constructor construct, void (*destroy)(T *),
                Arguments... arguments) {
  T *object = nullptr;
  check(construct(arguments..., &object));
  return {object, destroy};
}

/// The median time of `action`. `prepare` runs before each, and is not timed.
template <typename Prepare, typename Action>
double measureSeconds(int repeat, Prepare prepare, Action action) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(repeat);
  for (double &time : times) {
    prepare();
    Clock::time_point start = Clock::now();
    action();
    time = std::chrono::duration<double>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return (times[(repeat - 1) / 2] + times[repeat / 2]) / 2;
}

} // namespace llm::run

#endif // LLM_RUNTIME_SUPPORT_H
