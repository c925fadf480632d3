//===- DeviceContext.h - The device services of a context -------*- C++ -*-===//

#ifndef LLM_RUNTIME_DEVICE_DEVICECONTEXT_H
#define LLM_RUNTIME_DEVICE_DEVICECONTEXT_H

#include "Device/Device.h"
#include "MemoryPool.h"

namespace llm::runtime {

/// A queue and its temporaries. The operations are those of abi.h.
class DeviceContext {
public:
  explicit DeviceContext(Device &device);

  Device &getDevice() const { return device; }
  /// The JSON of `llmContextGetDeviceReport`.
  std::string report() const;
  /// The bytes a second that a large copy reads and writes.
  double measureBandwidth();
  /// Runs `call`, and then gives the median seconds of the work that it queued,
  /// without its uploads and downloads.
  double time(const std::function<void()> &call, int rounds);

  /// Frees the temporaries of the last call.
  void beginCall();
  void *allocate(int64_t bytes) { return temporaries.allocate(bytes); }
  void release(void *memory) noexcept;
  void copy(void *to, const void *from, int64_t bytes);
  void clear(void *to, int64_t bytes);
  void launch(int64_t index, int64_t groups, const LlmRange *buffers,
              const int32_t *scalars);
  void finish() { queue->finish(); }

private:
  /// A buffer that a launch uses through a copy.
  struct Gathered {
    DeviceSpan original, copy;
    bool isWritten;
  };

  struct Use {
    const Device::Program *program = nullptr;
    int64_t launches = 0;
  };

  Use &getUse(int64_t program);
  /// Runs `work`, which stays on the device, and keeps it for `time`.
  template <typename Work>
  void enqueue(Work work);
  void copySpan(DeviceSpan to, DeviceSpan from);
  /// Makes `spans[begin, end)`, which share a binding, fit in it.
  void fitBinding(const Kernel &kernel, size_t begin, size_t end);
  void gather(const Kernel &kernel, size_t begin, size_t end);

  Device &device;
  /// The most bytes that one buffer of a launch may have.
  int64_t bufferLimit;
  /// Stands in for empty buffers, which drivers cannot bind.
  std::shared_ptr<char> placeholder;
  MemoryPool temporaries;
  std::unique_ptr<DeviceQueue> queue;

  // Of the current launch, and kept so that a step allocates nothing.
  std::vector<DeviceSpan> spans;
  std::vector<Gathered> gathered;
  std::vector<void *> scratch;

  int64_t calls = 0, gatherCount = 0;
  std::vector<Use> uses;
  /// Present during `time`.
  std::optional<std::vector<std::function<void()>>> recording;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_DEVICE_DEVICECONTEXT_H
