//===- Manifest.cpp - The description of a bundle -------------------------===//

#include "Manifest.h"

#include "Device/Discovery.h"
#include "Json.h"
#include "Mapping.h"
#include "Tensor.h"

#include <algorithm>

namespace llm::runtime {
namespace {

LlmDType readDType(const Json &json) {
  std::string name = json.asString();
  for (size_t index = 0; index < dtypes.size(); ++index)
    if (name == dtypes[index].name)
      return static_cast<LlmDType>(index);
  json.reject("is the unknown type \"", name, "\"");
}

std::string readFileName(const Json &json, const std::string &folder) {
  std::string name = json.asString();
  if (name.empty() || name.find('/') != std::string::npos)
    json.reject("must name a file in the bundle's folder, not \"", name, "\"");
  return folder + "/" + name;
}

std::vector<Variant> readVariants(const Json &list) {
  std::vector<Variant> variants;
  for (const Json &json : list.asArray()) {
    variants.push_back({json["name"].asString(), {}});
    for (const Json &feature : json["features"].asArray())
      variants.back().features.push_back(feature.asString());
  }
  if (variants.empty() || !variants[0].features.empty())
    list.reject("must start with a variant that needs no feature");
  return variants;
}

std::vector<LlmTensor> readTypes(const Json &list) {
  std::vector<LlmTensor> types;
  for (const Json &json : list.asArray()) {
    LlmTensor type{readDType(json["dtype"]), 0, {}};
    for (const Json &size : json["shape"].asArray()) {
      if (type.rank == LLM_MAX_RANK)
        json.reject("has more than ", LLM_MAX_RANK, " axes");
      type.buffer.shape[type.rank++] =
          size.asInteger(dynamicSize, maxMappingBytes);
    }
    types.push_back(type);
  }
  return types;
}

std::vector<Site> readSites(const Json &list) {
  std::vector<Site> sites;
  for (const Json &json : list.asArray()) {
    auto get = [&](const char *key, int64_t absent) {
      return json.has(key) ? json[key].asInteger(0, INT64_MAX) : absent;
    };
    auto amount = [&](const char *key) {
      return static_cast<double>(get(key, 0));
    };
    sites.push_back({json["kernel"].asString(), json["ops"].asString(),
                     json["location"].asString(), amount("bytes"),
                     amount("row_bytes"), amount("row_macs"),
                     amount("key_bytes"), amount("key_macs"), get("window", 0),
                     get("positions", -1)});
  }
  return sites;
}

/// Whether a session can call `function`, for any batch and any capacity.
bool isModelFunction(const Function &function, const Model &model) {
  int64_t endOfCaches = std::ssize(function.inputs) - (model.shortContext > 0);
  int64_t caches = endOfCaches - Model::FirstCacheIn;
  if (caches < 0 ||
      std::ssize(function.outputs) != Model::FirstCacheOut + caches)
    return false;

  for (int index = 0; index < std::ssize(function.inputs); ++index) {
    const LlmTensor &type = function.inputs[index];
    const int64_t *shape = type.buffer.shape;
    int dynamicAxes = index == Model::PageTable ? 2 : 1;
    if ((index < Model::FirstCacheIn || index == endOfCaches) &&
        (type.dtype != LLM_I32 || type.rank != dynamicAxes))
      return false;
    if (type.rank < dynamicAxes)
      return false;
    for (int axis = 0; axis < type.rank; ++axis)
      if (axis < dynamicAxes ? shape[axis] != dynamicSize : shape[axis] <= 0)
        return false;
  }
  return hasType({LLM_F32, 2, {nullptr, {1, model.vocabSize}}},
                 function.outputs[Model::Logits]);
}

bool isSampler(const Function &function, const Model &model) {
  auto list = [](LlmDType dtype) {
    return LlmTensor{dtype, 1, {nullptr, {1}}};
  };
  std::array inputs = {LlmTensor{LLM_F32, 2, {nullptr, {1, model.vocabSize}}},
                       list(LLM_I64),
                       LlmTensor{LLM_I32, 0, {}},
                       LlmTensor{LLM_F32, 0, {}},
                       LlmTensor{LLM_I32, 0, {}},
                       LlmTensor{LLM_I64, 0, {}}};
  return function.name == "llm.sample" &&
         std::ranges::equal(inputs, function.inputs, hasType) &&
         std::ranges::equal(std::array{list(LLM_I32)}, function.outputs,
                            hasType);
}

Model readModel(const Json &json, const std::vector<Function> &functions) {
  Model model{};
  model.vocabSize = json["vocab_size"].asInteger(1, INT32_MAX);
  model.maxSeqLen = json["max_seq_len"].asInteger(1, INT32_MAX);
  model.pageSize = json["page_size"].asInteger(1, INT32_MAX);
  model.isRecurrent = json.has("recurrent") && json["recurrent"].asBoolean();
  if (json.has("short_context"))
    model.shortContext = json["short_context"].asInteger(0, INT32_MAX);
  if (json.has("end_tokens"))
    for (const Json &token : json["end_tokens"].asArray())
      model.endTokens.push_back(
          static_cast<int32_t>(token.asInteger(0, INT32_MAX)));

  std::string name = json["function"].asString();
  auto function = std::ranges::find(functions, name, &Function::name);
  if (function == functions.end())
    json["function"].reject("names the missing function \"", name, "\"");
  if (!isModelFunction(*function, model))
    json["function"].reject("names \"", name,
                            "\", which lacks the signature of a model with ",
                            model.vocabSize, " tokens in its vocabulary");
  model.function = function - functions.begin();
  for (size_t index = 0; index < functions.size(); ++index)
    if (isSampler(functions[index], model))
      model.sampler = index;
  return model;
}

} // namespace

Manifest Manifest::read(const std::string &folder) {
  std::string path = folder + "/manifest.json";
  Json json = Json::parse(Mapping::openFile(path).text(), path);

  int64_t version = json["format_version"].asInteger(1, INT32_MAX);
  if (version > formatVersion)
    fail(LLM_BAD_BUNDLE, path, ": the bundle has format version ", version,
         " and this runtime reads up to version ", formatVersion,
         "; update the runtime, or compile the bundle again with the `llmc "
         "compile` that came with it");

  Manifest manifest;
  if (std::string kind = json["device"]["kind"].asString(); kind != "cpu") {
    checkDeviceKind(kind, folder);
    manifest.device = DeviceCode::read(json["device"], folder);
  }
  Json target = json["target"];
  manifest.target.triple = target["triple"].asString();
  manifest.target.cpu = target["cpu"].asString();
  for (const Json &feature : target["features"].asArray())
    manifest.target.features.push_back(feature.asString());
  if (target.has("variants"))
    manifest.target.variants = readVariants(target["variants"]);

  manifest.code = json["code"].asString();
  manifest.library = readFileName(json["library"], folder);
  if (json.has("weights_file"))
    manifest.weightsFile = readFileName(json["weights_file"], folder);
  for (const Json &weight : json["weights"].asArray())
    manifest.weights.push_back({weight["name"].asString(),
                                weight["bytes"].asInteger(0, maxMappingBytes),
                                readDType(weight["dtype"])});
  for (const Json &function : json["functions"].asArray())
    manifest.functions.push_back(
        {function["name"].asString(), function["symbol"].asString(),
         readTypes(function["inputs"]), readTypes(function["outputs"])});
  if (json.has("sites"))
    manifest.sites = readSites(json["sites"]);
  if (json.has("model"))
    manifest.model = readModel(json["model"], manifest.functions);
  return manifest;
}

} // namespace llm::runtime
