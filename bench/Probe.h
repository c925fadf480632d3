//===- Probe.h - What the probes of a machine's ceilings share --*- C++ -*-===//

#ifndef LLM_BENCH_PROBE_H
#define LLM_BENCH_PROBE_H

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <mutex>
#include <thread>
#include <vector>

/// The argument as a number from `least` to `most`. Exits if it is not one.
inline size_t parseCount(const char *text, const char *name, size_t least,
                         size_t most) {
  char *end = nullptr;
  size_t count = std::strtoull(text, &end, 10);
  if (*end || count < least || count > most) {
    std::fprintf(stderr, "error: %s must be from %zu to %zu, not '%s'\n", name,
                 least, most, text);
    std::exit(1);
  }
  return count;
}

inline size_t parseThreads(const char *text) {
  return parseCount(text, "THREADS", 1, 1024);
}

/// The work a second of all threads together.
struct Rates {
  double mean = 0;
  /// If each thread always matched its fastest call.
  double peak = 0;
};

/// Has each thread call `work(thread)`, which returns how much it did, over and
/// over for about `seconds`.
template <typename Work>
Rates measureRates(size_t threadCount, double seconds, Work work) {
  using Clock = std::chrono::steady_clock;
  Rates rates;
  std::mutex mutex;
  std::latch warm(static_cast<std::ptrdiff_t>(threadCount));
  auto run = [&](size_t thread) {
    work(thread);
    warm.arrive_and_wait();
    double done = 0, elapsed = 0, peak = 0;
    while (elapsed < seconds) {
      Clock::time_point start = Clock::now();
      double amount = work(thread);
      double time = std::chrono::duration<double>(Clock::now() - start).count();
      done += amount;
      elapsed += time;
      peak = std::max(peak, amount / time);
    }
    std::lock_guard lock(mutex);
    rates.mean += done / elapsed;
    rates.peak += peak;
  };
  std::vector<std::thread> threads(threadCount);
  for (size_t i = 0; i < threadCount; ++i)
    threads[i] = std::thread(run, i);
  for (std::thread &thread : threads)
    thread.join();
  return rates;
}

#endif // LLM_BENCH_PROBE_H
