//===- Adapter.cpp - NVIDIA GPUs and their limits -------------------------===//

#include "CUDA/CUDA.h"

#include "Error.h"

namespace llm::runtime {
namespace cuda {
namespace {

constexpr int minCapability = 80;
constexpr int64_t parameterBytes = 4096;

struct CudaAdapter : Adapter {
  explicit CudaAdapter(int index);

  std::unique_ptr<Driver> open(const Abilities &wanted) const override {
    return std::make_unique<CudaDriver>(device, wanted);
  }

  int device = 0;
};

CudaAdapter::CudaAdapter(int index) {
  constexpr std::string_view action = "describe a GPU";
  check(api().cuDeviceGet(&device, index), action);
  auto query = [&](DeviceAttribute attribute) {
    int value = 0;
    check(api().cuDeviceGetAttribute(&value, attribute, device), action);
    return value;
  };
  std::array<char, 256> text{};
  check(api().cuDeviceGetName(text.data(), text.size() - 1, device), action);
  size_t bytes = 0;
  check(api().cuDeviceTotalMem(&bytes, device), action);

  name = text.data();
  driverName = describeVersion(api().version);
  type = query(DeviceAttribute::Integrated) ? Type::Integrated : Type::Discrete;
  memoryBytes = maxAllocationBytes = static_cast<int64_t>(bytes);
  subgroupSize = 32;
  offers.architecture.capability =
      10 * query(DeviceAttribute::Major) + query(DeviceAttribute::Minor);
  offers.features = {"f16",      "i8",        "i16",      "i64",
                     "storage8", "storage16", "subgroups"};
  offers.threads = query(DeviceAttribute::MaxThreads);
  offers.sharedBytes = query(DeviceAttribute::MaxSharedBytes);
  offers.buffers = parameterBytes / int64_t{sizeof(Address)};
  offers.constantBytes = parameterBytes;
  // A program's indices have 32 bits.
  offers.bufferBytes = int64_t{1} << 31;
}

} // namespace
} // namespace cuda

Adapters findCudaAdapters() {
  using namespace cuda;
  if (Result result = api().cuInit(0); result == Result::NoDevice)
    return {};
  else if (result != Result::Success)
    fail(LLM_NO_DEVICE, "the NVIDIA driver does not start: ", describe(result));
  int count = 0;
  check(api().cuDeviceGetCount(&count), "count the GPUs");

  Adapters adapters;
  std::string tooOld;
  for (int index = 0; index < count; ++index) {
    auto adapter = std::make_unique<CudaAdapter>(index);
    Architecture architecture = adapter->offers.architecture;
    if (architecture.capability >= minCapability)
      adapters.push_back(std::move(adapter));
    else
      tooOld = concat("'", adapter->name, "' is too old: it is ",
                      architecture.getName(), ", and sm_", minCapability,
                      " or later is needed");
  }
  if (adapters.empty() && !tooOld.empty())
    fail(LLM_NO_DEVICE, tooOld);
  return adapters;
}

} // namespace llm::runtime
