// The state of the double, and what all its entry points share.

#ifndef LLM_TEST_CUDA_DRIVER_DRIVER_H
#define LLM_TEST_CUDA_DRIVER_DRIVER_H

#include "Driver/Settings.h"
#include "PTX/Kernel.h"

#include <map>
#include <memory>
#include <optional>
#include <thread>

#define FAKE_CUDA_API                                                          \
  extern "C" __attribute__((visibility("default"))) fakecuda::Result

namespace fakecuda {

/// What a handle names. Handles are numbers that are never used twice.
struct Object {
  virtual ~Object() = default;
  virtual const char *getKind() const = 0;
};

using Handle = uintptr_t;

struct Function : Object {
  const char *getKind() const override { return "function"; }
  Kernel kernel;
  unsigned maxDynamicSharedBytes = 0;
};

/// A piece of work in a stream or a graph.
struct Command {
  enum Kind : uint8_t { Kernel, Upload, Download, Copy, Clear, Marker } kind;
  /// Is told whether it may overlap a kernel in front of it.
  std::function<void(bool overlaps)> run;
  bool dependent = false;
  /// Of a clear.
  uint64_t bytes = 0;
};

/// Work runs only when the host waits for it, so a missing wait shows.
struct Stream : Object {
  const char *getKind() const override { return "stream"; }
  std::vector<Command> pending;

  struct Capture {
    std::vector<Command> commands;
    std::thread::id thread;
    bool invalidated;
  };
  std::optional<Capture> capture;

  void enqueue(Command command);
  /// Runs the pending work.
  void drain();
};

struct Driver {
  Settings settings;
  bool initialized = false;
  /// How often each device's primary context is retained.
  std::map<int, unsigned> retains;
  /// A kernel's fault, which every later call in a context gives.
  Result fault = Result::Success;

  DeviceMemory memory;
  uint64_t allocatedBytes = 0;
  /// The sizes of the pinned allocations.
  std::map<const char *, size_t> pinned;
  uint32_t chain = 0;

  std::map<Handle, std::unique_ptr<Object>> objects;
  Handle lastHandle = 0x1000;

  Handle add(std::unique_ptr<Object> object);

  template <typename T>
  T &get(Handle handle) {
    auto found = objects.find(handle);
    T *object = found == objects.end() ? nullptr
                                       : dynamic_cast<T *>(found->second.get());
    if (!object)
      fail(Result::InvalidHandle, "the handle names no %s", T().getKind());
    return *object;
  }

  template <typename T>
  void destroy(Handle handle) {
    get<T>(handle);
    objects.erase(handle);
  }

  /// For calls that wait for the whole GPU, or that a capture does not allow.
  void forbidCapture();
  void drainAll();
};

Driver &getDriver();

/// The contexts that this thread has pushed, as their devices.
std::vector<int> &getContextStack();

enum class Needs : uint8_t { Nothing, Init, Context, ContextEvenAfterFault };

/// Runs the body of an entry point: logs it, checks what it `needs`, injects
/// the failure that is asked for, and reports an Error. `always` runs before
/// `body`, and even if the call is made to fail.
Result call(const char *name, Needs needs,
            const std::function<void(Driver &)> &body,
            const std::function<void(Driver &)> &always = {});

/// Adds to the current call's line in the log.
void note(const std::string &detail);

/// Tells the user of a mistake, on standard error.
void report(const std::string &message);

void require(bool condition, const char *message);

} // namespace fakecuda

#endif // LLM_TEST_CUDA_DRIVER_DRIVER_H
