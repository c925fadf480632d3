//===- Driver.cpp - An open OpenCL device and its queues ------------------===//

#include "OpenCL/OpenCL.h"

#include "Error.h"

#include <mutex>
#include <utility>

namespace llm::runtime::opencl {
namespace {

/// Uploads that fit in this are queued without waiting.
constexpr size_t stagingBytes = size_t{1} << 20;

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              cl_int(CL_API_CALL *)(Handle)>;

/// Calls a function such as clCreateBuffer, and owns the result.
template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> create(std::string_view action,
                     cl_int(CL_API_CALL *release)(Handle), Function function,
                     Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> handle(function(arguments..., &status), release);
  check(status, action);
  return handle;
}

struct Buffer : DeviceBuffer {
  Buffer(cl_context context, int64_t bytes)
      : handle(create("allocate memory", api().clReleaseMemObject,
                      api().clCreateBuffer, context, CL_MEM_READ_WRITE, bytes,
                      nullptr)) {}

  Owned<cl_mem> handle;
};

cl_mem getHandle(DeviceSpan span) {
  return static_cast<const Buffer *>(span.buffer)->handle.get();
}

Owned<cl_kernel> buildKernel(const OpenCLAdapter &adapter, cl_context context,
                             const Kernel &kernel, const std::string &code) {
  std::string action = "compile " + kernel.file;
  const char *text = code.c_str();
  Owned<cl_program> program =
      create(action, api().clReleaseProgram, api().clCreateProgramWithSource,
             context, 1, &text, nullptr);
  cl_int status =
      api().clBuildProgram(program.get(), 1, &adapter.device,
                           adapter.buildOptions.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE)
    fail(LLM_BAD_BUNDLE, kernel.file, ": '", adapter.name,
         "' cannot compile the program:\n",
         queryText(api().clGetProgramBuildInfo, program.get(), adapter.device,
                   CL_PROGRAM_BUILD_LOG));
  check(status, action);
  Owned<cl_kernel> handle =
      create("find the kernel 'run' in " + kernel.file, api().clReleaseKernel,
             api().clCreateKernel, program.get(), "run");

  cl_uint count = 0;
  check(api().clGetKernelInfo(handle.get(), CL_KERNEL_NUM_ARGS, sizeof(count),
                              &count, nullptr),
        action);
  if (int64_t listed = 2 * std::ssize(kernel.buffers) + kernel.scalars;
      count != listed)
    fail(LLM_BAD_BUNDLE, kernel.file, ": the kernel has ", count,
         " arguments and the manifest makes ", listed);
  return handle;
}

struct Program : DeviceProgram {
  Program(const Kernel &kernel, Owned<cl_kernel> handle)
      : threads(kernel.threads), action("launch " + kernel.file),
        handle(std::move(handle)) {}

  size_t threads;
  std::string action;
  Owned<cl_kernel> handle;
  /// A kernel holds its arguments, and all contexts share it.
  mutable std::mutex mutex;
};

class Queue : public DeviceQueue {
public:
  Queue(cl_context context, cl_device_id device)
      : queue(create("create a queue", api().clReleaseCommandQueue,
                     api().clCreateCommandQueue, context, device, 0)) {
    staging.reserve(stagingBytes);
  }
  ~Queue() override { api().clFinish(queue.get()); }

  void upload(DeviceSpan to, const char *from) override {
    bool waits = staging.size() + to.bytes > stagingBytes;
    if (!waits)
      from = &*staging.insert(staging.end(), from, from + to.bytes);
    enqueue("copy to the device", api().clEnqueueWriteBuffer, getHandle(to),
            CL_FALSE, to.offset, to.bytes, from);
    if (waits)
      finish();
  }

  void download(char *to, DeviceSpan from) override {
    enqueue("copy to the host", api().clEnqueueReadBuffer, getHandle(from),
            CL_FALSE, from.offset, from.bytes, to);
    finish();
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    enqueue("copy", api().clEnqueueCopyBuffer, getHandle(from), getHandle(to),
            from.offset, to.offset, to.bytes);
  }

  void clear(DeviceSpan span) override {
    cl_uint zero = 0;
    enqueue("clear memory", api().clEnqueueFillBuffer, getHandle(span), &zero,
            sizeof(zero), span.offset, span.bytes);
  }

  void launch(const DeviceProgram &compiled, int64_t groups,
              std::span<const DeviceSpan> buffers,
              std::span<const int32_t> scalars) override {
    const auto &program = static_cast<const Program &>(compiled);
    std::scoped_lock lock(program.mutex);
    cl_uint index = 0;
    auto pass = [&]<typename T>(T value) {
      check(api().clSetKernelArg(program.handle.get(), index++, sizeof(T),
                                 &value),
            program.action);
    };
    for (DeviceSpan buffer : buffers) {
      pass(getHandle(buffer));
      pass(static_cast<cl_uint>(buffer.offset));
    }
    for (int32_t scalar : scalars)
      pass(scalar);
    size_t total = groups * program.threads;
    enqueue(program.action, api().clEnqueueNDRangeKernel, program.handle.get(),
            1, nullptr, &total, &program.threads);
  }

  void finish() override {
    if (std::exchange(hasWork, false)) {
      ++submissions;
      check(api().clFinish(queue.get()), "finish work");
    }
    staging.clear();
  }

private:
  template <typename Function, typename... Arguments>
  void enqueue(std::string_view action, Function function,
               Arguments... arguments) {
    check(function(queue.get(), arguments..., 0, nullptr, nullptr), action);
    hasWork = true;
  }

  /// What queued uploads read. It never moves.
  std::vector<char> staging;
  Owned<cl_command_queue> queue;
  bool hasWork = false;
};

Owned<cl_context> createContext(const OpenCLAdapter &adapter) {
  std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(adapter.platform), 0};
  return create("open '" + adapter.name + "'", api().clReleaseContext,
                api().clCreateContext, properties.data(), 1, &adapter.device,
                nullptr, nullptr);
}

class OpenCLDriver : public Driver {
public:
  explicit OpenCLDriver(const OpenCLAdapter &adapter)
      : adapter(adapter), context(createContext(adapter)) {}

  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes) override {
    return std::make_unique<Buffer>(context.get(), bytes);
  }
  std::unique_ptr<DeviceProgram> compile(const Kernel &kernel,
                                         const std::string &code) override {
    return std::make_unique<Program>(
        kernel, buildKernel(adapter, context.get(), kernel, code));
  }
  std::unique_ptr<DeviceQueue> createQueue() override {
    return std::make_unique<Queue>(context.get(), adapter.device);
  }

private:
  const OpenCLAdapter &adapter;
  Owned<cl_context> context;
};

} // namespace

std::unique_ptr<Driver> OpenCLAdapter::open(const Abilities &) const {
  return std::make_unique<OpenCLDriver>(*this);
}

} // namespace llm::runtime::opencl
