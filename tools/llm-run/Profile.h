//===- Profile.h - llm-run --profile ----------------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_PROFILE_H
#define LLM_RUNTIME_PROFILE_H

#include "OutputFile.h"
#include "llm/runtime.h"

#include <map>
#include <optional>

namespace llm::run {

/// Sums up a context's kernels, and streams them into a Chrome trace.
class Profile {
public:
  /// An empty `tracePath` asks for no trace.
  Profile(LlmContext *context, const std::string &tracePath);

  /// Prints the table to standard error, and completes the trace.
  void finish();

private:
  struct Total {
    std::string ops, location;
    int64_t runs = 0, rows = 0;
    double seconds = 0, bytes = 0, macs = 0;
  };

  void add(const LlmProfileEvent &event);

  /// By kernel, and by whether it had several rows: prefill and decode have
  /// different bounds, so their average would say nothing.
  std::map<std::pair<std::string, bool>, Total> totals;
  double callSeconds = 0;
  std::optional<OutputFile> trace;
  const char *separator = "";
};

} // namespace llm::run

#endif // LLM_RUNTIME_PROFILE_H
