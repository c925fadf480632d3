//===- Discovery.cpp - Finds and chooses devices --------------------------===//

#include "Device/Discovery.h"

#include "Error.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace llm::runtime {
namespace {

struct Kind {
  std::string_view name;
  /// Null if the runtime was built without this driver.
  Adapters (*find)();
  /// The value of --device that asks the least of this kind.
  std::string_view modest;
};

constexpr std::array kinds = {
    Kind{"cuda", findCudaAdapters, "cuda"},
#ifdef LLM_RUNTIME_VULKAN
    Kind{"vulkan", findVulkanAdapters, "vulkan:baseline"},
#else
    Kind{"vulkan", nullptr, ""},
#endif
#ifdef LLM_RUNTIME_OPENCL
    Kind{"opencl", findOpenCLAdapters, "opencl"},
#else
    Kind{"opencl", nullptr, ""},
#endif
};

/// At least one device, the best first.
Adapters findAdapters(const Kind &kind) {
  if (!kind.find)
    fail(LLM_NO_DEVICE, "this runtime was built without its ", kind.name,
         " driver");
  Adapters adapters = kind.find();
  if (adapters.empty())
    fail(LLM_NO_DEVICE, "no ", kind.name, " device was found");
  std::multimap<Adapter::Type, std::unique_ptr<Adapter>> ranked;
  for (std::unique_ptr<Adapter> &adapter : adapters)
    ranked.emplace(adapter->type, std::move(adapter));
  adapters.clear();
  for (auto &[type, adapter] : ranked)
    adapters.push_back(std::move(adapter));
  return adapters;
}

/// Empty if `offers` meets `needs`.
std::string describeShortfall(const Abilities &needs, const Abilities &offers) {
  std::string text;
  auto add = [&](const auto &...parts) {
    text += concat(text.empty() ? "" : ", and ", parts...);
  };
  if (Architecture wanted = needs.architecture;
      wanted.isSpecific ? offers.architecture.capability != wanted.capability
                        : offers.architecture.capability < wanted.capability)
    add("is ", offers.architecture.getName(), " where ", wanted.getName(),
        wanted.isSpecific ? "" : " or later", " is needed");
  for (const std::string &feature : needs.features)
    if (!offers.has(feature))
      add("lacks the feature ", feature);
  for (const Limit &limit : limits)
    if (offers.*limit.value < needs.*limit.value)
      add("allows ", offers.*limit.value, " ", limit.unit, " where ",
          needs.*limit.value, " are needed");
  return text;
}

std::string toLower(std::string_view text) {
  std::string lower;
  for (unsigned char letter : text)
    lower += static_cast<char>(std::tolower(letter));
  return lower;
}

std::unique_ptr<Adapter> &findChoice(Adapters &adapters,
                                     std::string_view choice) {
  bool isNumber = choice.size() == 1 && std::isdigit(choice[0]);
  std::string names;
  for (size_t index = 0; index < adapters.size(); ++index) {
    const std::string &name = adapters[index]->name;
    if (isNumber ? choice == std::to_string(index)
                 : toLower(name).find(toLower(choice)) != std::string::npos)
      return adapters[index];
    names += concat(index ? ", " : "", index, " '", name, "'");
  }
  fail(LLM_NO_DEVICE, "no device matches '", choice,
       "', given by --gpu or LLM_DIALECT_GPU; there are: ", names);
}

std::unique_ptr<Adapter> &findBest(Adapters &adapters, const Abilities &needs) {
  // An emulator is no silent substitute for a GPU that falls short.
  for (std::unique_ptr<Adapter> &adapter : adapters)
    if (adapter->type != Adapter::Type::Cpu &&
        describeShortfall(needs, adapter->offers).empty())
      return adapter;
  return adapters.front();
}

nlohmann::ordered_json describe(const Adapter &adapter, std::string_view kind,
                                size_t index) {
  constexpr std::array types = {"discrete", "integrated", "other", "cpu"};
  nlohmann::ordered_json json = {
      {"kind", kind},
      {"index", index},
      {"name", adapter.name},
      {"type", types[static_cast<size_t>(adapter.type)]},
      {"driver", adapter.driverName},
      {"memory_bytes", adapter.memoryBytes},
      {"subgroup_size", adapter.subgroupSize},
      {"matrices", adapter.matrices},
      {"features", adapter.offers.features}};
  if (adapter.offers.architecture.capability)
    json["architecture"] = adapter.offers.architecture.getName();
  for (const Limit &limit : limits)
    json[limit.key] = adapter.offers.*limit.value;
  return json;
}

} // namespace

void checkDeviceKind(std::string_view kind, const std::string &bundle) {
  if (std::ranges::count(kinds, kind, &Kind::name) == 0)
    fail(LLM_BAD_BUNDLE, bundle, ": the bundle is for the device '", kind,
         "', which this runtime does not drive; compile it again with `llmc "
         "compile MODEL --device cpu` or `--device vulkan`");
}

std::unique_ptr<Adapter> chooseAdapter(const DeviceCode &code,
                                       std::string_view choice,
                                       const std::string &bundle) {
  const auto *kind = std::ranges::find(kinds, code.kind, &Kind::name);
  Adapters adapters;
  try {
    adapters = findAdapters(*kind);
  } catch (const Error &error) {
    fail(LLM_NO_DEVICE, bundle, ": the bundle is for the device '", code.name,
         "', but ", error.what(),
         "; install the GPU's driver, or compile the bundle again with `llmc "
         "compile MODEL --device cpu`");
  }

  std::unique_ptr<Adapter> &adapter = choice.empty()
                                          ? findBest(adapters, code.needs)
                                          : findChoice(adapters, choice);
  std::string shortfall = describeShortfall(code.needs, adapter->offers);
  if (!shortfall.empty())
    fail(LLM_NO_DEVICE, bundle, ": the bundle is for the device '", code.name,
         "', but '", adapter->name, "' ", shortfall,
         "; compile it again with `llmc compile MODEL --device ",
         code.name == kind->modest ? "cpu" : kind->modest, "`");
  return std::move(adapter);
}

std::string listDevices() {
  using Document = nlohmann::ordered_json;
  Document devices = Document::array(), unavailable = Document::object();
  for (const Kind &kind : kinds) {
    try {
      size_t index = 0;
      for (const std::unique_ptr<Adapter> &adapter : findAdapters(kind))
        devices.push_back(describe(*adapter, kind.name, index++));
    } catch (const Error &error) {
      unavailable[std::string(kind.name)] = error.what();
    }
  }
  return Document{{"gpus", devices}, {"unavailable", unavailable}}.dump(
      2, ' ', false, Document::error_handler_t::replace);
}

} // namespace llm::runtime
