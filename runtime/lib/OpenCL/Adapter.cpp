//===- Adapter.cpp - OpenCL devices and their features --------------------===//

#include "OpenCL/OpenCL.h"

#include "Error.h"

#include <algorithm>
#include <dlfcn.h>

namespace llm::runtime {
namespace opencl {

void *Library::open() {
  // Android's has no version, and is the vendor's driver itself.
  for (const char *name : {"libOpenCL.so.1", "libOpenCL.so"})
    if (void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return handle;
  fail(LLM_NO_DEVICE, "the OpenCL loader (libOpenCL) is not installed");
}

void *Library::find(const char *name) const {
  void *function = dlsym(handle, name);
  if (!function)
    fail(LLM_NO_DEVICE, "libOpenCL lacks ", name, " of OpenCL 1.2");
  return function;
}

const Library &Library::get() {
  static const Library library;
  return library;
}

void check(cl_int status, std::string_view action) {
  auto report = [&](LlmStatus kind, const auto &...cause) {
    fail(kind, "OpenCL cannot ", action, ": ", cause...);
  };
  if (status == CL_SUCCESS)
    return;
  if (status == CL_OUT_OF_HOST_MEMORY)
    report(LLM_OUT_OF_MEMORY, "the host is out of memory");
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE)
    report(LLM_OUT_OF_MEMORY, "the device is out of memory");
  if (status == CL_OUT_OF_RESOURCES)
    report(LLM_EXECUTION_FAILED, "the device is out of resources");
  if (status == CL_DEVICE_NOT_AVAILABLE)
    report(LLM_DEVICE_LOST, "the device is not available");
  if (status == CL_INVALID_WORK_GROUP_SIZE)
    report(LLM_EXECUTION_FAILED,
           "the device does not run this program with the manifest's threads");
  report(LLM_EXECUTION_FAILED, "error ", status);
}

namespace {

template <typename T>
T query(cl_device_id device, cl_device_info what) {
  T value{};
  check(api().clGetDeviceInfo(device, what, sizeof(value), &value, nullptr),
        "describe a device");
  return value;
}

std::string queryDevice(cl_device_id device, cl_device_info what) {
  return queryText(api().clGetDeviceInfo, device, what);
}

/// Calls a function that lists ids. It reports having none as an error.
template <typename T, typename Function, typename... Arguments>
std::vector<T> enumerate(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0)
    return {};
  std::vector<T> ids(count);
  check(function(arguments..., count, ids.data(), nullptr), "find a device");
  return ids;
}

Adapter::Type getType(cl_device_id device) {
  auto type = query<cl_device_type>(device, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_GPU)
    return query<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY)
               ? Adapter::Type::Integrated
               : Adapter::Type::Discrete;
  return type & CL_DEVICE_TYPE_CPU ? Adapter::Type::Cpu : Adapter::Type::Other;
}

bool isUsable(cl_device_id device) {
  return query<cl_bool>(device, CL_DEVICE_AVAILABLE) &&
         query<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) &&
         query<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) &&
         queryDevice(device, CL_DEVICE_OPENCL_C_VERSION) >= "OpenCL C 1.2";
}

} // namespace

OpenCLAdapter::OpenCLAdapter(cl_platform_id platform, cl_device_id device)
    : platform(platform), device(device), buildOptions("-cl-std=CL1.2 -w") {
  name = queryDevice(device, CL_DEVICE_NAME);
  driverName = queryDevice(device, CL_DEVICE_VERSION) + ", " +
               queryDevice(device, CL_DRIVER_VERSION);
  type = getType(device);
  memoryBytes = query<int64_t>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  // A program takes each buffer's offset as 32 bits.
  maxAllocationBytes = std::min<int64_t>(
      query<int64_t>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), UINT32_MAX);

  std::string extensions = queryDevice(device, CL_DEVICE_EXTENSIONS);
  offers.features = {"i8", "i16", "storage8", "storage16"};
  if (extensions.find("cl_khr_fp16") != std::string::npos)
    offers.features.emplace_back("f16");
  if (queryDevice(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
      extensions.find("cles_khr_int64") != std::string::npos)
    offers.features.emplace_back("i64");
  offers.threads = query<int64_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  offers.sharedBytes = query<int64_t>(device, CL_DEVICE_LOCAL_MEM_SIZE);
  offers.bufferBytes = maxAllocationBytes;
  // Half of the arguments' bytes for pointers, and half for offsets and
  // scalars.
  offers.constantBytes =
      query<int64_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / 2;
  offers.buffers = offers.constantBytes / int64_t{sizeof(cl_ulong)};

  if (query<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
      CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
    buildOptions += " -cl-fp32-correctly-rounded-divide-sqrt";
}

} // namespace opencl

Adapters findOpenCLAdapters() {
  using namespace opencl;
  auto platforms = enumerate<cl_platform_id>(api().clGetPlatformIDs);
  if (platforms.empty())
    fail(LLM_NO_DEVICE, "no OpenCL driver is installed");
  Adapters adapters;
  for (cl_platform_id platform : platforms)
    for (cl_device_id device : enumerate<cl_device_id>(
             api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL))
      if (isUsable(device))
        adapters.push_back(std::make_unique<OpenCLAdapter>(platform, device));
  return adapters;
}

} // namespace llm::runtime
