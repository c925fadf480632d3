//===- PagedCache.cpp - The pages of a model's KV caches ------------------===//

#include "PagedCache.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <cstring>

namespace llm::runtime {

constexpr int64_t minDevicePages = 8;

PagedCache::PagedCache(std::span<const LlmTensor> types, int64_t pageCount,
                       DeviceContext *device)
    : device(device), pageCount(pageCount) {
  for (LlmTensor tensor : types) {
    tensor.buffer.shape[0] = pageCount;
    std::string purpose = "a cache of " + describe(tensor);
    int64_t bytes = dtypes[tensor.dtype].bytes;
    for (int axis = 0; axis < tensor.rank; ++axis)
      if (__builtin_mul_overflow(bytes, tensor.buffer.shape[axis], &bytes))
        fail(LLM_OUT_OF_MEMORY, "out of memory: no room for ", purpose);
    layers.push_back({device ? Mapping() : Mapping::reserve(bytes, purpose),
                      bytes / pageCount, nullptr});
    tensor.buffer.data = layers.back().memory.data();
    tensor.buffer.shape[0] = device ? 0 : pageCount;
    tensors.push_back(tensor);
  }
}

void PagedCache::grow(int64_t pages) {
  // Layers that grew in vain would keep the memory from smaller requests.
  int64_t missing = 0;
  for (size_t index = 0; index < layers.size(); ++index)
    missing += std::max<int64_t>(pages - tensors[index].buffer.shape[0], 0) *
               layers[index].pageBytes;
  device->getDevice().checkRoom(missing, "the cache");

  for (size_t index = 0; index < layers.size(); ++index) {
    Layer &layer = layers[index];
    LlmBuffer &buffer = tensors[index].buffer;
    if (buffer.shape[0] >= pages)
      continue;
    std::shared_ptr<char> memory =
        device->getDevice().allocate(pages * layer.pageBytes, "the cache");
    device->clear(memory.get(), pages * layer.pageBytes);
    device->copy(memory.get(), buffer.data, buffer.shape[0] * layer.pageBytes);
    // One layer at a time, so that only one is held twice.
    device->finish();
    layer.deviceMemory = std::move(memory);
    buffer.data = layer.deviceMemory.get();
    buffer.shape[0] = pages;
  }
}

void PagedCache::reserve(int64_t count) {
  if (!device)
    return;
  int64_t needed =
      std::ssize(owners) + std::max<int64_t>(count - std::ssize(freed), 0);
  int64_t held = pageCount, layerPageBytes = 1, allPageBytes = 1;
  for (size_t index = 0; index < layers.size(); ++index) {
    held = std::min(held, tensors[index].buffer.shape[0]);
    layerPageBytes = std::max(layerPageBytes, layers[index].pageBytes);
    allPageBytes += layers[index].pageBytes;
  }
  if (needed <= held)
    return;

  // Pages to spare make growth rare. They take at most half of the free memory,
  // and are never the reason that a layer is too large for one buffer.
  Device &owner = device->getDevice();
  int64_t ample =
      std::min({std::max(2 * held, minDevicePages), pageCount,
                held + owner.getFreeBytes() / 2 / allPageBytes,
                owner.getCode().needs.bufferBytes / layerPageBytes});
  try {
    grow(std::max(needed, ample));
  } catch (const Error &error) {
    if (error.status != LLM_OUT_OF_MEMORY || ample <= needed)
      throw;
    grow(needed);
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

void PagedCache::copyPage(int32_t to, int32_t from) {
  for (size_t index = 0; index < layers.size(); ++index) {
    char *data = static_cast<char *>(tensors[index].buffer.data);
    int64_t bytes = layers[index].pageBytes;
    if (device)
      device->copy(data + to * bytes, data + from * bytes, bytes);
    else
      std::memcpy(data + to * bytes, data + from * bytes, bytes);
  }
  if (device)
    device->finish();
}

int32_t PagedCache::makePrivate(int32_t page) {
  if (owners[page] == 1)
    return page;
  int32_t copy = acquire();
  try {
    copyPage(copy, page);
  } catch (...) {
    release(copy);
    throw;
  }
  release(page);
  return copy;
}

void PagedCache::collapseUsedMemory() {
  if (device)
    return;
  for (const Layer &layer : layers)
    layer.memory.collapse(collapsedPages * layer.pageBytes,
                          std::ssize(owners) * layer.pageBytes);
  collapsedPages = std::ssize(owners);
}

} // namespace llm::runtime
