//===- Profiler.h - The time and work of each kernel ------------*- C++ -*-===//

#ifndef LLM_RUNTIME_PROFILER_H
#define LLM_RUNTIME_PROFILER_H

#include "Manifest.h"

#include <chrono>
#include <span>

namespace llm::runtime {

/// Keeps the marks of a call, and reports them once it has ended, so that the
/// receiver's own time counts for nothing.
class Profiler {
public:
  Profiler(std::span<const Site> sites, LlmProfiler receiver, void *user)
      : sites(sites), receiver(receiver), user(user) {}

  void beginCall();
  /// `LlmServices.mark`.
  void mark(int64_t site, int64_t rows, int64_t keys);
  void endCall(const Function &function, std::span<const LlmTensor> inputs);

private:
  using Clock = std::chrono::steady_clock;
  struct Run {
    const Site *site;
    int64_t rows, keys;
    double start, end;
  };

  double now() const {
    return std::chrono::duration<double>(Clock::now() - origin).count();
  }

  std::span<const Site> sites;
  LlmProfiler receiver;
  void *user;
  Clock::time_point origin = Clock::now();
  double callStart = 0;
  std::vector<Run> runs;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_PROFILER_H
