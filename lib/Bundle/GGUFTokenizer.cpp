//===- GGUFTokenizer.cpp - The tokenizer in a GGUF file -------------------===//

#include "GGUFTokenizer.h"

#include "LLMDialect/Support/GGUF.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
using llvm::json::Array;
using llvm::json::Object;
namespace json = llvm::json;

#define CONTRACTION "'s|'t|'re|'ve|'m|'ll|'d"
#define WORD "(?i:" CONTRACTION R"()|[^\r\n\p{L}\p{N}]?\p{L}+)"
#define SPACES R"(\s*[\r\n]+|\s+(?!\S)|\s+)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define CASED_WORD(ending)                                                     \
  R"([^\r\n\p{L}\p{N}]?)" UPPER "*" LOWER "+" ending                           \
  R"(|[^\r\n\p{L}\p{N}]?)" UPPER "+" LOWER "*" ending

static constexpr StringLiteral kGPT2 =
    CONTRACTION R"(| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
static constexpr StringLiteral kLlama3 =
    WORD R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)" SPACES;
static constexpr StringLiteral kSpace = "▁";

namespace {
/// How text is cut before its bytes are merged. A file has only the name.
struct Splitter {
  /// Separated by spaces.
  StringLiteral names;
  /// Each cuts the pieces of the one before.
  std::array<StringRef, 4> patterns;
  /// Whether a piece that is a token skips the merges, and text begins with the
  /// start token by default.
  bool isLlama3 = false;
};

enum TokenType : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused };

class Converter {
public:
  Converter(StringRef path, const Object &metadata)
      : path(path), metadata(metadata) {}

  /// Each step is for after the one before has succeeded.
  Error readTokens();
  /// `splitter` is null for SentencePiece.
  Expected<Object> describe(const Splitter *splitter);
  Object getConfig() const;

private:
  static std::string getKey(const Twine &name) {
    return ("tokenizer.ggml." + name).str();
  }
  Error fail(StringRef name, const Twine &problem) const {
    return makeFileError(path, "'" + getKey(name) + "' " + problem);
  }
  /// Reads a list. With a `fill`, it may be absent and has one for each token.
  template <typename T>
  Error readList(StringRef name, std::vector<T> &list,
                 std::optional<T> fill = {});
  bool getFlag(StringRef name, bool fallback) const {
    return metadata.getBoolean(getKey(name)).value_or(fallback);
  }
  /// The token of this `kind`, or null.
  const std::string *getSpecial(StringRef kind) const;

  Expected<Array> readMerges();
  Expected<Array> deriveMerges();
  Array getAddedTokens() const;
  Object getPostProcessor(bool addsStart) const;

  StringRef path;
  const Object &metadata;
  bool isSentencePiece = false;
  std::vector<std::string> tokens;
  std::vector<int64_t> types;
  llvm::StringMap<int64_t> ids;
};
} // namespace

static constexpr Splitter kSplitters[] = {
    {"default",
     {R"([\p{P}\$\+<=>\^~\|]+)", kGPT2, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
    {"gpt-2 phi-2 mpt olmo", {kGPT2}},
    {"smollm starcoder refact command-r minerva-7b", {R"(\p{N})", kGPT2}},
    {"llama-bpe llama3 llama-v3 falcon3", {kLlama3}, /*isLlama3=*/true},
    {"dbrx smaug-bpe", {kLlama3}},
    {"qwen2 deepseek-r1-qwen stablelm2",
     {WORD R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)" SPACES}},
    {"tekken",
     {CASED_WORD("") R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|)" SPACES},
     /*isLlama3=*/true},
    {"gpt-4o",
     {CASED_WORD("(?i:" CONTRACTION
                 ")?") R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|)" SPACES}}};

/// Whether such a token is found in text before anything is merged.
static bool isAdded(int64_t type) {
  return type == Unknown || type == Control || type == UserDefined;
}

template <typename T>
Error Converter::readList(StringRef name, std::vector<T> &list,
                          std::optional<T> fill) {
  const json::Value *value = metadata.get(getKey(name));
  json::Path::Root root;
  if (!value && fill)
    list.assign(tokens.size(), *fill);
  else if (!value || !fromJSON(*value, list, root))
    return fail(name, std::is_arithmetic_v<T> ? "must be a list of numbers"
                                              : "must be a list of strings");
  if (fill && list.size() != tokens.size())
    return fail(name, "must have an item for each token");
  return Error::success();
}

Error Converter::readTokens() {
  if (Error error = readList("tokens", tokens))
    return error;
  if (Error error = readList<int64_t>("token_type", types, Normal))
    return error;
  constexpr int64_t kMaxAdded = 1 << 16;
  if (llvm::count_if(types, isAdded) > kMaxAdded)
    return fail("token_type",
                "marks more than " + Twine(kMaxAdded) + " tokens as special");
  // These only pad the embedding, and so are never sampled.
  while (!types.empty() && types.back() == Unused) {
    types.pop_back();
    tokens.pop_back();
  }
  for (auto [id, token] : llvm::enumerate(tokens)) {
    // Every id needs a spelling of its own.
    while (token.empty() || !ids.try_emplace(token, id).second)
      token += "[" + std::to_string(id) + "]";
  }
  return Error::success();
}

const std::string *Converter::getSpecial(StringRef kind) const {
  int64_t fallback = -1;
  if (isSentencePiece)
    fallback = llvm::StringSwitch<int64_t>(kind)
                   .Case("unknown", 0)
                   .Case("bos", 1)
                   .Case("eos", 2)
                   .Default(-1);
  int64_t id =
      metadata.getInteger(getKey(kind + "_token_id")).value_or(fallback);
  return id >= 0 && id < std::ssize(tokens) ? &tokens[id] : nullptr;
}

Expected<Array> Converter::readMerges() {
  std::vector<std::string> merges;
  if (Error error = readList("merges", merges))
    return error;
  Array pairs;
  for (StringRef merge : merges) {
    size_t space = merge.find(' ', 1);
    StringRef left = merge.take_front(space);
    StringRef right = merge.drop_front(std::min(left.size() + 1, merge.size()));
    // A merge that makes no token can never be used.
    if (ids.contains(left) && ids.contains(right) &&
        ids.contains((left + right).str()))
      pairs.push_back(Array{left.str(), right.str()});
  }
  return pairs;
}

/// SentencePiece joins whichever neighbours make the token with the best score.
Expected<Array> Converter::deriveMerges() {
  constexpr size_t kMaxTokenBytes = 256;
  std::vector<double> scores;
  const Array *stored = metadata.getArray(getKey("scores"));
  for (size_t id = 0; id < tokens.size(); ++id) {
    std::optional<double> score = 0;
    if (stored)
      score = id < stored->size() ? (*stored)[id].getAsNumber() : std::nullopt;
    if (!score || std::isnan(*score))
      return fail("scores", "must have a number for each token");
    scores.push_back(*score);
  }

  std::vector<std::tuple<double, int64_t, int64_t>> ranked;
  for (auto [token, type, score] : llvm::zip_equal(tokens, types, scores)) {
    if (type != Normal)
      continue;
    if (token.size() > kMaxTokenBytes)
      return fail("tokens", "has a token of more than " +
                                Twine(kMaxTokenBytes) + " bytes");
    for (size_t cut = 1; cut < token.size(); ++cut) {
      auto left = ids.find(StringRef(token).take_front(cut));
      auto right = ids.find(StringRef(token).drop_front(cut));
      if (left != ids.end() && right != ids.end())
        ranked.emplace_back(-score, left->second, right->second);
    }
    if (ranked.size() > GGUFHeader::kMaxItems)
      return fail("tokens", "implies more than " +
                                Twine(GGUFHeader::kMaxItems) + " merges");
  }
  llvm::sort(ranked);
  Array pairs;
  for (auto [score, left, right] : ranked)
    pairs.push_back(Array{StringRef(tokens[left]), StringRef(tokens[right])});
  return pairs;
}

Array Converter::getAddedTokens() const {
  // Phi-3's own tokenizer drops the white space after its control tokens.
  bool strips =
      isSentencePiece && metadata.getString("general.architecture") == "phi3";
  Array added;
  for (auto [id, token, type] : llvm::enumerate(tokens, types)) {
    if (!isAdded(type))
      continue;
    bool keepsSpace =
        token == "<unk>" || token == "<s>" || token == "<|endoftext|>";
    added.push_back(Object{{"id", static_cast<int64_t>(id)},
                           {"content", token},
                           {"special", type != UserDefined},
                           {"single_word", false},
                           {"lstrip", false},
                           {"rstrip", strips && !keepsSpace},
                           {"normalized", false}});
  }
  return added;
}

Object Converter::getPostProcessor(bool addsStart) const {
  Array pieces;
  Object specials;
  auto add = [&](StringRef kind, bool byDefault) {
    const std::string *token = getSpecial(kind);
    if (!token || !getFlag(("add_" + kind + "_token").str(), byDefault))
      return;
    pieces.push_back(
        Object{{"SpecialToken", Object{{"id", *token}, {"type_id", 0}}}});
    specials[*token] = Object{{"id", *token},
                              {"ids", Array{ids.at(*token)}},
                              {"tokens", Array{*token}}};
  };
  auto getText = [](StringRef id) {
    return Object{{"Sequence", Object{{"id", id}, {"type_id", 0}}}};
  };
  add("bos", addsStart);
  pieces.push_back(getText("A"));
  add("eos", false);
  Array pair = pieces;
  pair.push_back(getText("B"));
  return Object{{"type", "TemplateProcessing"},
                {"single", std::move(pieces)},
                {"pair", std::move(pair)},
                {"special_tokens", std::move(specials)}};
}

static Object getSequence(StringRef key, Array steps) {
  return Object{{"type", "Sequence"}, {key, std::move(steps)}};
}

static Object getReplacement(StringRef from, StringRef to) {
  return Object{{"type", "Replace"},
                {"pattern", Object{{"String", from}}},
                {"content", to}};
}

static void addSentencePieceSteps(Object &tokenizer, bool hasPrefix) {
  Array normalizers;
  if (hasPrefix)
    normalizers.push_back(Object{{"type", "Prepend"}, {"prepend", kSpace}});
  normalizers.push_back(getReplacement(" ", kSpace));
  tokenizer["normalizer"] = getSequence("normalizers", std::move(normalizers));
  tokenizer["decoder"] =
      getSequence("decoders", Array{getReplacement(kSpace, " "),
                                    Object{{"type", "ByteFallback"}},
                                    Object{{"type", "Fuse"}},
                                    Object{{"type", "Strip"},
                                           {"content", " "},
                                           {"start", int{hasPrefix}},
                                           {"stop", 0}}});
}

static void addByteSteps(Object &tokenizer, const Splitter &splitter) {
  Object bytes{{"type", "ByteLevel"},
               {"add_prefix_space", false},
               {"trim_offsets", false},
               {"use_regex", false}};
  Array steps;
  for (StringRef pattern : splitter.patterns)
    if (!pattern.empty())
      steps.push_back(Object{{"type", "Split"},
                             {"pattern", Object{{"Regex", pattern}}},
                             {"behavior", "Isolated"},
                             {"invert", false}});
  steps.push_back(Object(bytes));
  tokenizer["pre_tokenizer"] = getSequence("pretokenizers", std::move(steps));
  tokenizer["decoder"] = std::move(bytes);
}

Expected<Object> Converter::describe(const Splitter *splitter) {
  isSentencePiece = !splitter;
  Expected<Array> merges = splitter ? readMerges() : deriveMerges();
  if (!merges)
    return merges.takeError();
  Object vocabulary;
  for (const auto &[token, id] : ids)
    vocabulary[token] = id;
  bool isLlama3 = splitter && splitter->isLlama3;
  Object model{{"type", "BPE"},
               {"vocab", std::move(vocabulary)},
               {"merges", std::move(*merges)},
               {"byte_fallback", isSentencePiece},
               {"ignore_merges", isLlama3}};
  if (const std::string *unknown = getSpecial("unknown"); unknown && !splitter)
    model["unk_token"] = *unknown;

  Object tokenizer{
      {"version", "1.0"},
      {"model", std::move(model)},
      {"added_tokens", getAddedTokens()},
      {"post_processor", getPostProcessor(isSentencePiece || isLlama3)}};
  if (splitter)
    addByteSteps(tokenizer, *splitter);
  else
    addSentencePieceSteps(tokenizer, getFlag("add_space_prefix", true));
  return tokenizer;
}

Object Converter::getConfig() const {
  static constexpr std::pair<StringLiteral, StringLiteral> kSpecials[] = {
      {"bos", "bos_token"},
      {"eos", "eos_token"},
      {"unknown", "unk_token"},
      {"padding", "pad_token"}};
  Object config{{"tokenizer_class", "PreTrainedTokenizerFast"}};
  for (auto [kind, key] : kSpecials)
    if (const std::string *token = getSpecial(kind))
      config[key] = *token;
  if (const json::Value *text = metadata.get("tokenizer.chat_template"))
    config["chat_template"] = *text;
  return config;
}

static Error writeObject(StringRef path, Object object) {
  return writeFile(path, [&](raw_ostream &stream) {
    stream << json::Value(std::move(object)) << '\n';
    return Error::success();
  });
}

Error llm::writeGGUFTokenizer(StringRef path, Location loc,
                              StagedFolder &folder) {
  Expected<InputFile> file = InputFile::open(path);
  if (!file)
    return file.takeError();
  Expected<GGUFHeader> header = GGUFHeader::read(*file);
  if (!header)
    return header.takeError();
  const Object &metadata = header->metadata;
  StringRef kind = metadata.getString("tokenizer.ggml.model").value_or("none");
  if (kind == "none" || kind == "no_vocab" ||
      !metadata.get("tokenizer.ggml.tokens"))
    return Error::success();

  StringRef pre = metadata.getString("tokenizer.ggml.pre").value_or("default");
  const Splitter *splitter = nullptr;
  for (const Splitter &row : kSplitters)
    if (kind == "gpt2" && llvm::is_contained(llvm::split(row.names, ' '), pre))
      splitter = &row;
  if (!splitter && kind != "llama") {
    bool isKind = kind != "gpt2";
    emitWarning(loc)
        << "'" << path << "': 'tokenizer.ggml." << (isKind ? "model" : "pre")
        << "' is '" << (isKind ? kind : pre)
        << "', which is not supported; the bundle gets no tokenizer";
    return Error::success();
  }

  Converter converter(path, metadata);
  if (Error error = converter.readTokens())
    return error;
  Expected<Object> tokenizer = converter.describe(splitter);
  if (!tokenizer)
    return tokenizer.takeError();
  if (Error error =
          writeObject(folder.addFile("tokenizer.json"), std::move(*tokenizer)))
    return error;
  return writeObject(folder.addFile("tokenizer_config.json"),
                     converter.getConfig());
}
