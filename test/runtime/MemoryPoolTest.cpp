//===- MemoryPoolTest.cpp - Scratch memory --------------------------------===//

#include "MemoryPool.h"

#include <gtest/gtest.h>
#include <random>

using llm::runtime::MemoryPool;

namespace {

TEST(MemoryPoolTest, BlocksAreAlignedAndDisjointInBoundedMemory) {
  struct Block {
    uintptr_t begin = 0, end = 0;
  };
  constexpr int64_t largest = 1 << 20;
  MemoryPool pool;
  std::mt19937 random(0);
  std::vector<Block> blocks(10);
  uintptr_t lowest = UINTPTR_MAX, highest = 0;
  for (int step = 0; step < 20000; ++step) {
    Block &block = blocks[random() % blocks.size()];
    pool.release(reinterpret_cast<void *>(block.begin));
    block = {};
    int64_t bytes = static_cast<int64_t>(random() % largest) >> (step % 22);
    auto begin = reinterpret_cast<uintptr_t>(pool.allocate(bytes));
    uintptr_t end = begin + std::max<int64_t>(bytes, 1);
    ASSERT_EQ(begin % 64, 0U);
    for (const Block &other : blocks)
      ASSERT_TRUE(end <= other.begin || other.end <= begin);
    block = {begin, end};
    lowest = std::min(lowest, begin);
    highest = std::max(highest, end);
  }
  EXPECT_LT(highest - lowest, blocks.size() * largest);
}

TEST(MemoryPoolTest, RepeatedCallGetsTheSameAddresses) {
  MemoryPool pool;
  auto call = [&] {
    std::vector<void *> addresses;
    for (int64_t bytes : {100, 200 << 20, 4096, 300 << 20, 64})
      addresses.push_back(pool.allocate(bytes));
    pool.release(addresses[2]);
    EXPECT_EQ(pool.allocate(1000), addresses[2]);
    pool.releaseAll();
    return addresses;
  };
  EXPECT_EQ(call(), call());
}

} // namespace
