//===- Storage.cpp - How a checkpoint keeps its matrices ------------------===//
//
// Settings for activations and for the cache are not read, since those stay
// wide here.
//
//===----------------------------------------------------------------------===//

#include "Storage.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
struct Name {
  StringLiteral name;
};
} // namespace

static void addBlock(const Config &config, StringRef key, Storage::Block block,
                     Storage &storage) {
  if (block[1] % 4)
    config.fail(key, "must span a multiple of 4 columns");
  else
    storage.blocks.push_back(block);
}

static void readFP8(const Config &config, Storage &storage) {
  static constexpr struct {
    StringLiteral name, scheme;
  } kFormats[] = {{"e4m3", Storage::kE4M3}, {"e5m2", Storage::kE5M2}};
  storage.scheme = config.choose("fmt", kFormats, "e4m3").scheme;
  StringRef key = "weight_block_size";
  if (config.has(key))
    addBlock(config, key, config.getSizePair(key), storage);
}

static void readCompressedTensors(const Config &config, Storage &storage) {
  static constexpr Name kFormats[] = {{"float-quantized"}, {"naive-quantized"}};
  static constexpr Name kTypes[] = {{"float"}};
  static constexpr Name kStrategies[] = {
      {"tensor"}, {"channel"}, {"group"}, {"block"}};
  config.choose("format", kFormats, "float-quantized");
  config.getSection("sparsity_config").requireDefault("format", "dense");
  config.requireDefault("transform_config", llvm::json::Object());
  storage.scheme = Storage::kE4M3;

  Config groups = config.getSection("config_groups");
  for (StringRef name : groups.getKeys()) {
    Config weights = groups.getSection(name).getSection("weights");
    if (weights.isEmpty())
      continue;
    weights.choose("type", kTypes, "int");
    weights.requireDefault("num_bits", 8);
    weights.requireDefault("symmetric", true);
    StringRef strategy = weights.choose("strategy", kStrategies, "tensor").name;
    if (strategy == "block")
      addBlock(weights, "block_structure",
               weights.getSizePair("block_structure"), storage);
    else if (strategy == "group")
      addBlock(weights, "group_size", {1, weights.getSize("group_size")},
               storage);
  }
}

Storage Storage::readHuggingFace(const Config &config) {
  static constexpr struct {
    StringLiteral name;
    void (*read)(const Config &, Storage &);
  } kMethods[] = {{"fp8", readFP8},
                  {"fbgemm_fp8", readFP8},
                  {"compressed-tensors", readCompressedTensors}};
  Storage storage;
  StringRef key = config.pick({"quantization_config", "compression_config"});
  if (config.has(key)) {
    Config section = config.getSection(key);
    section.choose("quant_method", kMethods).read(section, storage);
  }
  return storage;
}

Storage Storage::readMLC(const Config &config) {
  static constexpr Name kSchemes[] = {
      {"q0f16"},   {"q0bf16"},  {"q0f32"},   {"q3f16_0"}, {"q3f16_1"},
      {"q4f16_0"}, {"q4f16_1"}, {"q4f32_1"}, {kE4M3},     {kE5M2}};
  // MLC-LLM rearranges each family's tensors in a way of its own.
  static constexpr Name kFamilies[] = {{"llama"}};
  config.choose("model_type", kFamilies);
  return {.isMLC = true,
          .scheme = config.choose("quantization", kSchemes).name,
          .blocks = {}};
}
