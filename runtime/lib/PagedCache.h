//===- PagedCache.h - The pages of a model's KV caches ----------*- C++ -*-===//

#ifndef LLM_RUNTIME_PAGEDCACHE_H
#define LLM_RUNTIME_PAGEDCACHE_H

#include "Device/DeviceContext.h"
#include "Mapping.h"
#include "llm/runtime.h"

#include <functional>
#include <queue>
#include <span>
#include <vector>

namespace llm::runtime {

/// Reference-counted pages, each a slice of every layer's cache. A page takes
/// memory from its first use, and the lowest free page is used first.
class PagedCache {
public:
  /// The first axis of each of `types` counts pages. `device` may be null.
  PagedCache(std::span<const LlmTensor> types, int64_t pageCount,
             DeviceContext *device);

  int64_t getPageCount() const { return pageCount; }
  int64_t getFreePageCount() const {
    return pageCount - std::ssize(owners) + std::ssize(freed);
  }
  int32_t getOwnerCount(int32_t page) const { return owners[page]; }
  /// The model's cache inputs. On a device `reserve` changes them.
  std::span<const LlmTensor> getTensors() const { return tensors; }

  /// Makes memory for `count` of the free pages. A failure changes no page.
  void reserve(int64_t count);
  /// Needs a reserved page, as `makePrivate` does for a shared one.
  int32_t acquire();
  void share(int32_t page) { ++owners[page]; }
  void release(int32_t page);
  /// Returns `page` if it has one owner, and otherwise trades it for a copy.
  int32_t makePrivate(int32_t page);
  void copyPage(int32_t to, int32_t from);

  /// Moves memory that has been used in full to huge pages. Starting with them
  /// would waste up to one in every layer.
  void collapseUsedMemory();

private:
  struct Layer {
    Mapping memory;
    int64_t pageBytes;
    std::shared_ptr<char> deviceMemory;
  };

  /// Moves each layer that has fewer pages to device memory for so many.
  void grow(int64_t pages);

  DeviceContext *device;
  int64_t pageCount, collapsedPages = 0;
  std::vector<Layer> layers;
  std::vector<LlmTensor> tensors;
  /// One count for each page that has ever been used.
  std::vector<int32_t> owners;
  std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> freed;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_PAGEDCACHE_H
