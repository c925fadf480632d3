//===- Context.h - Runs generated code --------------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_CONTEXT_H
#define LLM_RUNTIME_CONTEXT_H

#include "Bundle.h"
#include "Device/DeviceContext.h"
#include "MemoryPool.h"
#include "Profiler.h"
#include "ThreadPool.h"

#include <csetjmp>
#include <exception>
#include <functional>
#include <span>

namespace llm::runtime {

/// Provides the services of abi.h to one call at a time.
class Context : private LlmServices {
public:
  Context(const Bundle &bundle, LlmContextOptions options);

  const Bundle &getBundle() const { return bundle; }
  int getThreads() const { return threads.size(); }
  /// Null if the CPU runs everything. No work is queued between calls.
  DeviceContext *getDevice() const { return device.get(); }

  /// Checks the arguments and ends the life of the previous call's outputs.
  /// `then` may queue more work before the device is waited for.
  void call(const Function &function, std::span<const LlmTensor> inputs,
            std::span<LlmTensor> outputs,
            const std::function<void()> &then = nullptr);
  /// These two are for `then`, and their results live as its outputs do.
  void run(const Function &function, std::span<const LlmTensor> inputs,
           std::span<LlmTensor> outputs);
  const void *download(const void *address, int64_t bytes);
  MemoryPool::Lease leaseOutput(const void *data) { return memory.lease(data); }
  void setInterrupt(LlmInterruptCallback callback, void *user) {
    interrupt = {callback, user};
  }
  void setProfiler(LlmProfiler receiver, void *user);

private:
  static Context &from(const LlmServices *services);
  void checkInterrupt() const;

  /// Runs a service. Exceptions cannot cross generated code, so one that the
  /// service throws is kept in `failure` and the call is left by longjmp.
  template <typename Service>
  auto serve(Service service);
  template <auto method, typename Result, typename... Arguments>
  static Result serveOnDevice(const LlmServices *self, Arguments... arguments);
  void enter(LlmEntry entry);

  ThreadPool threads;
  const Bundle &bundle;
  MemoryPool memory;
  std::unique_ptr<DeviceContext> device;
  std::optional<Profiler> profiler;
  std::vector<LlmBuffer> inputBuffers, outputBuffers;
  std::pair<LlmInterruptCallback, void *> interrupt;
  std::jmp_buf exit{};
  std::exception_ptr failure;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_CONTEXT_H
