//===- Config.h - Typed access to a model's settings ------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_CONFIG_H
#define LLMDIALECT_LIB_IMPORT_CONFIG_H

#include "LLMDialect/IR/Shapes.h"
#include "LLMDialect/Support/Files.h"

namespace mlir::llm {

/// The first error of an import. Whoever reports one carries on with a harmless
/// value, so that a family's description is straight-line code.
class FirstError {
public:
  void report(llvm::Error error) {
    std::string text = toString(std::move(error));
    if (message.empty())
      message = std::move(text);
  }
  explicit operator bool() const { return !message.empty(); }
  llvm::Error get() const { return llvm::createStringError(message); }

private:
  std::string message;
};

/// A JSON object of settings. A null counts as absent, except in the getters
/// that end in `OrNull`. A setting with neither a default nor a fallback is
/// required.
class Config {
public:
  static constexpr int64_t kMaxLayers = 1024, kMaxHeads = 4096;

  /// Reads the file `path`.
  Config(StringRef path, FirstError &errors);
  /// Settings that come from the file `path`.
  Config(StringRef path, llvm::json::Object object, FirstError &errors)
      : path(path), errors(errors), object(std::move(object)) {}

  /// Gives defaults to the settings that have none yet.
  void addDefaults(std::initializer_list<llvm::json::Object::KV> values);

  bool has(StringRef key) const { return lookup(key); }
  /// Whether the setting is null, or absent and without a default.
  bool isNull(StringRef key) const {
    return !has(key) && (object.get(key) || !defaults.get(key));
  }
  bool isNonzero(StringRef key) const {
    return has(key) && lookup(key)->getAsNumber() != 0;
  }
  bool isInteger(StringRef key, int64_t value) const {
    return object.getInteger(key) == value;
  }
  bool hasSection(StringRef key) const { return object.getObject(key); }
  bool isEmpty() const { return object.empty(); }
  /// In alphabetical order.
  SmallVector<StringRef> getKeys() const;
  /// The first of `keys` that is present, or else the last.
  StringRef pick(ArrayRef<StringRef> keys) const;

  /// An integer from 1 to `limit`.
  int64_t getSize(StringRef key, std::optional<int64_t> fallback = {},
                  int64_t limit = kMaxSize) const;
  std::optional<int64_t> getSizeOrNull(StringRef key) const {
    return isNull(key) ? std::nullopt : std::optional(getSize(key));
  }
  /// A size, or 0.
  int64_t getCount(StringRef key, int64_t fallback) const {
    return !has(key) || isNonzero(key) ? getSize(key, fallback) : 0;
  }
  /// A list of two sizes.
  std::array<int64_t, 2> getSizePair(StringRef key) const;
  /// A positive number within the range of f32.
  double getNumber(StringRef key, std::optional<double> fallback = {}) const;
  std::optional<double> getNumberOrNull(StringRef key) const {
    return isNull(key) ? std::nullopt : std::optional(getNumber(key));
  }
  /// A list of `count` such numbers.
  SmallVector<double> getNumbers(StringRef key, size_t count) const;
  bool getFlag(StringRef key, bool fallback) const;
  StringRef getString(StringRef key,
                      std::optional<StringRef> fallback = {}) const;
  /// One token id or a list of them.
  SmallVector<int64_t> getTokens(StringRef key) const;
  /// A nested object, empty if absent.
  Config getSection(StringRef key) const;

  /// The row of `table` whose `name` is the setting's value.
  template <typename Row, size_t Size>
  const Row &choose(StringRef key, const Row (&table)[Size],
                    std::optional<StringRef> fallback = {}) const {
    SmallVector<StringRef> names;
    for (const Row &row : table)
      names.push_back(row.name);
    return table[getIndex(key, names, fallback)];
  }

  /// For a list of `count` strings, the position of each among `names`.
  SmallVector<size_t> getIndices(StringRef key, ArrayRef<StringRef> names,
                                 size_t count) const;

  /// Refuses any key but `supported`.
  void requireKeysAmong(ArrayRef<StringRef> supported) const;
  /// Refuses any value but `supported`, for a setting that changes results.
  void requireDefault(StringRef key, const llvm::json::Value &supported) const;
  void requireMultiple(StringRef key, int64_t value, StringRef factorKey,
                       int64_t factor) const;
  /// Reports that the setting `key` `problem`.
  void fail(StringRef key, const Twine &problem) const;
  bool hasFailed() const { return static_cast<bool>(errors); }

private:
  Config(const Config &parent, StringRef key, llvm::json::Object object);

  const llvm::json::Value *lookup(StringRef key) const;
  /// Calls `read` on each of the `count` items of a list, as if it were a
  /// setting. A list of another length gives `harmless` ones.
  template <typename T, typename Read>
  SmallVector<T> getList(StringRef key, size_t count, T harmless,
                         Read read) const;
  size_t getIndex(StringRef key, ArrayRef<StringRef> names,
                  std::optional<StringRef> fallback) const;
  template <typename T, typename Parse>
  T get(StringRef key, std::optional<T> fallback, T harmless,
        const Twine &expected, Parse parse) const;

  std::string path, prefix;
  FirstError &errors;
  llvm::json::Object object, defaults;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_CONFIG_H
