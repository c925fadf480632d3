//===- Driver.cpp - An NVIDIA GPU's context, memory and programs ----------===//

#include "CUDA/CUDA.h"

#include "Error.h"

#include <bit>

namespace llm::runtime::cuda {

CudaDriver::CudaDriver(int device, const Abilities &wanted)
    : hasDependentLaunch(wanted.architecture.capability >= 90), device(device) {
  check(api().cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
}

CudaDriver::~CudaDriver() { api().cuDevicePrimaryCtxRelease(device); }

CudaDriver::Scope::Scope(const CudaDriver &driver) {
  check(api().cuCtxPushCurrent(driver.context), "use the GPU");
}

CudaDriver::Scope::~Scope() {
  CUctx_st *popped = nullptr;
  api().cuCtxPopCurrent(&popped);
}

Buffer::Buffer(CudaDriver &driver, int64_t bytes) : driver(driver) {
  CudaDriver::Scope scope(driver);
  Result result = api().cuMemAlloc(&address, bytes);
  if (size_t free = 0, total = 0;
      result == Result::OutOfMemory &&
      api().cuMemGetInfo(&free, &total) == Result::Success)
    fail(LLM_OUT_OF_MEMORY, free, " of ", total, " are free");
  check(result, "allocate memory");
}

Buffer::~Buffer() {
  ++driver.frees;
  driver.release(api().cuMemFree, address);
}

std::unique_ptr<DeviceBuffer> CudaDriver::allocate(int64_t bytes) {
  return std::make_unique<Buffer>(*this, bytes);
}

Owned<CUmod_st> CudaDriver::loadCubin(const CodeFile &cubin) const {
  CUmod_st *module = nullptr;
  Result result = api().cuModuleLoadDataEx(&module, cubin.readCode().data(), 0,
                                           nullptr, nullptr);
  // The file is whole, so an invalid image is of a Toolkit newer than the
  // driver. Drivers have two codes for that.
  if (result == Result::NoBinaryForGpu || result == Result::InvalidImage ||
      result == Result::InvalidSource)
    return nullptr;
  check(result, "load " + cubin.file);
  return own(module, api().cuModuleUnload);
}

Owned<CUmod_st> CudaDriver::loadPtx(const std::string &file,
                                    const std::string &code) const {
  std::array<char, 4096> log{};
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void *, 2> values = {log.data(),
                                  std::bit_cast<void *>(log.size() - 1)};
  CUmod_st *module = nullptr;
  Result result = api().cuModuleLoadDataEx(
      &module, code.c_str(), options.size(), options.data(), values.data());
  if (result == Result::UnsupportedPtxVersion)
    fail(LLM_NO_DEVICE, file, ": the NVIDIA driver, which has ",
         describeVersion(api().version),
         ", is too old for this PTX; update the driver");
  if (result == Result::InvalidPtx)
    fail(LLM_BAD_BUNDLE, file, ": the NVIDIA driver cannot compile this PTX:\n",
         log.data());
  check(result, "load " + file);
  return own(module, api().cuModuleUnload);
}

std::unique_ptr<DeviceProgram> CudaDriver::compile(const Kernel &kernel,
                                                   const std::string &code) {
  Scope scope(*this);
  auto program = std::make_unique<Program>();
  if (kernel.cubin)
    program->module = loadCubin(*kernel.cubin);
  if (!program->module)
    program->module = loadPtx(kernel.file, code);
  check(api().cuModuleGetFunction(&program->function, program->module.get(),
                                  "run"),
        "find the kernel 'run' in " + kernel.file);

  auto set = [&](FunctionAttribute attribute, int64_t value) {
    check(api().cuFuncSetAttribute(program->function, attribute,
                                   static_cast<int>(value)),
          "give shared memory to " + kernel.file);
  };
  set(FunctionAttribute::MaxSharedBytes, kernel.sharedBytes);
  // Only kernels that divide a multiprocessor's cache alike can share it.
  set(FunctionAttribute::SharedPercent, 100);

  program->threads = kernel.threads;
  program->sharedBytes = kernel.sharedBytes;
  program->argumentCount = kernel.buffers.size() + kernel.scalars;
  program->action = "launch " + kernel.file;
  return program;
}

} // namespace llm::runtime::cuda
