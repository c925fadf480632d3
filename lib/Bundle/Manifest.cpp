//===- Manifest.cpp - A bundle's manifest.json ----------------------------===//

#include "Manifest.h"

#include "LLMDialect/IR/Variants.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Dtypes.h"
#include "LLMDialect/Target/Machine.h"
#include "WeightsFile.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

static constexpr int kFormatVersion = 2;

/// The `dtype` and `shape` of a tensor or a scalar that `owner` has.
static Expected<json::Object> describeType(Type type, const Twine &owner) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  std::optional<std::string> dtype = getDtype(element);
  if (!dtype || (tensor && tensor.getRank() > LLM_MAX_RANK))
    return llvm::createStringError(llvm::formatv(
        "{0} has the type {1}, which a bundle cannot hold", owner, type));

  json::Array shape;
  if (tensor)
    for (int64_t size : tensor.getShape())
      shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
  return json::Object{{"dtype", *dtype}, {"shape", std::move(shape)}};
}

static Expected<json::Object> describeWeight(StoredWeightAttr weight) {
  StringRef name = weight.getName();
  auto quantized = dyn_cast<QuantizedType>(weight.getType());
  Type type = weight.getType();
  if (quantized) {
    SchemeAttr scheme = quantized.getScheme();
    type = RankedTensorType::get(weight.getShape(),
                                 scheme.isInteger() ? scheme.getScaleType()
                                                    : scheme.getElementType());
  }
  Expected<json::Object> object = describeType(type, "weight '" + name + "'");
  if (!object)
    return object;
  (*object)["name"] = name;
  (*object)["bytes"] = getStoredBytes(weight);
  if (quantized) {
    SchemeAttr scheme = quantized.getScheme();
    (*object)["scheme"] = scheme.getName().empty()
                              ? llvm::formatv("{0}", Attribute(scheme)).str()
                              : scheme.getName().str();
  }
  return object;
}

static Expected<json::Object> describeFunction(EntryAttr entry,
                                               StringRef symbol) {
  FunctionType signature = entry.getSignature();
  json::Array inputs, outputs;
  for (auto [types, list] : {std::pair(signature.getInputs(), &inputs),
                             std::pair(signature.getResults(), &outputs)}) {
    for (auto [index, type] : llvm::enumerate(types)) {
      Expected<json::Object> object = describeType(
          type, "a value of function '" + entry.getName().getValue() + "'");
      if (!object)
        return object;
      if (list == &inputs)
        (*object)["mutable"] =
            llvm::is_contained(entry.getMutableInputs().asArrayRef(), index);
      list->push_back(std::move(*object));
    }
  }
  return json::Object{{"name", entry.getName().getValue()},
                      {"symbol", symbol},
                      {"inputs", std::move(inputs)},
                      {"outputs", std::move(outputs)}};
}

static json::Object describeModel(ModelAttr model, StringRef function) {
  auto getOr = [](StringAttr attr, StringRef fallback) {
    return attr ? attr.getValue() : fallback;
  };
  return json::Object{
      {"function", function},
      {"architecture", model.getArchitecture()},
      {"vocab_size", model.getVocabSize()},
      {"max_seq_len", model.getMaxSeqLen()},
      {"page_size", model.getPageSize()},
      {"recurrent", model.getRecurrent()},
      {"short_context", model.getShortContext()},
      {"end_tokens", json::Array(model.getEndTokens().asArrayRef())},
      {"quantization", getOr(model.getQuantization(), "none")},
      {"activations", getOr(model.getActivations(), "f32")}};
}

static json::Object describeSite(SiteAttr site) {
  json::Object object{{"kernel", site.getKernel().getValue()},
                      {"ops", site.getOps().getValue()},
                      {"location", site.getLocation().getValue()}};
  for (auto [key, value] : {std::pair("bytes", site.getBytes()),
                            std::pair("row_bytes", site.getRowBytes()),
                            std::pair("row_macs", site.getRowMacs()),
                            std::pair("key_bytes", site.getKeyBytes()),
                            std::pair("key_macs", site.getKeyMacs()),
                            std::pair("window", site.getWindow())})
    if (value > 0)
      object[key] = value;
  if (site.getPositions() >= 0)
    object["positions"] = site.getPositions();
  return object;
}

static json::Array describeEmulation(ModuleOp module, TargetAttr target) {
  json::Array lines;
  if (ArrayAttr list =
          LLMDialect::EmulatedAttrHelper(module.getContext()).getAttr(module))
    lines = json::Array(list.getAsValueRange<StringAttr>());
  if (target.getGpu() && hasNativeFP8(target.getGpu()))
    return lines;

  // Schedules decode these themselves, so legalization may never see them.
  SetVector<Type> codes;
  for (StoredWeightAttr weight : getStoredWeights(module))
    if (auto type = dyn_cast<QuantizedType>(weight.getType());
        type && type.getScheme().isCoded() && !type.getScheme().isInteger())
      codes.insert(type.getScheme().getElementType());
  for (Type type : codes)
    lines.push_back(llvm::formatv("{0} weights: inline conversions", type));
  return lines;
}

static json::Array describeVariants(MachineAttr host) {
  json::Array variants;
  for (const Variant &variant : getVariants(host))
    variants.push_back(
        json::Object{{"name", variant.getName()},
                     {"features", json::Array(variant.features)}});
  return variants;
}

ModelAttr llm::findModel(ModuleOp module) {
  for (Operation &op : *module.getBody())
    if (ModelAttr model =
            LLMDialect::ModelAttrHelper(module.getContext()).getAttr(&op))
      return model;
  return {};
}

Expected<json::Object> llm::buildManifest(ModuleOp module, TargetAttr target,
                                          bool withWeights) {
  MachineAttr host = target.getHost();
  json::Object manifest{
      {"format_version", kFormatVersion},
      {"target", json::Object{{"triple", host.getTriple()},
                              {"cpu", host.getCpu()},
                              {"features", json::Array(getFeatureNames(host))},
                              {"variants", describeVariants(host)}}},
      {"weights_file", withWeights ? json::Value(kWeightsFile) : nullptr}};

  json::Array weights, functions;
  for (StoredWeightAttr weight : getStoredWeights(module)) {
    weights.push_back(nullptr);
    if (Error error = describeWeight(weight).moveInto(weights.back()))
      return error;
  }

  MLIRContext *context = module.getContext();
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    EntryAttr entry = LLMDialect::EntryAttrHelper(context).getAttr(function);
    if (!entry)
      continue;
    functions.push_back(nullptr);
    if (Error error = describeFunction(entry, function.getName())
                          .moveInto(functions.back()))
      return error;
    ModelAttr model = LLMDialect::ModelAttrHelper(context).getAttr(function);
    if (model &&
        !manifest.try_emplace("model", describeModel(model, entry.getName()))
             .second)
      return llvm::createStringError("a bundle holds one model, but several "
                                     "functions have 'llm.model'");
  }
  if (functions.empty())
    return llvm::createStringError("the input has no public function");

  json::Array sites;
  if (ArrayAttr list = LLMDialect::SitesAttrHelper(context).getAttr(module))
    for (SiteAttr site : list.getAsRange<SiteAttr>())
      sites.push_back(describeSite(site));
  manifest["sites"] = std::move(sites);
  manifest["emulated"] = describeEmulation(module, target);
  manifest["weights"] = std::move(weights);
  manifest["functions"] = std::move(functions);
  return manifest;
}
