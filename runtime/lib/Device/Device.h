//===- Device.h - A bundle's programs and memory on a GPU -------*- C++ -*-===//

#ifndef LLM_RUNTIME_DEVICE_DEVICE_H
#define LLM_RUNTIME_DEVICE_DEVICE_H

#include "Device/Driver.h"
#include "llm/runtime.h"

#include <atomic>
#include <bit>
#include <mutex>

namespace llm::runtime {

/// Gives the driver's buffers the addresses that generated code computes with.
/// Any thread may use it.
class Device {
public:
  /// Every binding may start at a multiple of this.
  static constexpr int64_t alignment = 256;

  struct Program {
    /// The alternative that this device runs.
    const Kernel *kernel;
    std::string code;
    std::unique_ptr<DeviceProgram> compiled;
  };

  Device(const DeviceCode &code, LlmBundleOptions options,
         const std::string &bundle);

  static bool isAddress(const void *address) {
    return getSlot(address) >> indexBits == 0;
  }

  const Adapter &getAdapter() const { return *adapter; }
  const DeviceCode &getCode() const { return code; }
  int64_t getAllocationCount() const;
  int64_t getUsedBytes() const;
  int64_t getFreeBytes() const { return memoryLimit - getUsedBytes(); }

  std::unique_ptr<DeviceQueue> createQueue() { return driver->createQueue(); }
  /// Compiles the program at its first use, as a run needs only some of them.
  const Program &getProgram(int64_t index);

  /// Fails unless so many bytes are free.
  void checkRoom(int64_t bytes, std::string_view purpose) const;
  /// Free the result only while no queued work uses it.
  std::shared_ptr<char> allocate(int64_t bytes, std::string_view purpose);
  /// Fails unless the bytes lie in one allocation.
  DeviceSpan resolve(const void *address, int64_t bytes) const {
    size_t slot = getSlot(address);
    int64_t offset =
        std::bit_cast<int64_t>(address) & ((int64_t{1} << offsetBits) - 1);
    if (slot >= slotCount || bytes <= 0 ||
        bytes > allocations[slot].bytes - offset)
      refuseRange(address, bytes);
    return {allocations[slot].buffer.get(), offset, bytes};
  }

private:
  /// An address is this tag, an allocation's index and an offset. The top bit
  /// alone would not do, as Android tags the host's pointers in their top byte.
  static constexpr uint64_t addressTag = uint64_t{0x8080} << 48;
  static constexpr int offsetBits = 38, indexBits = 17;

  struct Allocation {
    std::unique_ptr<DeviceBuffer> buffer;
    int64_t bytes = 0;
  };

  static size_t getSlot(const void *address) {
    return (std::bit_cast<uint64_t>(address) ^ addressTag) >> offsetBits;
  }
  [[noreturn]] static void refuseRange(const void *address, int64_t bytes);
  [[noreturn]] void refuse(int64_t bytes, std::string_view purpose,
                           std::string_view reason) const;

  const DeviceCode &code;
  std::unique_ptr<Adapter> adapter;
  std::unique_ptr<Driver> driver;
  int64_t memoryLimit;

  mutable std::recursive_mutex mutex;
  std::vector<Program> programs;
  /// An address holds an index into these. They never move, and one changes
  /// only while no address of it is in use, so `resolve` takes no lock.
  std::vector<Allocation> allocations;
  std::atomic<size_t> slotCount = 0;
  int64_t usedBytes = 0, allocationCount = 0;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_DEVICE_DEVICE_H
