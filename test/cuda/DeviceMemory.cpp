#include "DeviceMemory.h"

#include <cinttypes>
#include <cstring>
#include <sys/mman.h>
#include <utility>

using namespace fakecuda;

uint64_t DeviceMemory::getMappedBytes(uint64_t size) {
  return pad(size) + pad(size) / granule * sizeof(uint32_t);
}

uint64_t DeviceMemory::allocate(uint64_t size, bool poison) {
  void *mapping = mmap(nullptr, getMappedBytes(size), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    fail(Result::OutOfMemory, "the host cannot map %" PRIu64 " bytes", size);
  auto *data = static_cast<uint8_t *>(mapping);
  if (poison)
    std::memset(data, poisonByte, pad(size));
  allocations.push_back(
      {data, size, reinterpret_cast<uint32_t *>(data + pad(size))});
  return uint64_t(allocations.size() - 1) << offsetBits;
}

uint64_t DeviceMemory::release(uint64_t address) {
  uint64_t number = address >> offsetBits;
  if (getOffset(address) || number >= allocations.size() ||
      !allocations[number].data)
    fail(Result::InvalidValue, "no allocation starts at %#" PRIx64, address);
  Allocation allocation = std::exchange(allocations[number], {});
  munmap(allocation.data, getMappedBytes(allocation.size));
  return allocation.size;
}

void DeviceMemory::failOutside(uint64_t address, uint64_t bytes) const {
  uint64_t number = address >> offsetBits;
  if (number >= allocations.size() || !allocations[number].data)
    fail(Result::IllegalAddress, "%#" PRIx64 " is in no live allocation",
         address);
  fail(Result::IllegalAddress,
       "%" PRIu64 " bytes at offset %" PRIu64
       " are out of bounds of an allocation of %" PRIu64 " bytes",
       bytes, getOffset(address), allocations[number].size);
}
