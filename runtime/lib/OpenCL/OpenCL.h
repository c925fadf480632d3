//===- OpenCL.h - The OpenCL library and its devices ------------*- C++ -*-===//

#ifndef LLM_RUNTIME_OPENCL_OPENCL_H
#define LLM_RUNTIME_OPENCL_OPENCL_H

#include "Device/Driver.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

namespace llm::runtime::opencl {

/// The functions of the system's library, which is opened at the first use.
struct Library {
  static const Library &get();

private:
  Library() = default;
  static void *open();
  void *find(const char *name) const;

  void *handle = open();

public:
#define LLM_OPENCL_FUNCTION(name)                                              \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
  LLM_OPENCL_FUNCTION(clBuildProgram);
  LLM_OPENCL_FUNCTION(clCreateBuffer);
  LLM_OPENCL_FUNCTION(clCreateCommandQueue);
  LLM_OPENCL_FUNCTION(clCreateContext);
  LLM_OPENCL_FUNCTION(clCreateKernel);
  LLM_OPENCL_FUNCTION(clCreateProgramWithSource);
  LLM_OPENCL_FUNCTION(clEnqueueCopyBuffer);
  LLM_OPENCL_FUNCTION(clEnqueueFillBuffer);
  LLM_OPENCL_FUNCTION(clEnqueueNDRangeKernel);
  LLM_OPENCL_FUNCTION(clEnqueueReadBuffer);
  LLM_OPENCL_FUNCTION(clEnqueueWriteBuffer);
  LLM_OPENCL_FUNCTION(clFinish);
  LLM_OPENCL_FUNCTION(clGetDeviceIDs);
  LLM_OPENCL_FUNCTION(clGetDeviceInfo);
  LLM_OPENCL_FUNCTION(clGetKernelInfo);
  LLM_OPENCL_FUNCTION(clGetPlatformIDs);
  LLM_OPENCL_FUNCTION(clGetProgramBuildInfo);
  LLM_OPENCL_FUNCTION(clReleaseCommandQueue);
  LLM_OPENCL_FUNCTION(clReleaseContext);
  LLM_OPENCL_FUNCTION(clReleaseKernel);
  LLM_OPENCL_FUNCTION(clReleaseMemObject);
  LLM_OPENCL_FUNCTION(clReleaseProgram);
  LLM_OPENCL_FUNCTION(clSetKernelArg);
#undef LLM_OPENCL_FUNCTION
};

inline const Library &api() { return Library::get(); }

/// Fails unless `status` is a success.
void check(cl_int status, std::string_view action);

/// Calls a function such as clGetDeviceInfo for a value that is text.
template <typename Function, typename... Arguments>
std::string queryText(Function function, Arguments... arguments) {
  size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  check(function(arguments..., size, text.data(), nullptr), "answer a query");
  std::erase(text, '\0');
  return text;
}

struct OpenCLAdapter : Adapter {
  OpenCLAdapter(cl_platform_id platform, cl_device_id device);

  std::unique_ptr<Driver> open(const Abilities &wanted) const override;

  cl_platform_id platform;
  cl_device_id device;
  std::string buildOptions;
};

} // namespace llm::runtime::opencl

#endif // LLM_RUNTIME_OPENCL_OPENCL_H
