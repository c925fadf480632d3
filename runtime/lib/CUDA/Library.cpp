//===- Library.cpp - Opens libcuda and reports its errors -----------------===//

#include "CUDA/Library.h"

#include "Error.h"

#include <dlfcn.h>

namespace llm::runtime::cuda {

/// Older drivers do not keep dependent launches in a graph.
constexpr int minVersion = 12040;

void *Library::open() {
  if (void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))
    return handle;
  fail(LLM_NO_DEVICE, "the NVIDIA driver is not installed (", dlerror(), ")");
}

void *Library::find(const char *name) const {
  void *function = dlsym(handle, name);
  if (!function)
    fail(LLM_NO_DEVICE, "libcuda lacks ", name, " of ",
         describeVersion(minVersion));
  return function;
}

int Library::checkVersion() const {
  int found = 0;
  auto query = reinterpret_cast<Result (*)(int *)>(find("cuDriverGetVersion"));
  if (Result result = query(&found); result == Result::StubLibrary)
    fail(LLM_NO_DEVICE, "libcuda is the CUDA Toolkit's stub, not a driver");
  else if (result != Result::Success)
    fail(LLM_NO_DEVICE, "the NVIDIA driver does not tell its version: error ",
         static_cast<int>(result));
  if (found < minVersion)
    fail(LLM_NO_DEVICE, "the NVIDIA driver is too old: it has ",
         describeVersion(found), ", and ", describeVersion(minVersion),
         " (driver 550) or later is needed");
  return found;
}

const Library &Library::get() {
  static const Library library;
  return library;
}

std::string describeVersion(int version) {
  return concat("CUDA ", version / 1000, ".", version % 1000 / 10);
}

std::string describe(Result result) {
  const char *name = nullptr, *text = nullptr;
  if (api().cuGetErrorName(result, &name) != Result::Success ||
      api().cuGetErrorString(result, &text) != Result::Success)
    return concat("error ", static_cast<int>(result));
  return concat(text, " (", name, ")");
}

static LlmStatus getStatus(Result result) {
  if (result == Result::OutOfMemory)
    return LLM_OUT_OF_MEMORY;
  // After a kernel's fault every call in the process fails.
  bool isFault =
      result == Result::UncorrectableMemory ||
      result == Result::IllegalAddress || result == Result::LaunchTimeout ||
      result == Result::Assert ||
      (result >= Result::HardwareStackError && result <= Result::LaunchFailed);
  return isFault ? LLM_DEVICE_LOST : LLM_EXECUTION_FAILED;
}

void check(Result result, std::string_view action) {
  if (result != Result::Success)
    fail(getStatus(result), "CUDA cannot ", action, ": ", describe(result));
}

} // namespace llm::runtime::cuda
