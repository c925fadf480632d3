//===- PagedCache.cpp - The pages of a model's KV caches ------------------===//

#include "PagedCache.h"

#include "Error.h"
#include "Tensor.h"

#include <cstring>

namespace llm::runtime {

PagedCache::PagedCache(std::span<const LlmTensor> types, int64_t pageCount)
    : pageCount(pageCount) {
  for (LlmTensor tensor : types) {
    tensor.buffer.shape[0] = pageCount;
    std::string purpose = "a cache of " + describe(tensor);
    int64_t bytes = dtypes[tensor.dtype].bytes;
    for (int axis = 0; axis < tensor.rank; ++axis)
      if (__builtin_mul_overflow(bytes, tensor.buffer.shape[axis], &bytes))
        fail(LLM_OUT_OF_MEMORY, "out of memory: no room for ", purpose);
    layers.push_back({Mapping::reserve(bytes, purpose), bytes / pageCount});
    tensor.buffer.data = layers.back().memory.data();
    tensors.push_back(tensor);
  }
}

int32_t PagedCache::acquire() {
  if (freed.empty()) {
    owners.push_back(1);
    return static_cast<int32_t>(owners.size() - 1);
  }
  int32_t page = freed.top();
  freed.pop();
  owners[page] = 1;
  return page;
}

void PagedCache::release(int32_t page) {
  if (--owners[page] == 0)
    freed.push(page);
}

int32_t PagedCache::makePrivate(int32_t page) {
  if (owners[page] == 1)
    return page;
  int32_t copy = acquire();
  for (const auto &[memory, pageBytes] : layers)
    std::memcpy(memory.data() + copy * pageBytes,
                memory.data() + page * pageBytes, pageBytes);
  release(page);
  return copy;
}

void PagedCache::collapseUsedMemory() {
  for (const auto &[memory, pageBytes] : layers)
    memory.collapse(collapsedPages * pageBytes, std::ssize(owners) * pageBytes);
  collapsedPages = std::ssize(owners);
}

} // namespace llm::runtime
