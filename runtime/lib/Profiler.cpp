//===- Profiler.cpp - The time and work of each kernel --------------------===//

#include "Profiler.h"

#include "Error.h"

#include <algorithm>

namespace llm::runtime {
namespace {

/// The keys that an attention reads, and the sum over its queries of the keys
/// that each one sees.
struct Keys {
  double read = 0, seen = 0;
};

/// Consecutive positions are taken as one sequence, which reads a key once.
Keys countKeys(std::span<const int32_t> positions, int64_t window) {
  Keys keys;
  int64_t next = -1;
  for (int64_t position : positions) {
    auto seen = static_cast<double>(window ? std::min(position + 1, window)
                                           : position + 1);
    keys.read += position == next ? 1 : seen;
    keys.seen += seen;
    next = position + 1;
  }
  return keys;
}

Keys countKeys(const Site &site, int64_t rows, int64_t limit,
               std::span<const LlmTensor> inputs) {
  if (site.positions >= 0 && site.positions < std::ssize(inputs)) {
    const LlmTensor &list = inputs[site.positions];
    if (list.dtype == LLM_I32 && list.rank == 1)
      return countKeys({static_cast<const int32_t *>(list.buffer.data),
                        static_cast<size_t>(list.buffer.shape[0])},
                       site.window);
  }
  int64_t seen = site.window ? std::min(limit, site.window) : limit;
  return {static_cast<double>(limit),
          static_cast<double>(rows) * static_cast<double>(seen)};
}

} // namespace

void Profiler::beginCall() {
  runs.clear();
  callStart = now();
}

void Profiler::mark(int64_t site, int64_t rows, int64_t keys) {
  if (site >= std::ssize(sites) || (site < 0 && runs.empty()))
    fail(LLM_BAD_BUNDLE, "the bundle's code marks the site ", site,
         ", which its manifest lacks");
  if (site >= 0)
    runs.push_back({&sites[site], rows, keys, now(), 0});
  else
    runs.back().end = now();
}

void Profiler::endCall(const Function &function,
                       std::span<const LlmTensor> inputs) {
  LlmProfileEvent call{};
  call.name = function.name.c_str();
  call.start = callStart;
  call.seconds = now() - callStart;
  receiver(user, &call);

  for (const Run &run : runs) {
    const Site &site = *run.site;
    auto rows = static_cast<double>(run.rows);
    Keys keys = countKeys(site, run.rows, run.keys, inputs);
    LlmProfileEvent event{
        .name = site.kernel.c_str(),
        .ops = site.ops.c_str(),
        .location = site.location.c_str(),
        .start = run.start,
        .seconds = run.end - run.start,
        .rows = run.rows,
        .bytes = site.bytes + rows * site.rowBytes + keys.read * site.keyBytes,
        .macs = rows * site.rowMacs + keys.seen * site.keyMacs};
    receiver(user, &event);
  }
}

} // namespace llm::runtime
