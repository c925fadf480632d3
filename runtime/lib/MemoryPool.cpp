//===- MemoryPool.cpp - Scratch memory of generated code ------------------===//

#include "MemoryPool.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>

namespace llm::runtime {

/// Only the touched part takes memory, so one arena usually serves a model.
constexpr int64_t minArenaBytes = int64_t{256} << 20;

void *MemoryPool::Arena::allocate(int64_t bytes) {
  char *begin = memory.data();
  auto next = live.begin();
  for (; next != live.end() && next->begin - begin < bytes; ++next)
    begin = next->end;
  if (memory.data() + memory.size() - begin < bytes)
    return nullptr;
  live.insert(next, {begin, begin + bytes});
  return begin;
}

void *MemoryPool::allocate(int64_t bytes) {
  if (bytes < 0 || bytes > maxMappingBytes)
    fail(LLM_OUT_OF_MEMORY, "out of memory: cannot get ", bytes,
         " bytes for a tensor");
  // An empty block takes room too, so that its address identifies it.
  bytes = alignTo(std::max<int64_t>(bytes, 1), alignment);

  // Growing geometrically bounds the pool when requests keep getting larger.
  int64_t total = 0;
  for (Arena &arena : arenas) {
    if (void *memory = arena.allocate(bytes))
      return memory;
    total += arena.memory.size();
  }
  int64_t arenaBytes = std::max({bytes, total, minArenaBytes});
  arenas.push_back({Mapping::allocate(arenaBytes, "a tensor"), {}});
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
    arena.live.clear();
}

} // namespace llm::runtime
