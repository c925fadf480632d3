//===- Error.h - Failures inside the runtime --------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_ERROR_H
#define LLM_RUNTIME_ERROR_H

#include "llm/runtime.h"

#include <sstream>
#include <stdexcept>
#include <string>

namespace llm::runtime {

/// The C API turns this into its status and message.
struct Error : std::runtime_error {
  Error(LlmStatus status, const std::string &message)
      : std::runtime_error(message), status(status) {}
  LlmStatus status;
};

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <typename... Parts>
[[noreturn, gnu::noinline]] void fail(LlmStatus status, const Parts &...parts) {
  throw Error(status, concat(parts...));
}

} // namespace llm::runtime

#endif // LLM_RUNTIME_ERROR_H
