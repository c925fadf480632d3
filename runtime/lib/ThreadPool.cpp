//===- ThreadPool.cpp - Fork-join for microsecond loops -------------------===//

#include "ThreadPool.h"

#include "Error.h"
#include "Host.h"

#include <algorithm>
#include <cstring>
#include <thread>

using namespace std::chrono_literals;

namespace llm::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Tasks need 512 KiB, which is all that macOS gives a thread by default.
constexpr size_t stackBytes = size_t{1} << 20;
/// Longer than the gaps within a step, so those cost no system call.
constexpr auto spinTimeWithOwnCore = 100us;
/// Longer than the sampling between two steps, so that costs no wake-up.
constexpr auto yieldTime = 2ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins and then yields until `isDone`, or returns false after `limit`.
template <typename Predicate>
bool poll(Predicate isDone, Clock::duration spinTime, Clock::duration limit) {
  // Most waits end in the first round, which reads no clock.
  auto spin = [&] {
    for (int round = 0; round < 32; ++round, relax())
      if (isDone())
        return true;
    return false;
  };
  if (spin())
    return true;
  Clock::time_point start = Clock::now();
  while (Clock::now() - start < spinTime)
    if (spin())
      return true;
  while (Clock::now() - start < limit) {
    std::this_thread::yield();
    if (isDone())
      return true;
  }
  return false;
}

int checkThreads(int threads) {
  if (threads < 1 || threads > ThreadPool::maxThreads)
    fail(LLM_INVALID_ARGUMENT, "the number of threads must be from 1 to ",
         ThreadPool::maxThreads, ", not ", threads);
  return threads;
}

} // namespace

bool ThreadPool::Share::hasWork() const {
  Range range = unclaimed.load(std::memory_order_relaxed);
  return range.begin != range.end;
}

uint64_t ThreadPool::Share::drain(bool isOwner) {
  uint64_t count = 0;
  Range range = unclaimed.load(std::memory_order_relaxed);
  while (range.begin != range.end) {
    // Taking half needs few claims, and the last ones are single tasks.
    uint32_t size = (range.end - range.begin + 1) / 2;
    uint32_t cut = isOwner ? range.begin + size : range.end - size;
    Range front{range.begin, cut}, back{cut, range.end};
    if (!unclaimed.compare_exchange_weak(range, isOwner ? back : front,
                                         std::memory_order_acquire,
                                         std::memory_order_relaxed))
      continue;
    Range claim = isOwner ? front : back;
    loop.task(loop.closure, loop.first + claim.begin, loop.first + claim.end);
    count += size;
    range = unclaimed.load(std::memory_order_relaxed);
  }
  return count;
}

ThreadPool::ThreadPool(int threads)
    : shares(checkThreads(threads)), isCrowded(threads > countUsableCores()),
      // Where threads share a core, spinning only holds up the one with work.
      spinTime(isCrowded ? 0us : spinTimeWithOwnCore) {
  workers.reserve(threads - 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  auto enter = [](void *argument) -> void * {
    auto *worker = static_cast<Worker *>(argument);
    worker->pool->work(worker->index);
    return nullptr;
  };
  int error = 0;
  for (int index = 1; index < threads && !error; ++index) {
    Worker &worker = workers.emplace_back(Worker{this, index, {}});
    error = pthread_create(&worker.thread, &attributes, enter, &worker);
  }
  pthread_attr_destroy(&attributes);
  if (error) {
    workers.pop_back();
    stop();
    fail(LLM_OUT_OF_MEMORY, "cannot start ", threads,
         " threads: ", std::strerror(error));
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::scoped_lock lock(mutex);
    isStopping = true;
  }
  wakeUp.notify_all();
  for (Worker &worker : workers)
    pthread_join(worker.thread, nullptr);
}

void ThreadPool::parallelFor(LlmTask task, void *closure, int64_t count) {
  if (count <= 0)
    return;
  if (count == 1 || workers.empty()) {
    task(closure, 0, count);
    return;
  }
  for (int64_t first = 0; first < count; first += INT32_MAX)
    run({task, closure, first}, std::min<int64_t>(count - first, INT32_MAX));
}

void ThreadPool::run(const Loop &loop, uint64_t count) {
  // With few tasks the same first threads get them, and the others can sleep.
  uint64_t used = std::min<uint64_t>(shares.size(), count);
  for (uint64_t index = used; index-- > 0;) {
    shares[index].loop = loop;
    shares[index].unclaimed.store(
        {static_cast<uint32_t>(count * index / used),
         static_cast<uint32_t>(count * (index + 1) / used)},
        std::memory_order_release);
  }

  // Pairs with the fence in waitForWork: a worker that is about to sleep either
  // sees its share or is seen here.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (hasSleepers.load(std::memory_order_relaxed)) {
    {
      std::scoped_lock lock(mutex);
      hasSleepers = false;
    }
    wakeUp.notify_all();
  }

  delegated += count;
  for (uint64_t index = 0; index < used; ++index)
    delegated -= shares[index].drain(index == 0);
  poll([&] { return finished.load(std::memory_order_acquire) == delegated; },
       spinTime, Clock::duration::max());
}

void ThreadPool::work(int index) {
  Share &own = shares[index];
  while (waitForWork(own)) {
    for (int step = 0; step < size(); ++step) {
      Share &share = shares[(index + step) % size()];
      // If the next loop has begun meanwhile, start it from the own share.
      if (step > 0 && !share.hasWork())
        continue;
      if (step > 0 && own.hasWork())
        break;
      if (uint64_t count = share.drain(step == 0))
        finished.fetch_add(count, std::memory_order_release);
    }
  }
}

bool ThreadPool::waitForWork(const Share &share) {
  auto isNeeded = [&] {
    // The owner of another share may be waiting for a core that this one has.
    return share.hasWork() || isStopping.load(std::memory_order_relaxed) ||
           (isCrowded && std::ranges::any_of(shares, &Share::hasWork));
  };
  if (!poll(isNeeded, spinTime, yieldTime)) {
    std::unique_lock lock(mutex);
    hasSleepers = true;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!isNeeded())
      wakeUp.wait(lock);
  }
  return !isStopping.load(std::memory_order_relaxed);
}

} // namespace llm::runtime
