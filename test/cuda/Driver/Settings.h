// Which GPU the double is, and how it behaves. README.md lists the variables.

#ifndef LLM_TEST_CUDA_DRIVER_SETTINGS_H
#define LLM_TEST_CUDA_DRIVER_SETTINGS_H

#include "Error.h"

#include <cstdio>

namespace fakecuda {

struct Settings {
  Settings();

  int devices, capability, version;
  uint64_t memoryBytes;
  bool skipsKernels;
  FILE *log = nullptr;

  /// The `failingCount`-th call of `failingCall` gives `failure`.
  std::string failingCall;
  unsigned failingCount = 1;
  Result failure = Result::Unknown;

  /// The most shared memory that a kernel can opt in to.
  int getSharedBytes() const;
  /// The latest PTX that the driver can compile, as 84 for 8.4.
  unsigned getPTXVersion() const;
};

} // namespace fakecuda

#endif // LLM_TEST_CUDA_DRIVER_SETTINGS_H
