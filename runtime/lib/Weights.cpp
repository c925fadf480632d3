//===- Weights.cpp - A bundle's weights in memory -------------------------===//

#include "Weights.h"

#include "Device/Device.h"
#include "Json.h"
#include "Tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace llm::runtime {
namespace {

constexpr int64_t weightAlignment = 64;
/// Weights go to a device in pieces of this size, so the host holds few.
constexpr int64_t pieceBytes = int64_t{8} << 20;
/// A random weight on a device repeats after this many bytes.
constexpr int64_t randomPeriod = int64_t{1} << 20;
/// Drivers allow few allocations, so weights share blocks of about this size.
constexpr int64_t blockBytes = int64_t{256} << 20;

Weights mapFile(const std::string &path, std::span<const Weight> weights) {
  Weights result{Mapping::openFile(path), {}, {}};
  const Mapping &file = result.memory;
  file.preferHugePages();

  uint64_t headerBytes = 0;
  constexpr int64_t prefixBytes = sizeof(headerBytes);
  std::memcpy(&headerBytes, file.data(), std::min(prefixBytes, file.size()));
  if (file.size() < prefixBytes ||
      headerBytes > static_cast<uint64_t>(file.size() - prefixBytes))
    fail(LLM_BAD_BUNDLE, path,
         ": not a safetensors file, or cut off in its header");
  Json header = Json::parse(file.text().substr(prefixBytes, headerBytes), path);
  int64_t dataStart = prefixBytes + static_cast<int64_t>(headerBytes);

  for (const Weight &weight : weights) {
    if (!header.has(weight.name))
      fail(LLM_BAD_BUNDLE, path, ": the tensor '", weight.name, "' is missing");
    Json range = header[weight.name]["data_offsets"];
    std::vector<Json> offsets = range.asArray();
    if (offsets.size() != 2)
      range.reject("must have two elements");
    int64_t begin = dataStart + offsets[0].asInteger(0, maxMappingBytes);
    int64_t end = dataStart + offsets[1].asInteger(0, maxMappingBytes);
    if (end - begin != weight.bytes)
      fail(LLM_BAD_BUNDLE, path, ": the tensor '", weight.name, "' has ",
           end - begin, " bytes and the manifest says ", weight.bytes);
    if (end > file.size())
      fail(LLM_BAD_BUNDLE, path, ": the file is cut off at byte ", file.size(),
           ", and the tensor '", weight.name, "' ends at ", end);
    if (begin % weightAlignment != 0)
      fail(LLM_BAD_BUNDLE, path, ": the tensor '", weight.name,
           "' does not start at a multiple of ", weightAlignment, " bytes");
    result.addresses.push_back(file.data() + begin);
  }
  return result;
}

/// Continues the one sequence that `state` is at.
void fillRandom(char *memory, int64_t bytes, DTypeInfo dtype, uint64_t &state) {
  auto *word = reinterpret_cast<uint64_t *>(memory);
  uint64_t counter = state;
  for (uint64_t *end = word + alignTo(bytes, weightAlignment) / 8; word != end;
       ++word) {
    // A counter and one round of mixing keep up with memory; <random> does not.
    counter += 0x9e3779b97f4a7c15;
    uint64_t random = (counter ^ (counter >> 30)) * 0xbf58476d1ce4e5b9;
    *word = ((random ^ (random >> 31)) & dtype.randomBits) | dtype.fixedBits;
  }
  state = counter;
}

Weights makeRandom(std::span<const Weight> weights) {
  int64_t total = 0;
  for (const Weight &weight : weights)
    total = std::min(total + alignTo(weight.bytes, weightAlignment),
                     maxMappingBytes + 1);
  Weights result{Mapping::allocate(total, "random weights"), {}, {}};

  char *next = result.memory.data();
  uint64_t state = 0;
  for (const Weight &weight : weights) {
    result.addresses.push_back(next);
    fillRandom(next, weight.bytes, dtypes[weight.dtype], state);
    next += alignTo(weight.bytes, weightAlignment);
  }
  return result;
}

Weights allocateOn(Device &device, std::span<const Weight> weights) {
  auto getRoom = [](const Weight &weight) {
    return alignTo(weight.bytes, Device::alignment);
  };
  int64_t most = std::min(blockBytes, device.getAdapter().maxAllocationBytes);
  Weights result;
  while (!weights.empty()) {
    size_t count = 1;
    int64_t bytes = getRoom(weights.front());
    while (count < weights.size() && bytes + getRoom(weights[count]) <= most)
      bytes += getRoom(weights[count++]);
    result.deviceMemory.push_back(device.allocate(bytes, "weights"));
    char *next = result.deviceMemory.back().get();
    for (const Weight &weight : weights.first(count))
      result.addresses.push_back(std::exchange(next, next + getRoom(weight)));
    weights = weights.subspan(count);
  }
  return result;
}

/// `getPiece(weight, offset, bytes)` gives the address of some of a weight. It
/// is asked for the first `period` bytes, which the device repeats.
template <typename Source>
Weights upload(Device &device, std::span<const Weight> weights, int64_t period,
               Source getPiece) {
  Weights result = allocateOn(device, weights);
  std::unique_ptr<DeviceQueue> queue = device.createQueue();
  for (size_t index = 0; index < weights.size(); ++index) {
    const char *start = static_cast<const char *>(result.addresses[index]);
    int64_t total = weights[index].bytes, given = std::min(total, period);
    for (int64_t done = 0; done < given; done += pieceBytes) {
      int64_t bytes = std::min(pieceBytes, given - done);
      queue->upload(device.resolve(start + done, bytes),
                    getPiece(index, done, bytes));
    }
    for (int64_t done = given; done < total; done *= 2) {
      int64_t bytes = std::min(done, total - done);
      queue->copy(device.resolve(start + done, bytes),
                  device.resolve(start, bytes));
    }
  }
  queue->finish();
  return result;
}

Weights uploadRandom(Device &device, std::span<const Weight> weights) {
  Mapping piece = Mapping::allocate(randomPeriod, "random weights");
  uint64_t state = 0;
  return upload(
      device, weights, randomPeriod, [&](size_t index, int64_t, int64_t bytes) {
        fillRandom(piece.data(), bytes, dtypes[weights[index].dtype], state);
        return piece.data();
      });
}

Weights uploadFile(Device &device, std::span<const Weight> weights,
                   const Weights &file) {
  return upload(device, weights, maxMappingBytes,
                [&](size_t index, int64_t offset, int64_t) {
                  file.memory.evict();
                  return static_cast<const char *>(file.addresses[index]) +
                         offset;
                });
}

} // namespace

Weights Weights::load(const std::optional<std::string> &path,
                      std::span<const Weight> weights, Device *device) {
  if (!path)
    return device ? uploadRandom(*device, weights) : makeRandom(weights);
  Weights file = mapFile(*path, weights);
  if (device)
    return uploadFile(*device, weights, file);
  // A file read from disk arrives in huge pages. One that was just written is
  // still cached in small ones, and collapsing it serves later runs too.
  file.memory.populate();
  file.memory.collapse(0, file.memory.size());
  return file;
}

} // namespace llm::runtime
