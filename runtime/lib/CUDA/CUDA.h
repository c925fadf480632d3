//===- CUDA.h - An open NVIDIA GPU and what it owns -------------*- C++ -*-===//

#ifndef LLM_RUNTIME_CUDA_CUDA_H
#define LLM_RUNTIME_CUDA_CUDA_H

#include "CUDA/Library.h"
#include "Device/Driver.h"

#include <atomic>
#include <functional>

namespace llm::runtime::cuda {

/// A handle that is destroyed with its context current.
template <typename T>
using Owned = std::unique_ptr<T, std::function<void(T *)>>;

class CudaDriver : public Driver {
public:
  /// Makes the GPU's context current, and then restores the application's.
  class Scope : Resource {
  public:
    explicit Scope(const CudaDriver &driver);
    ~Scope() override;
  };

  CudaDriver(int device, const Abilities &wanted);
  ~CudaDriver() override;

  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes) override;
  std::unique_ptr<DeviceProgram> compile(const Kernel &kernel,
                                         const std::string &code) override;
  std::unique_ptr<DeviceQueue> createQueue() override;

  /// For destructors, which have no one to report to.
  template <typename Handle>
  void release(Result (*destroy)(Handle), Handle handle) const {
    if (api().cuCtxPushCurrent(context) != Result::Success)
      return;
    destroy(handle);
    CUctx_st *popped = nullptr;
    api().cuCtxPopCurrent(&popped);
  }

  template <typename T>
  Owned<T> own(T *handle, Result (*destroy)(T *)) const {
    return {handle, [this, destroy](T *owned) { release(destroy, owned); }};
  }

  /// Calls a function such as cuStreamCreate in a Scope, and owns the result.
  template <typename T, typename Function, typename... Arguments>
  Owned<T> create(std::string_view action, Result (*destroy)(T *),
                  Function function, Arguments... arguments) const {
    Scope scope(*this);
    T *handle = nullptr;
    check(function(&handle, arguments...), action);
    return own(handle, destroy);
  }

  /// Whether the bundle's kernels wait for their predecessors themselves.
  const bool hasDependentLaunch;
  /// Counts freed buffers, as a graph must not outlive the memory it names.
  std::atomic<int64_t> frees = 0;

private:
  /// Null if the image is not for this GPU or driver.
  Owned<CUmod_st> loadCubin(const CodeFile &cubin) const;
  Owned<CUmod_st> loadPtx(const std::string &file,
                          const std::string &code) const;

  int device;
  CUctx_st *context = nullptr;
};

struct Buffer : DeviceBuffer {
  Buffer(CudaDriver &driver, int64_t bytes);
  ~Buffer() override;

  CudaDriver &driver;
  Address address = 0;
};

inline Address getAddress(DeviceSpan span) {
  return static_cast<const Buffer *>(span.buffer)->address + span.offset;
}

struct Program : DeviceProgram {
  Owned<CUmod_st> module;
  CUfunc_st *function = nullptr;
  unsigned threads = 0, sharedBytes = 0;
  size_t argumentCount = 0;
  /// For errors.
  std::string action;
};

} // namespace llm::runtime::cuda

#endif // LLM_RUNTIME_CUDA_CUDA_H
