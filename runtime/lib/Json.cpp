//===- Json.cpp - JSON whose errors name their place ----------------------===//

#include "Json.h"

#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

using nlohmann::json;

namespace llm::runtime {

Json::Json(std::shared_ptr<const json> value, std::string file,
           std::string path)
    : value(std::move(value)), file(std::move(file)), path(std::move(path)) {}

Json Json::parse(std::string_view text, const std::string &file) {
  if (std::ssize(text) > maxBytes)
    fail(LLM_BAD_BUNDLE, file, ": its JSON is over the limit of ",
         maxBytes >> 20, " MiB");
  auto limitDepth = [&](int depth, json::parse_event_t, json &) {
    if (depth > maxDepth)
      fail(LLM_BAD_BUNDLE, file, ": its JSON is nested deeper than ", maxDepth,
           " levels");
    return false;
  };
  try {
    // With a callback, the parser takes quadratic time over what it keeps.
    std::ignore = json::parse(text, limitDepth);
    return {std::make_shared<json>(json::parse(text)), file, ""};
  } catch (const json::exception &error) {
    fail(LLM_BAD_BUNDLE, file, ": not valid JSON: ", error.what());
  }
}

bool Json::has(const std::string &key) const {
  return value->contains(key) && !value->at(key).is_null();
}

Json Json::operator[](const std::string &key) const {
  if (!value->is_object())
    reject("must be an object");
  if (!value->contains(key))
    reject("has no \"", key, "\"");
  return {
      {value, &value->at(key)}, file, path.empty() ? key : path + "." + key};
}

std::vector<Json> Json::asArray() const {
  if (!value->is_array())
    reject("must be an array");
  if (value->size() > maxElements)
    reject("is over the limit of ", maxElements, " elements");
  std::vector<Json> elements;
  elements.reserve(value->size());
  for (const json &element : *value)
    elements.push_back(
        {{value, &element}, file, concat(path, '[', elements.size(), ']')});
  return elements;
}

std::string Json::asString() const {
  if (!value->is_string())
    reject("must be a string");
  return value->get<std::string>();
}

bool Json::asBoolean() const {
  if (!value->is_boolean())
    reject("must be true or false");
  return value->get<bool>();
}

int64_t Json::asInteger(int64_t min, int64_t max) const {
  bool fits = value->is_number_unsigned()
                  ? std::in_range<int64_t>(value->get<uint64_t>())
                  : value->is_number_integer();
  if (!fits || value->get<int64_t>() < min || value->get<int64_t>() > max)
    reject("must be an integer from ", min, " to ", max);
  return value->get<int64_t>();
}

} // namespace llm::runtime
