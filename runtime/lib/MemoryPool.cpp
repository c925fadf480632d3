//===- MemoryPool.cpp - Scratch memory of generated code ------------------===//

#include "MemoryPool.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <atomic>

namespace llm::runtime {

/// Only the touched part takes memory, so one arena usually serves a model.
constexpr int64_t minHostArenaBytes = int64_t{256} << 20;

static std::shared_ptr<char> allocateOnHost(int64_t bytes) {
  auto memory = std::make_shared<Mapping>(Mapping::allocate(bytes, "a tensor"));
  return {memory, memory->data()};
}

MemoryPool::MemoryPool()
    : MemoryPool(allocateOnHost, alignment, minHostArenaBytes,
                 maxMappingBytes) {}

int64_t MemoryPool::getTotalBytes() const {
  int64_t total = 0;
  for (const Arena &arena : arenas)
    total += arena.size;
  return total;
}

void *MemoryPool::Arena::allocate(int64_t bytes) {
  char *begin = memory.get();
  auto next = live.begin();
  for (; next != live.end() && next->begin - begin < bytes; ++next)
    begin = next->end;
  if (memory.get() + size - begin < bytes)
    return nullptr;
  live.insert(next, {begin, begin + bytes, {}});
  return begin;
}

void *MemoryPool::allocate(int64_t bytes) {
  if (bytes < 0 || bytes > maxMappingBytes)
    fail(LLM_OUT_OF_MEMORY, "out of memory: cannot get ", bytes,
         " bytes for a tensor");
  // An empty block takes room too, so that its address identifies it.
  bytes = alignTo(std::max<int64_t>(bytes, 1), blockAlignment);

  for (Arena &arena : arenas)
    if (void *memory = arena.allocate(bytes))
      return memory;

  // Growing geometrically bounds the pool when requests keep getting larger.
  int64_t size = std::max(
      bytes, std::min(std::max(getTotalBytes(), minArenaBytes), maxArenaBytes));
  try {
    arenas.push_back({source(size), size, {}});
  } catch (const Error &error) {
    if (error.status != LLM_OUT_OF_MEMORY || size == bytes)
      throw;
    arenas.push_back({source(bytes), bytes, {}});
  }
  return arenas.back().allocate(bytes);
}

void MemoryPool::release(void *memory) noexcept {
  for (Arena &arena : arenas) {
    auto block = std::ranges::find(arena.live, memory, &Block::begin);
    if (block != arena.live.end()) {
      arena.live.erase(block);
      return;
    }
  }
}

void MemoryPool::releaseAll() noexcept {
  for (Arena &arena : arenas)
    std::erase_if(arena.live,
                  [](const Block &block) { return block.lease.expired(); });
  // Another thread's use of a block comes before its next one here.
  std::atomic_thread_fence(std::memory_order_acquire);
}

MemoryPool::Lease MemoryPool::lease(const void *memory) {
  for (Arena &arena : arenas) {
    auto block = std::ranges::find(arena.live, memory, &Block::begin);
    if (block == arena.live.end() || !block->lease.expired())
      continue;
    Lease lease = std::make_shared<Lease::element_type>(arena.memory);
    block->lease = lease;
    return lease;
  }
  return nullptr;
}

void MemoryPool::merge() noexcept {
  if (arenas.size() > 1 && getTotalBytes() <= maxArenaBytes) {
    minArenaBytes = getTotalBytes();
    arenas.clear();
  }
  releaseAll();
}

} // namespace llm::runtime
