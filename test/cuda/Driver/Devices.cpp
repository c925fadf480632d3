// Entry points for the driver itself, its devices and their contexts.

#include "Driver/Driver.h"

using namespace fakecuda;

/// The handle of device 0's primary context. The others' follow it.
constexpr Handle firstContext = 0x100;

static void checkDevice(Driver &driver, int device) {
  if (device < 0 || device >= driver.settings.devices)
    fail(Result::InvalidDevice, "there is no device %d", device);
}

/// Reports what is left when the last context goes.
static void reportLeaks(Driver &driver) {
  for (auto [device, count] : driver.retains)
    if (count)
      return;
  for (auto &[handle, object] : driver.objects)
    report(std::string("leaked a ") + object->getKind());
  if (driver.allocatedBytes)
    report("leaked " + std::to_string(driver.allocatedBytes) + " bytes");
  if (!driver.pinned.empty())
    report("leaked pinned memory");
}

FAKE_CUDA_API cuInit(unsigned flags) {
  return call(__func__, Needs::Nothing, [&](Driver &driver) {
    require(!flags, "the flags must be 0");
    if (!driver.settings.devices)
      throw Error{Result::NoDevice, ""};
    driver.initialized = true;
  });
}

FAKE_CUDA_API cuDriverGetVersion(int *version) {
  return call(__func__, Needs::Nothing,
              [&](Driver &driver) { *version = driver.settings.version; });
}

FAKE_CUDA_API cuGetErrorName(Result result, const char **name) {
  switch (result) {
#define FAKE_CUDA_CASE(enumerator, number, text)                               \
  case Result::enumerator:                                                     \
    *name = text;                                                              \
    return Result::Success;
    FAKE_CUDA_RESULTS(FAKE_CUDA_CASE)
#undef FAKE_CUDA_CASE
  }
  *name = nullptr;
  return Result::InvalidValue;
}

FAKE_CUDA_API cuGetErrorString(Result result, const char **text) {
  Result known = cuGetErrorName(result, text);
  if (known == Result::Success)
    *text = "an error of the test double";
  return known;
}

FAKE_CUDA_API cuDeviceGetCount(int *count) {
  return call(__func__, Needs::Init,
              [&](Driver &driver) { *count = driver.settings.devices; });
}

FAKE_CUDA_API cuDeviceGet(int *device, int ordinal) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    checkDevice(driver, ordinal);
    *device = ordinal;
  });
}

FAKE_CUDA_API cuDeviceGetName(char *name, int size, int device) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    checkDevice(driver, device);
    std::snprintf(name, size, "Fake GPU %d", device);
  });
}

FAKE_CUDA_API cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    checkDevice(driver, device);
    *bytes = driver.settings.memoryBytes;
  });
}

FAKE_CUDA_API cuDeviceGetAttribute(int *value, int attribute, int device) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    checkDevice(driver, device);
    const Settings &settings = driver.settings;
    const std::map<int, int> values = {
        {/*MAX_THREADS_PER_BLOCK*/ 1, 1024},
        {/*MULTIPROCESSOR_COUNT*/ 16, 132},
        {/*INTEGRATED*/ 18, 0},
        {/*COMPUTE_CAPABILITY_MAJOR*/ 75, settings.capability / 10},
        {/*COMPUTE_CAPABILITY_MINOR*/ 76, settings.capability % 10},
        {/*MAX_SHARED_MEMORY_PER_BLOCK_OPTIN*/ 97, settings.getSharedBytes()}};
    require(values.contains(attribute), "unknown attribute");
    *value = values.at(attribute);
  });
}

FAKE_CUDA_API cuDevicePrimaryCtxRetain(Handle *context, int device) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    checkDevice(driver, device);
    ++driver.retains[device];
    *context = firstContext + device;
  });
}

FAKE_CUDA_API cuDevicePrimaryCtxRelease_v2(int device) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    if (!driver.retains[device])
      fail(Result::InvalidContext, "the context is not retained");
    if (--driver.retains[device] == 0 && !getContextStack().empty() &&
        getContextStack().back() == device)
      report("a context is released while it is current");
    reportLeaks(driver);
  });
}

FAKE_CUDA_API cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    int device = context - firstContext;
    if (!driver.retains[device])
      fail(Result::InvalidContext, "the handle names no live context");
    getContextStack().push_back(device);
  });
}

FAKE_CUDA_API cuCtxPopCurrent_v2(Handle *context) {
  return call(__func__, Needs::ContextEvenAfterFault, [&](Driver &) {
    if (context)
      *context = firstContext + getContextStack().back();
    getContextStack().pop_back();
  });
}
