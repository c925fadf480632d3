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

static int64_t readGroupSize(const Config &config, StringRef key) {
  if (config.isInteger(key, -1))
    return 0;
  int64_t size = config.getSize(key, 128);
  if (size % 4 == 0)
    return size;
  config.fail(key, "must be a multiple of 4, or -1");
  return 0;
}

static void readGPTQ(const Config &config, Storage &storage) {
  static constexpr struct {
    StringLiteral name, zeros;
  } kFormats[] = {{"gptq", "gptq_zeros"}, {"gptq_v2", "gptq_v2_zeros"}};
  int64_t bits = config.getSize("bits", {}, 8);
  if (!llvm::is_contained({2, 3, 4, 8}, bits)) {
    config.fail("bits", "must be 2, 3, 4 or 8, but is " + Twine(bits));
    bits = 4;
  }
  config.requireDefault("is_marlin_format", false);
  for (StringRef key : {"adapter", "rotation"})
    if (config.has(key))
      config.fail(key, "is not supported");
  StringRef format = config.pick({"checkpoint_format", "format"});
  storage.scheme = Storage::kGPTQ;
  storage.packing = {bits, readGroupSize(config, "group_size"), "gptq_codes",
                     config.choose(format, kFormats, "gptq").zeros,
                     config.getFlag("desc_act", false)};
}

static void readAWQ(const Config &config, Storage &storage) {
  static constexpr Name kLayouts[] = {{"gemm"}, {"GEMM"}};
  for (StringRef key : {"version", "format", "checkpoint_format"})
    config.choose(key, kLayouts, "gemm");
  // Other back ends only choose a kernel.
  if (config.getString("backend", "") == "llm-awq")
    config.fail("backend", "is \"llm-awq\", whose layout is not supported");
  config.requireDefault(config.pick({"w_bit", "bits"}), 4);
  config.requireDefault("zero_point", true);
  storage.scheme = Storage::kAWQ;
  storage.packing = {
      4, readGroupSize(config, config.pick({"q_group_size", "group_size"})),
      "awq", "awq"};
}

Storage Storage::readHuggingFace(const Config &config, StringRef folder,
                                 FirstError &errors) {
  static constexpr struct {
    StringLiteral name;
    void (*read)(const Config &, Storage &);
    /// Where early quantizers left their settings.
    StringLiteral file = "";
  } kMethods[] = {{"fp8", readFP8},
                  {"fbgemm_fp8", readFP8},
                  {"compressed-tensors", readCompressedTensors},
                  {"gptq", readGPTQ, "quantize_config.json"},
                  {"awq", readAWQ, "quant_config.json"}};
  Storage storage;
  StringRef key = config.pick({"quantization_config", "compression_config"});
  if (config.has(key)) {
    Config section = config.getSection(key);
    section.choose("quant_method", kMethods).read(section, storage);
    return storage;
  }
  for (const auto &method : kMethods)
    if (std::string path = joinPath(folder, method.file);
        !method.file.empty() && isPresent(path))
      method.read(Config(path, errors), storage);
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
          .scheme = config.choose("quantization", kSchemes).name};
}
