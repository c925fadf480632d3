//===- MemoryPool.h - Scratch memory of generated code ----------*- C++ -*-===//

#ifndef LLM_RUNTIME_MEMORYPOOL_H
#define LLM_RUNTIME_MEMORYPOOL_H

#include "Mapping.h"

#include <vector>

namespace llm::runtime {

/// Gives each request the lowest free addresses that fit. Few blocks are live
/// at once, so the search is short. Blocks of every size reuse the same warm
/// memory, and a call that repeats an earlier one gets the same addresses.
class MemoryPool {
public:
  static constexpr int64_t alignment = 64;

  void *allocate(int64_t bytes);
  void release(void *memory) noexcept;
  void releaseAll() noexcept;

private:
  struct Block {
    char *begin, *end;
  };

  struct Arena {
    /// Returns null if no gap is large enough.
    void *allocate(int64_t bytes);

    Mapping memory;
    /// In order of address.
    std::vector<Block> live;
  };

  std::vector<Arena> arenas;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_MEMORYPOOL_H
