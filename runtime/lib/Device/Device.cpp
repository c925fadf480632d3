//===- Device.cpp - A bundle's programs and memory on a GPU ---------------===//

#include "Device/Device.h"

#include "Device/Discovery.h"
#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <cstdlib>

namespace llm::runtime {
namespace {

const Kernel &chooseKernel(const std::vector<Kernel> &alternatives,
                           const Adapter &adapter, bool allowMatrices) {
  const Abilities &offers = adapter.offers;
  for (const Kernel &kernel : alternatives)
    if (kernel.threads <= offers.threads &&
        kernel.sharedBytes <= offers.sharedBytes &&
        kernel.getBindingCount() <= offers.buffers &&
        (!kernel.matrix ||
         (allowMatrices && kernel.threads % adapter.subgroupSize == 0 &&
          std::ranges::count(adapter.matrices, kernel.matrix))))
      return kernel;
  fail(LLM_BAD_BUNDLE, alternatives.back().file, ": '", adapter.name,
       "' meets the manifest's needs and yet cannot run this program");
}

std::string_view getChoice(LlmBundleOptions options) {
  const char *choice =
      options.gpu ? options.gpu : std::getenv("LLM_DIALECT_GPU");
  return choice ? choice : "";
}

} // namespace

Device::Device(const DeviceCode &code, LlmBundleOptions options,
               const std::string &bundle)
    : code(code), adapter(chooseAdapter(code, getChoice(options), bundle)),
      memoryLimit(adapter->memoryBytes) {
  if (options.gpuMemoryBytes < 0)
    fail(LLM_INVALID_ARGUMENT, "the limit of GPU memory cannot be negative");
  if (options.gpuMemoryBytes)
    memoryLimit = std::min(memoryLimit, options.gpuMemoryBytes);

  Abilities wanted = code.needs;
  bool allowMatrices = !options.noMatrices && adapter->offers.has("matrices");
  for (const std::vector<Kernel> &alternatives : code.programs) {
    const Kernel &kernel = chooseKernel(alternatives, *adapter, allowMatrices);
    programs.push_back({&kernel, kernel.readCode(), nullptr});
    if (kernel.matrix && !wanted.has("matrices"))
      wanted.features.emplace_back("matrices");
  }
  driver = adapter->open(wanted);
  allocations.reserve(size_t{1} << indexBits);
}

const Device::Program &Device::getProgram(int64_t index) {
  if (index < 0 || index >= std::ssize(programs))
    fail(LLM_BAD_BUNDLE, "the bundle's code launches program ", index,
         " and its manifest lists ", programs.size());
  std::scoped_lock lock(mutex);
  Program &program = programs[index];
  if (!program.compiled)
    program.compiled = driver->compile(*program.kernel, program.code);
  return program;
}

int64_t Device::getAllocationCount() const {
  std::scoped_lock lock(mutex);
  return allocationCount;
}

int64_t Device::getUsedBytes() const {
  std::scoped_lock lock(mutex);
  return usedBytes;
}

void Device::refuse(int64_t bytes, std::string_view purpose,
                    std::string_view reason) const {
  fail(LLM_OUT_OF_MEMORY, "out of memory on '", adapter->name, "': cannot get ",
       bytes, " bytes for ", purpose, ": ", reason);
}

void Device::checkRoom(int64_t bytes, std::string_view purpose) const {
  if (int64_t used = getUsedBytes(); bytes > memoryLimit - used)
    refuse(bytes, purpose, concat(used, " of ", memoryLimit, " are in use"));
}

std::shared_ptr<char> Device::allocate(int64_t bytes,
                                       std::string_view purpose) {
  int64_t maxBytes =
      std::min(adapter->maxAllocationBytes, int64_t{1} << (offsetBits - 1));
  if (bytes > maxBytes - maxBytes % alignment)
    refuse(bytes, purpose, concat("one allocation may have ", maxBytes));
  bytes = alignTo(std::max<int64_t>(bytes, 1), alignment);

  std::unique_lock lock(mutex);
  checkRoom(bytes, purpose);
  size_t index = std::ranges::find(allocations, 0, &Allocation::bytes) -
                 allocations.begin();
  if (index >> indexBits)
    refuse(bytes, purpose, "there are too many allocations");
  allocations.resize(std::max(allocations.size(), index + 1));
  slotCount = allocations.size();
  try {
    allocations[index] = {driver->allocate(bytes), bytes};
  } catch (const Error &error) {
    if (error.status != LLM_OUT_OF_MEMORY)
      throw;
    refuse(bytes, purpose, error.what());
  }
  usedBytes += bytes;
  ++allocationCount;
  lock.unlock();

  return {std::bit_cast<char *>(addressTag | index << offsetBits),
          [this, index](char *) {
            std::scoped_lock lock(mutex);
            usedBytes -= allocations[index].bytes;
            allocations[index] = {};
          }};
}

void Device::refuseRange(const void *address, int64_t bytes) {
  if (!isAddress(address))
    fail(LLM_INVALID_ARGUMENT,
         "the bundle's code was given the host's memory where it needs the "
         "device's; on a device, a model's function runs only in a session");
  fail(LLM_BAD_BUNDLE, "the bundle's code uses ", bytes,
       " bytes that lie outside the device's memory");
}

} // namespace llm::runtime
