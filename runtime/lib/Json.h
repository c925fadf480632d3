//===- Json.h - JSON whose errors name their place --------------*- C++ -*-===//

#ifndef LLM_RUNTIME_JSON_H
#define LLM_RUNTIME_JSON_H

#include "Error.h"

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace llm::runtime {

/// A value in a JSON file of a bundle. An accessor that finds something else
/// than it expects fails with the file and the path to the value.
class Json {
public:
  static constexpr int64_t maxBytes = int64_t{16} << 20;
  static constexpr int maxDepth = 32;
  static constexpr size_t maxElements = size_t{1} << 18;

  static Json parse(std::string_view text, const std::string &file);

  /// Whether this is an object whose `key` is present and not null.
  bool has(const std::string &key) const;
  Json operator[](const std::string &key) const;
  std::vector<Json> asArray() const;
  std::string asString() const;
  bool asBoolean() const;
  int64_t asInteger(int64_t min, int64_t max) const;

  template <typename... Parts>
  [[noreturn]] void reject(const Parts &...parts) const {
    fail(LLM_BAD_BUNDLE, file, ": ", path.empty() ? "the top level" : path, " ",
         parts...);
  }

private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string file,
       std::string path);

  std::shared_ptr<const nlohmann::json> value;
  std::string file, path;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_JSON_H
