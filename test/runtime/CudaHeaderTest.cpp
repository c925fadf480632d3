//===- CudaHeaderTest.cpp - The runtime's declarations against cuda.h -----===//

#include "CUDA/Library.h"

#include <cuda.h>
#include <type_traits>

namespace ours = llm::runtime::cuda;

namespace {

/// The type that cuda.h has in place of T.
template <typename T>
struct Theirs {
  using Type = T;
};
template <typename T>
struct Theirs<T *> {
  using Type = typename Theirs<T>::Type *;
};
template <typename T>
struct Theirs<const T> {
  using Type = const typename Theirs<T>::Type;
};
template <typename Result, typename... Arguments>
struct Theirs<Result(Arguments...)> {
  using Type = CUresult(typename Theirs<Arguments>::Type...);
};

#define SAME_TYPE(our, their)                                                  \
  template <>                                                                  \
  struct Theirs<ours::our> {                                                   \
    static_assert(sizeof(ours::our) == sizeof(their) &&                        \
                  alignof(ours::our) == alignof(their));                       \
    using Type = their;                                                        \
  }
SAME_TYPE(Result, CUresult);
SAME_TYPE(DeviceAttribute, CUdevice_attribute);
SAME_TYPE(FunctionAttribute, CUfunction_attribute);
SAME_TYPE(JitOption, CUjit_option);
SAME_TYPE(CaptureMode, CUstreamCaptureMode);
SAME_TYPE(LaunchAttribute, CUlaunchAttribute);
SAME_TYPE(LaunchConfig, CUlaunchConfig);
SAME_TYPE(UpdateResult, CUgraphExecUpdateResultInfo);

// CUDA 12.8 added a second version, which older drivers lack.
#undef cuEventElapsedTime
#if CUDA_VERSION >= 13000
[[maybe_unused]] decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

#define SPELL(symbol) #symbol
#define EXPAND(name) SPELL(name)
#define SAME_FUNCTION(name, suffix, ...)                                       \
  static_assert(std::string_view(EXPAND(name)) == #name #suffix);              \
  static_assert(std::is_same_v<Theirs<ours::Result(__VA_ARGS__)>::Type,        \
                               decltype(name##suffix)>);
using namespace ours;
LLM_CUDA_FUNCTIONS(SAME_FUNCTION)

#define SAME_VALUE(our, their) static_assert(static_cast<int>(our) == (their))
SAME_VALUE(Result::Success, CUDA_SUCCESS);
SAME_VALUE(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Result::StubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Result::InvalidImage, CUDA_ERROR_INVALID_IMAGE);
SAME_VALUE(Result::NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME_VALUE(Result::UncorrectableMemory, CUDA_ERROR_ECC_UNCORRECTABLE);
SAME_VALUE(Result::InvalidPtx, CUDA_ERROR_INVALID_PTX);
SAME_VALUE(Result::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME_VALUE(Result::InvalidSource, CUDA_ERROR_INVALID_SOURCE);
SAME_VALUE(Result::IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME_VALUE(Result::LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT);
SAME_VALUE(Result::Assert, CUDA_ERROR_ASSERT);
SAME_VALUE(Result::HardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME_VALUE(Result::LaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
SAME_VALUE(Result::GraphUpdateFailure, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
SAME_VALUE(DeviceAttribute::MaxThreads,
           CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_VALUE(DeviceAttribute::Integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME_VALUE(DeviceAttribute::Major,
           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(DeviceAttribute::Minor,
           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(DeviceAttribute::MaxSharedBytes,
           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_VALUE(FunctionAttribute::MaxSharedBytes,
           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(FunctionAttribute::SharedPercent,
           CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
SAME_VALUE(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
SAME_VALUE(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME_VALUE(CaptureMode::ThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME_VALUE(nonBlockingStream, CU_STREAM_NON_BLOCKING);
SAME_VALUE(LaunchAttribute::programmaticSerialization,
           CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);

#define SAME_FIELD(type, our, their)                                           \
  static_assert(offsetof(type, our) == offsetof(Theirs<type>::Type, their))
SAME_FIELD(LaunchAttribute, value, value);
SAME_FIELD(LaunchConfig, block, blockDimX);
SAME_FIELD(LaunchConfig, sharedBytes, sharedMemBytes);
SAME_FIELD(LaunchConfig, stream, hStream);
SAME_FIELD(LaunchConfig, attributes, attrs);
SAME_FIELD(LaunchConfig, attributeCount, numAttrs);

} // namespace
