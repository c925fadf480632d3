//===- Weights.cpp - A bundle's weights in memory -------------------------===//

#include "Weights.h"

#include "Json.h"
#include "Tensor.h"

#include <algorithm>
#include <cstring>

namespace llm::runtime {

constexpr int64_t weightAlignment = 64;

Weights Weights::map(const std::string &path, std::span<const Weight> weights) {
  Weights result{Mapping::openFile(path), {}};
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

  // A file read from disk arrives in huge pages. One that was just written is
  // still cached in small ones, and collapsing it serves later runs too.
  file.populate();
  file.collapse(0, file.size());
  return result;
}

Weights Weights::makeRandom(std::span<const Weight> weights) {
  int64_t total = 0;
  for (const Weight &weight : weights)
    total = std::min(total + alignTo(weight.bytes, weightAlignment),
                     maxMappingBytes + 1);
  Weights result{Mapping::allocate(total, "random weights"), {}};

  auto *word = reinterpret_cast<uint64_t *>(result.memory.data());
  uint64_t state = 0;
  for (const Weight &weight : weights) {
    result.addresses.push_back(word);
    DTypeInfo dtype = dtypes[weight.dtype];
    uint64_t *end = word + alignTo(weight.bytes, weightAlignment) / 8;
    for (; word != end; ++word) {
      // A counter and one round of mixing keep up with memory; <random> does
      // not.
      state += 0x9e3779b97f4a7c15;
      uint64_t random = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
      *word = ((random ^ (random >> 31)) & dtype.randomBits) | dtype.fixedBits;
    }
  }
  return result;
}

} // namespace llm::runtime
