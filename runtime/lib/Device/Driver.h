//===- Driver.h - What each GPU interface implements ------------*- C++ -*-===//
//
// Addresses, temporaries, checks and the choice of a device are shared, in
// Device and DeviceContext. A driver is only given valid, non-empty work.
//
//===----------------------------------------------------------------------===//

#ifndef LLM_RUNTIME_DEVICE_DRIVER_H
#define LLM_RUNTIME_DEVICE_DRIVER_H

#include "Device/DeviceCode.h"

#include <functional>
#include <memory>
#include <span>

namespace llm::runtime {

/// The base of objects that own something of a driver's.
struct Resource {
  Resource() = default;
  Resource(const Resource &) = delete;
  Resource &operator=(const Resource &) = delete;
  virtual ~Resource() = default;
};

struct DeviceBuffer : Resource {};
struct DeviceProgram : Resource {};

struct DeviceSpan {
  int64_t end() const { return offset + bytes; }
  bool operator==(const DeviceSpan &) const = default;

  const DeviceBuffer *buffer = nullptr;
  int64_t offset = 0, bytes = 0;
};

/// Work that takes effect in order. For one thread at a time.
struct DeviceQueue : Resource {
  /// The host's memory is free again when these two return.
  virtual void upload(DeviceSpan to, const char *from) = 0;
  virtual void download(char *to, DeviceSpan from) = 0;
  virtual void copy(DeviceSpan to, DeviceSpan from) = 0;
  /// Here and in `launch`, offsets and sizes are multiples of 16.
  virtual void clear(DeviceSpan span) = 0;
  /// Buffers that share a binding lie in one DeviceBuffer, within its limit.
  virtual void launch(const DeviceProgram &program, int64_t groups,
                      std::span<const DeviceSpan> buffers,
                      std::span<const int32_t> scalars) = 0;
  /// Waits for all work. Even if it fails, no work is left.
  virtual void finish() = 0;
  /// The seconds that the work of `enqueue` takes in each of so many rounds. It
  /// neither uploads nor downloads. The default is the host's view of them.
  virtual std::vector<double> time(const std::function<void()> &enqueue,
                                   int rounds);

  /// How often the host has handed work over and waited for it.
  int64_t submissions = 0;
  /// How often a recording of earlier work has run in place of new commands.
  int64_t replays = 0;
};

/// An open device. Any thread may use it, and it outlives what it creates.
struct Driver : Resource {
  virtual std::unique_ptr<DeviceBuffer> allocate(int64_t bytes) = 0;
  virtual std::unique_ptr<DeviceProgram> compile(const Kernel &kernel,
                                                 const std::string &code) = 0;
  virtual std::unique_ptr<DeviceQueue> createQueue() = 0;
};

/// A device that has been found. It outlives its driver.
struct Adapter : Resource {
  /// The most wanted first.
  enum class Type { Discrete, Integrated, Other, Cpu };

  /// Enables `features`, all of which are on offer.
  virtual std::unique_ptr<Driver> open(const Abilities &wanted) const = 0;

  std::string name, driverName;
  Type type = Type::Other;
  Abilities offers;
  /// The sizes of square cooperative matrices that multiply f16 into f32.
  std::vector<int64_t> matrices;
  int64_t subgroupSize = 0, memoryBytes = 0, maxAllocationBytes = 0;
  /// A binding starts at a multiple of this, which divides 256.
  int64_t bindingAlignment = 16;
};

using Adapters = std::vector<std::unique_ptr<Adapter>>;

/// Each fails if the system has no driver of its kind.
Adapters findCudaAdapters();
Adapters findVulkanAdapters();
Adapters findOpenCLAdapters();

} // namespace llm::runtime

#endif // LLM_RUNTIME_DEVICE_DRIVER_H
