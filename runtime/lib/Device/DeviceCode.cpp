//===- DeviceCode.cpp - A manifest's device entry -------------------------===//

#include "Device/DeviceCode.h"

#include "Json.h"
#include "Mapping.h"

#include <algorithm>
#include <charconv>

namespace llm::runtime {
namespace {

constexpr int64_t maxArguments = 1024;

CodeFile readCodeFile(const Json &json, const std::string &folder) {
  constexpr std::string_view prefix = "kernels/";
  std::string file = json["file"].asString();
  if (!file.starts_with(prefix) || file.rfind('/') >= prefix.size())
    json["file"].reject("must name a file in ", prefix, ", not \"", file, "\"");
  return {folder + "/" + file, json["crc32"].asInteger(0, UINT32_MAX)};
}

Architecture readArchitecture(const Json &json) {
  constexpr std::string_view prefix = "sm_";
  std::string name = json.asString();
  Architecture architecture{0, name.ends_with('a')};
  if (name.starts_with(prefix))
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(),
                    architecture.capability);
  if (architecture.capability <= 0 || architecture.getName() != name)
    json.reject("must be an architecture such as sm_80, not \"", name, "\"");
  return architecture;
}

Kernel readKernel(const Json &json, const std::string &folder) {
  Kernel kernel{readCodeFile(json, folder),
                json["threads"].asInteger(1, INT32_MAX),
                json["scalars"].asInteger(0, maxArguments),
                json["matrix"].asInteger(0, INT32_MAX),
                json["shared_bytes"].asInteger(0, INT32_MAX),
                {},
                {}};
  if (json.has("cubin"))
    kernel.cubin = readCodeFile(json["cubin"], folder);
  for (const Json &buffer : json["buffers"].asArray()) {
    int64_t next = kernel.getBindingCount();
    kernel.buffers.push_back(
        {buffer["binding"].asInteger(std::max<int64_t>(next - 1, 0), next),
         buffer["writes"].asBoolean()});
  }
  if (std::ssize(kernel.buffers) > maxArguments)
    json.reject("has more than ", maxArguments, " buffers");
  return kernel;
}

} // namespace

uint32_t computeCrc32(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit)
      crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

std::string Architecture::getName() const {
  return concat("sm_", capability, isSpecific ? "a" : "");
}

bool Abilities::has(std::string_view feature) const {
  return std::ranges::find(features, feature) != features.end();
}

std::string CodeFile::readCode() const {
  std::string code(Mapping::openFile(file).text());
  if (computeCrc32(code) != checksum)
    fail(LLM_BAD_BUNDLE, file,
         ": the file is damaged: its CRC-32 is not the manifest's");
  return code;
}

DeviceCode DeviceCode::read(const Json &json, const std::string &folder) {
  DeviceCode code{json["kind"].asString(), json["name"].asString(), {}, {}};
  if (code.kind == "cuda")
    code.needs.architecture = readArchitecture(json["architecture"]);
  Json needs = json["needs"];
  for (const Json &feature : needs["features"].asArray())
    code.needs.features.push_back(feature.asString());
  for (const Limit &limit : limits)
    code.needs.*limit.value = needs[limit.key].asInteger(0, INT64_MAX);

  for (const Json &program : json["programs"].asArray()) {
    std::vector<Kernel> &kernels = code.programs.emplace_back();
    for (const Json &alternative : program.asArray()) {
      kernels.push_back(readKernel(alternative, folder));
      if (kernels.back().buffers.size() != kernels.front().buffers.size() ||
          kernels.back().scalars != kernels.front().scalars)
        alternative.reject("takes other arguments than the first alternative");
    }
    if (kernels.empty())
      program.reject("has no alternative");
  }
  return code;
}

} // namespace llm::runtime
