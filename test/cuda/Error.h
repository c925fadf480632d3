// What the double throws, and what its entry points turn into a CUresult.

#ifndef LLM_TEST_CUDA_ERROR_H
#define LLM_TEST_CUDA_ERROR_H

#include <cstdint>
#include <string>

namespace fakecuda {

#define FAKE_CUDA_RESULTS(X)                                                   \
  X(Success, 0, "CUDA_SUCCESS")                                                \
  X(InvalidValue, 1, "CUDA_ERROR_INVALID_VALUE")                               \
  X(OutOfMemory, 2, "CUDA_ERROR_OUT_OF_MEMORY")                                \
  X(NotInitialized, 3, "CUDA_ERROR_NOT_INITIALIZED")                           \
  X(NoDevice, 100, "CUDA_ERROR_NO_DEVICE")                                     \
  X(InvalidDevice, 101, "CUDA_ERROR_INVALID_DEVICE")                           \
  X(InvalidContext, 201, "CUDA_ERROR_INVALID_CONTEXT")                         \
  X(NoBinaryForGPU, 209, "CUDA_ERROR_NO_BINARY_FOR_GPU")                       \
  X(InvalidPTX, 218, "CUDA_ERROR_INVALID_PTX")                                 \
  X(UnsupportedPTXVersion, 222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION")          \
  X(InvalidHandle, 400, "CUDA_ERROR_INVALID_HANDLE")                           \
  X(IllegalState, 401, "CUDA_ERROR_ILLEGAL_STATE")                             \
  X(NotFound, 500, "CUDA_ERROR_NOT_FOUND")                                     \
  X(NotReady, 600, "CUDA_ERROR_NOT_READY")                                     \
  X(IllegalAddress, 700, "CUDA_ERROR_ILLEGAL_ADDRESS")                         \
  X(MisalignedAddress, 716, "CUDA_ERROR_MISALIGNED_ADDRESS")                   \
  X(LaunchFailed, 719, "CUDA_ERROR_LAUNCH_FAILED")                             \
  X(NotSupported, 801, "CUDA_ERROR_NOT_SUPPORTED")                             \
  X(CaptureUnsupported, 900, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED")          \
  X(CaptureInvalidated, 901, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")          \
  X(GraphUpdateFailure, 910, "CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE")           \
  X(Unknown, 999, "CUDA_ERROR_UNKNOWN")

enum class Result : int {
#define FAKE_CUDA_ENUMERATOR(name, number, text) name = number,
  FAKE_CUDA_RESULTS(FAKE_CUDA_ENUMERATOR)
#undef FAKE_CUDA_ENUMERATOR
};

struct Error {
  Result result;
  /// What the caller did wrong. Empty for a failure that is not its fault.
  std::string message;
};

/// Throws an Error, with a message formatted as by printf.
[[noreturn]] __attribute__((format(printf, 2, 3))) void
fail(Result result, const char *format, ...);

} // namespace fakecuda

#endif // LLM_TEST_CUDA_ERROR_H
