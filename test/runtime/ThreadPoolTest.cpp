//===- ThreadPoolTest.cpp - Fork-join -------------------------------------===//

#include "ThreadPool.h"

#include <array>
#include <ctime>
#include <gtest/gtest.h>
#include <random>
#include <thread>

using llm::runtime::ThreadPool;
using namespace std::chrono_literals;

namespace {

template <typename Task>
void run(ThreadPool &pool, int64_t count, Task task) {
  pool.parallelFor(
      [](void *closure, int64_t begin, int64_t end) {
        (*static_cast<Task *>(closure))(begin, end);
      },
      &task, count);
}

/// Runs one task on every thread at once, and returns whether they all met.
template <typename Task>
bool runOnAllThreads(ThreadPool &pool, Task task) {
  std::atomic<int> arrived = 0;
  auto deadline = std::chrono::steady_clock::now() + 30s;
  run(pool, pool.size(), [&](int64_t, int64_t) {
    ++arrived;
    while (arrived < pool.size() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    task();
  });
  return std::chrono::steady_clock::now() < deadline;
}

TEST(ThreadPoolTest, RunsEachTaskOnce) {
  std::mt19937 random(0);
  for (int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 10000; ++round) {
      // Plain integers let ThreadSanitizer check the ordering too.
      std::vector<int> runs(random() % (round % 2 ? 5 : 200));
      run(pool, std::ssize(runs), [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index)
          ++runs.at(index);
        if (round % 100 == 0)
          std::this_thread::sleep_for(1us);
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPoolTest, CountsPast32Bits) {
  ThreadPool pool(2);
  constexpr int64_t count = (int64_t{1} << 33) + 5;
  std::atomic<int64_t> total = 0, lasts = 0;
  run(pool, count, [&](int64_t begin, int64_t end) {
    total += end - begin;
    lasts += end == count;
  });
  EXPECT_EQ(total, count);
  EXPECT_EQ(lasts, 1);
}

TEST(ThreadPoolTest, SleepsWhenIdleAndWakesUp) {
  ThreadPool pool(4);
  EXPECT_TRUE(runOnAllThreads(pool, [] {}));
  std::this_thread::sleep_for(100ms);
  std::clock_t start = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
  EXPECT_TRUE(runOnAllThreads(pool, [] {}));
}

TEST(ThreadPoolTest, TasksHaveTheStackThatTheAbiPromises) {
  ThreadPool pool(2);
  EXPECT_TRUE(runOnAllThreads(pool, [] {
    std::array<volatile char, 512 << 10> frame;
    for (volatile char &byte : frame)
      byte = 1;
  }));
}

} // namespace
