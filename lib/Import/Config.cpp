//===- Config.cpp - Typed access to a model's settings --------------------===//

#include "Config.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;
namespace json = llvm::json;

/// A value as a message shows it.
static std::string show(const json::Value &value) {
  constexpr size_t kLimit = 200;
  std::string text = llvm::formatv("{0}", value);
  return text.size() > kLimit ? text.substr(0, kLimit) + "..." : text;
}

Config::Config(StringRef path, FirstError &errors)
    : path(path), errors(errors) {
  errors.report(readJsonFile(path).moveInto(object));
}

Config::Config(const Config &parent, StringRef key, json::Object object)
    : path(parent.path), prefix((parent.prefix + key + ".").str()),
      errors(parent.errors), object(std::move(object)) {}

void Config::addDefaults(std::initializer_list<json::Object::KV> values) {
  for (const auto &[key, value] : values)
    defaults.try_emplace(key, value);
}

void Config::fail(StringRef key, const Twine &problem) const {
  errors.report(makeFileError(path, "'" + prefix + key + "' " + problem));
}

const json::Value *Config::lookup(StringRef key) const {
  const json::Value *value = object.get(key);
  return value && !value->getAsNull() ? value : nullptr;
}

SmallVector<StringRef> Config::getKeys() const {
  return llvm::map_to_vector(
      json::sortedElements(object),
      [](const auto *entry) -> StringRef { return entry->first; });
}

StringRef Config::pick(ArrayRef<StringRef> keys) const {
  return *llvm::find_if(keys.drop_back(),
                        [&](StringRef key) { return has(key); });
}

template <typename T, typename Parse>
T Config::get(StringRef key, std::optional<T> fallback, T harmless,
              const Twine &expected, Parse parse) const {
  const json::Value *value = has(key) ? lookup(key) : defaults.get(key);
  if (!value) {
    if (!fallback)
      fail(key, "is missing");
    return fallback.value_or(harmless);
  }
  std::optional<T> parsed = parse(*value);
  if (!parsed)
    fail(key, "must be " + expected + ", but is " + show(*value));
  return parsed.value_or(harmless);
}

template <typename T, typename Read>
SmallVector<T> Config::getList(StringRef key, size_t count, T harmless,
                               Read read) const {
  auto parse = [&](const json::Value &value) -> std::optional<SmallVector<T>> {
    const json::Array *list = value.getAsArray();
    if (!list || list->size() != count)
      return std::nullopt;
    SmallVector<T> items;
    for (const json::Value &item : *list) {
      std::string index = std::to_string(items.size());
      items.push_back(
          read(Config(*this, key, json::Object{{index, item}}), index));
    }
    return items;
  };
  return get<SmallVector<T>>(key, std::nullopt, SmallVector<T>(count, harmless),
                             "a list of " + Twine(count) + " items", parse);
}

int64_t Config::getSize(StringRef key, std::optional<int64_t> fallback,
                        int64_t limit) const {
  return get<int64_t>(key, fallback, 1, "an integer from 1 to " + Twine(limit),
                      [&](const json::Value &value) {
                        std::optional<int64_t> size = value.getAsInteger();
                        return size >= 1 && size <= limit ? size : std::nullopt;
                      });
}

std::array<int64_t, 2> Config::getSizePair(StringRef key) const {
  using Pair = std::array<int64_t, 2>;
  auto parse = [](const json::Value &value) -> std::optional<Pair> {
    std::vector<int64_t> sizes;
    json::Path::Root root;
    if (!json::fromJSON(value, sizes, root) || sizes.size() != 2 ||
        *llvm::min_element(sizes) < 1 || *llvm::max_element(sizes) > kMaxSize)
      return std::nullopt;
    return Pair{sizes[0], sizes[1]};
  };
  return get<Pair>(key, std::nullopt, {1, 1},
                   "two integers from 1 to " + Twine(kMaxSize), parse);
}

double Config::getNumber(StringRef key, std::optional<double> fallback) const {
  return get<double>(key, fallback, 1, "a positive number that fits f32",
                     [](const json::Value &value) {
                       using Limits = std::numeric_limits<float>;
                       std::optional<double> number = value.getAsNumber();
                       return number >= Limits::min() && number <= Limits::max()
                                  ? number
                                  : std::nullopt;
                     });
}

SmallVector<double> Config::getNumbers(StringRef key, size_t count) const {
  return getList<double>(key, count, 1, [](const Config &list, StringRef item) {
    return list.getNumber(item);
  });
}

bool Config::getFlag(StringRef key, bool fallback) const {
  return get<bool>(key, fallback, fallback, "true or false",
                   std::mem_fn(&json::Value::getAsBoolean));
}

StringRef Config::getString(StringRef key,
                            std::optional<StringRef> fallback) const {
  return get<StringRef>(key, fallback, "", "a string",
                        std::mem_fn(&json::Value::getAsString));
}

SmallVector<int64_t> Config::getTokens(StringRef key) const {
  using Tokens = SmallVector<int64_t>;
  return get<Tokens>(key, Tokens(), {}, "an integer or a list of integers",
                     [](const json::Value &value) -> std::optional<Tokens> {
                       const json::Array *list = value.getAsArray();
                       Tokens tokens;
                       for (const json::Value &item :
                            list ? ArrayRef(list->data(), list->size())
                                 : ArrayRef(value)) {
                         std::optional<int64_t> token = item.getAsInteger();
                         if (!token)
                           return std::nullopt;
                         tokens.push_back(*token);
                       }
                       return tokens;
                     });
}

Config Config::getSection(StringRef key) const {
  return {*this, key,
          get<json::Object>(key, json::Object(), {}, "an object",
                            [](const json::Value &value) {
                              const json::Object *section = value.getAsObject();
                              return section ? std::optional(*section)
                                             : std::nullopt;
                            })};
}

size_t Config::getIndex(StringRef key, ArrayRef<StringRef> names,
                        std::optional<StringRef> fallback) const {
  StringRef name = getString(key, fallback);
  if (const auto *found = llvm::find(names, name); found != names.end())
    return found - names.begin();
  fail(key, "is " + show(name) + ", which is not supported; expected one of " +
                llvm::join(names, ", "));
  return 0;
}

SmallVector<size_t> Config::getIndices(StringRef key, ArrayRef<StringRef> names,
                                       size_t count) const {
  return getList<size_t>(key, count, 0,
                         [&](const Config &list, StringRef item) {
                           return list.getIndex(item, names, std::nullopt);
                         });
}

void Config::requireKeysAmong(ArrayRef<StringRef> supported) const {
  for (StringRef key : getKeys())
    if (has(key) && !llvm::is_contained(supported, key))
      fail(key,
           "is not supported; expected one of " + llvm::join(supported, ", "));
}

void Config::requireMultiple(StringRef key, int64_t value, StringRef factorKey,
                             int64_t factor) const {
  if (value % factor)
    fail(key, llvm::formatv("({0}) must be a multiple of '{1}' ({2})", value,
                            factorKey, factor));
}

void Config::requireDefault(StringRef key, const json::Value &supported) const {
  const json::Value *value = lookup(key);
  if (value && *value != supported)
    fail(key, "is " + show(*value) + ", which is not supported");
}
