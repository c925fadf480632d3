//===- ThreadPool.h - Fork-join for microsecond loops -----------*- C++ -*-===//

#ifndef LLM_RUNTIME_THREADPOOL_H
#define LLM_RUNTIME_THREADPOOL_H

#include "llm/abi.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <vector>

namespace llm::runtime {

/// Each thread works through its own contiguous share of a loop from the front
/// and then takes from the back of the others'. The caller waits for claimed
/// tasks and never for threads, so a worker that is asleep or has no core only
/// leaves its share to the rest.
class ThreadPool {
public:
  static constexpr int maxThreads = 1024;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares.size()); }

  /// For one caller at a time, and never from a task.
  void parallelFor(LlmTask task, void *closure, int64_t count);

private:
  /// Two lines of x86, whose prefetcher fetches pairs, and one of Apple's Arm.
  static constexpr size_t cacheLine = 128;

  struct alignas(8) Range {
    uint32_t begin, end;
  };

  struct Loop {
    LlmTask task;
    void *closure;
    /// The task that index 0 of a Range stands for.
    int64_t first;
  };

  /// All that a thread needs to start is in this one line. `loop` is read only
  /// after a claim, which keeps the loop from ending and `loop` from changing.
  struct alignas(cacheLine) Share {
    bool hasWork() const;
    /// Claims and runs tasks until none is left, and returns how many.
    uint64_t drain(bool isOwner);

    std::atomic<Range> unclaimed{Range{0, 0}};
    Loop loop{};
  };

  struct Worker {
    ThreadPool *pool;
    int index;
    pthread_t thread;
  };

  void run(const Loop &loop, uint64_t count);
  void work(int index);
  /// Returns false once the pool stops.
  bool waitForWork(const Share &share);
  void stop();

  std::vector<Share> shares;
  std::vector<Worker> workers;
  /// Whether there are more threads than cores.
  bool isCrowded;
  std::chrono::microseconds spinTime;
  std::mutex mutex;
  std::condition_variable wakeUp;
  std::atomic<bool> hasSleepers = false, isStopping = false;

  /// The tasks that workers have finished, and those that the caller has left
  /// to them, since the pool began.
  alignas(cacheLine) std::atomic<uint64_t> finished = 0;
  alignas(cacheLine) uint64_t delegated = 0;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_THREADPOOL_H
