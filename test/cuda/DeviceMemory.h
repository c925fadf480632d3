// The GPU's global memory. Its addresses are not the host's, and none is used
// twice, so every stray pointer is caught.

#ifndef LLM_TEST_CUDA_DEVICEMEMORY_H
#define LLM_TEST_CUDA_DEVICEMEMORY_H

#include "Error.h"

#include <vector>

namespace fakecuda {

/// Fills what nothing has written. Every float format reads it as NaN.
constexpr uint8_t poisonByte = 0xff;

/// The unit in which writes are tracked and reads may overrun.
constexpr unsigned granule = 16;

struct Allocation {
  uint8_t *data = nullptr;
  uint64_t size = 0;
  /// For each granule, the last chain of dependent launches that wrote it.
  uint32_t *writers = nullptr;
};

class DeviceMemory {
public:
  /// An address is an allocation's number above this many bits of offset.
  /// Number 0 is left to the windows on shared and local memory.
  static constexpr unsigned offsetBits = 38;

  uint64_t allocate(uint64_t size, bool poison);
  /// Frees the allocation that starts at `address`, and gives its size.
  uint64_t release(uint64_t address);

  static uint64_t getOffset(uint64_t address) {
    return address & ((uint64_t(1) << offsetBits) - 1);
  }

  /// The allocation that holds the range. With `padded` it counts as extending
  /// to a whole granule.
  const Allocation &find(uint64_t address, uint64_t bytes,
                         bool padded = false) const {
    uint64_t number = address >> offsetBits;
    if (number < allocations.size()) {
      const Allocation &allocation = allocations[number];
      uint64_t size = padded ? pad(allocation.size) : allocation.size;
      if (bytes <= size && getOffset(address) <= size - bytes && size)
        return allocation;
    }
    failOutside(address, bytes);
  }

  uint8_t *getBytes(uint64_t address, uint64_t bytes) const {
    return find(address, bytes).data + getOffset(address);
  }

private:
  static uint64_t pad(uint64_t size) {
    return (size + granule - 1) / granule * granule;
  }
  static uint64_t getMappedBytes(uint64_t size);
  [[noreturn]] void failOutside(uint64_t address, uint64_t bytes) const;

  std::vector<Allocation> allocations{1};
};

} // namespace fakecuda

#endif // LLM_TEST_CUDA_DEVICEMEMORY_H
