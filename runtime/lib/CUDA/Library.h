//===- Library.h - The part of libcuda that the runtime uses ----*- C++ -*-===//
//
// Declared here so that the runtime builds without the CUDA Toolkit.
// test/runtime/CudaHeaderTest.cpp holds these declarations against cuda.h.
//
//===----------------------------------------------------------------------===//

#ifndef LLM_RUNTIME_CUDA_LIBRARY_H
#define LLM_RUNTIME_CUDA_LIBRARY_H

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraphExec_st;
struct CUgraph_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace llm::runtime::cuda {

using Address = unsigned long long;

// NOLINTBEGIN(performance-enum-size)
enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  UncorrectableMemory = 214,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidSource = 300,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  Assert = 710,
  HardwareStackError = 714,
  LaunchFailed = 719,
  GraphUpdateFailure = 910,
};

enum class DeviceAttribute : int {
  MaxThreads = 1,
  Integrated = 18,
  Major = 75,
  Minor = 76,
  MaxSharedBytes = 97,
};

enum class FunctionAttribute : int { MaxSharedBytes = 8, SharedPercent = 9 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class CaptureMode : int { ThreadLocal = 1 };
// NOLINTEND(performance-enum-size)

constexpr unsigned nonBlockingStream = 1;

struct LaunchAttribute {
  static constexpr int programmaticSerialization = 6;

  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  CUstream_st *stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

struct UpdateResult {
  int result;
  void *node, *fromNode;
};

/// Each function's name, the suffix of its symbol, and its parameters.
#define LLM_CUDA_FUNCTIONS(X)                                                  \
  X(cuCtxPopCurrent, _v2, CUctx_st **)                                         \
  X(cuCtxPushCurrent, _v2, CUctx_st *)                                         \
  X(cuDeviceGet, , int *, int)                                                 \
  X(cuDeviceGetAttribute, , int *, DeviceAttribute, int)                       \
  X(cuDeviceGetCount, , int *)                                                 \
  X(cuDeviceGetName, , char *, int, int)                                       \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                       \
  X(cuDevicePrimaryCtxRetain, , CUctx_st **, int)                              \
  X(cuDeviceTotalMem, _v2, size_t *, int)                                      \
  X(cuEventCreate, , CUevent_st **, unsigned)                                  \
  X(cuEventDestroy, _v2, CUevent_st *)                                         \
  X(cuEventElapsedTime, , float *, CUevent_st *, CUevent_st *)                 \
  X(cuEventRecord, , CUevent_st *, CUstream_st *)                              \
  X(cuFuncSetAttribute, , CUfunc_st *, FunctionAttribute, int)                 \
  X(cuGetErrorName, , Result, const char **)                                   \
  X(cuGetErrorString, , Result, const char **)                                 \
  X(cuGraphDestroy, , CUgraph_st *)                                            \
  X(cuGraphExecDestroy, , CUgraphExec_st *)                                    \
  X(cuGraphExecUpdate, _v2, CUgraphExec_st *, CUgraph_st *, UpdateResult *)    \
  X(cuGraphInstantiateWithFlags, , CUgraphExec_st **, CUgraph_st *,            \
    unsigned long long)                                                        \
  X(cuGraphLaunch, , CUgraphExec_st *, CUstream_st *)                          \
  X(cuInit, , unsigned)                                                        \
  X(cuLaunchKernelEx, , const LaunchConfig *, CUfunc_st *, void **, void **)   \
  X(cuMemAlloc, _v2, Address *, size_t)                                        \
  X(cuMemAllocHost, _v2, void **, size_t)                                      \
  X(cuMemFree, _v2, Address)                                                   \
  X(cuMemFreeHost, , void *)                                                   \
  X(cuMemGetInfo, _v2, size_t *, size_t *)                                     \
  X(cuMemcpyDtoDAsync, _v2, Address, Address, size_t, CUstream_st *)           \
  X(cuMemcpyDtoHAsync, _v2, void *, Address, size_t, CUstream_st *)            \
  X(cuMemcpyHtoDAsync, _v2, Address, const void *, size_t, CUstream_st *)      \
  X(cuMemsetD32Async, , Address, unsigned, size_t, CUstream_st *)              \
  X(cuModuleGetFunction, , CUfunc_st **, CUmod_st *, const char *)             \
  X(cuModuleLoadDataEx, , CUmod_st **, const void *, unsigned, JitOption *,    \
    void **)                                                                   \
  X(cuModuleUnload, , CUmod_st *)                                              \
  X(cuStreamBeginCapture, _v2, CUstream_st *, CaptureMode)                     \
  X(cuStreamCreate, , CUstream_st **, unsigned)                                \
  X(cuStreamDestroy, _v2, CUstream_st *)                                       \
  X(cuStreamEndCapture, , CUstream_st *, CUgraph_st **)                        \
  X(cuStreamSynchronize, , CUstream_st *)

/// The functions of the system's library, which is opened at the first use.
struct Library {
  static const Library &get();

private:
  Library() = default;
  static void *open();
  /// Fails for a driver that is too old, before any function is missed.
  int checkVersion() const;
  void *find(const char *name) const;

  void *handle = open();

public:
  /// 1000 times the major version of CUDA and 10 times the minor.
  int version = checkVersion();

#define LLM_CUDA_FUNCTION(name, suffix, ...)                                   \
  Result (*name)(__VA_ARGS__) =                                                \
      reinterpret_cast<Result (*)(__VA_ARGS__)>(find(#name #suffix));
  LLM_CUDA_FUNCTIONS(LLM_CUDA_FUNCTION)
#undef LLM_CUDA_FUNCTION
};

inline const Library &api() { return Library::get(); }

/// As in "CUDA 12.4".
std::string describeVersion(int version);
/// The driver's words for `result`, and its name.
std::string describe(Result result);
/// Fails unless `result` is a success.
void check(Result result, std::string_view action);

} // namespace llm::runtime::cuda

#endif // LLM_RUNTIME_CUDA_LIBRARY_H
