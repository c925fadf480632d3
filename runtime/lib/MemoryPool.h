//===- MemoryPool.h - Scratch memory of generated code ----------*- C++ -*-===//

#ifndef LLM_RUNTIME_MEMORYPOOL_H
#define LLM_RUNTIME_MEMORYPOOL_H

#include "Mapping.h"

#include <functional>
#include <vector>

namespace llm::runtime {

/// Gives each request the lowest free addresses that fit. Few blocks are live
/// at once, so the search is short. Blocks of every size reuse the same warm
/// memory, and a call that repeats an earlier one gets the same addresses.
class MemoryPool {
public:
  static constexpr int64_t alignment = 64;

  using Source = std::function<std::shared_ptr<char>(int64_t bytes)>;
  /// Shares the ownership of a block's arena.
  using Lease = std::shared_ptr<std::shared_ptr<char>>;

  /// A pool of the host's memory.
  MemoryPool();
  /// An arena has more than `maxArenaBytes` only for a block that does.
  MemoryPool(Source source, int64_t blockAlignment, int64_t minArenaBytes,
             int64_t maxArenaBytes)
      : source(std::move(source)), blockAlignment(blockAlignment),
        minArenaBytes(minArenaBytes), maxArenaBytes(maxArenaBytes) {}

  void *allocate(int64_t bytes);
  void release(void *memory) noexcept;
  /// Spares the blocks that have a lease.
  void releaseAll() noexcept;
  /// Null unless `memory` starts a block that has no lease.
  Lease lease(const void *memory);
  /// Releases all, and trades several arenas for one if that may be so large.
  void merge() noexcept;

private:
  struct Block {
    char *begin, *end;
    Lease::weak_type lease;
  };

  struct Arena {
    /// Returns null if no gap is large enough.
    void *allocate(int64_t bytes);

    std::shared_ptr<char> memory;
    int64_t size;
    /// In order of address.
    std::vector<Block> live;
  };

  int64_t getTotalBytes() const;

  Source source;
  int64_t blockAlignment, minArenaBytes, maxArenaBytes;
  std::vector<Arena> arenas;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_MEMORYPOOL_H
