//===- GGUFModel.cpp - A GGUF file as a Hugging Face checkpoint -----------===//

#include "GGUFModel.h"

#include "LLMDialect/Support/GGUF.h"

using namespace mlir;
using namespace mlir::llm;
namespace json = llvm::json;

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// The parts that `transformers` and GGUF name differently. The first row that
/// fits counts, and a name that starts with a dot is that of a layer's part.
static constexpr struct {
  StringLiteral usual, stored, architecture = "";
} kParts[] = {{"model.embed_tokens", "token_embd"},
              {"model.norm", "output_norm"},
              {"lm_head", "output"},
              {".input_layernorm", "attn_norm"},
              {".self_attn.q_proj", "attn_q"},
              {".self_attn.k_proj", "attn_k"},
              {".self_attn.v_proj", "attn_v"},
              {".self_attn.qkv_proj", "attn_qkv"},
              {".self_attn.q_norm", "attn_q_norm"},
              {".self_attn.k_norm", "attn_k_norm"},
              {".self_attn.o_proj", "attn_output"},
              {".post_attention_layernorm", "post_attention_norm", "gemma"},
              {".post_attention_layernorm", "ffn_norm"},
              {".pre_feedforward_layernorm", "ffn_norm"},
              {".post_feedforward_layernorm", "post_ffw_norm"},
              {".mlp.gate_proj", "ffn_gate"},
              {".mlp.up_proj", "ffn_up"},
              {".mlp.gate_up_proj", "ffn_up"},
              {".mlp.down_proj", "ffn_down"},

              {"gpt_neox.embed_in", "token_embd"},
              {"gpt_neox.final_layer_norm", "output_norm"},
              {"embed_out", "output"},
              {".attention.query_key_value", "attn_qkv"},
              {".attention.dense", "attn_output"},
              {".mlp.dense_h_to_4h", "ffn_up"},
              {".mlp.dense_4h_to_h", "ffn_down"},

              {"transformer.wte", "token_embd"},
              {"transformer.wpe", "position_embd"},
              {"transformer.ln_f", "output_norm"},
              {".ln_1", "attn_norm"},
              {".attn.c_attn", "attn_qkv"},
              {".attn.c_proj", "attn_output"},
              {".ln_2", "ffn_norm"},
              {".mlp.c_fc", "ffn_up"},
              {".mlp.c_proj", "ffn_down"}};

static std::string getStoredName(StringRef architecture, StringRef name) {
  auto [part, suffix] = name.rsplit('.');
  for (const auto &row : kParts) {
    StringRef layer = part;
    if (!architecture.starts_with(row.architecture) ||
        !layer.consume_back(row.usual))
      continue;
    if (layer.empty())
      return (row.stored + "." + suffix).str();
    if (row.usual.starts_with("."))
      return ("blk." + layer.rsplit('.').second + "." + row.stored + "." +
              suffix)
          .str();
  }
  return name.str();
}

/// The scheme of the most tensors, or empty if all are floats.
static StringRef findMainScheme(const TensorFile &file) {
  StringRef best;
  int64_t most = 0;
  for (const GGUFType &type : GGUFType::getAll()) {
    int64_t count = llvm::count_if(file.getTensors(), [&](const auto &entry) {
      return entry.second.dtype == type.name;
    });
    if (!type.scheme.empty() && count > most)
      std::tie(best, most) = std::tuple(type.scheme, count);
  }
  // Users know that scheme by its usual name.
  best.consume_back("_full");
  return best;
}

//===----------------------------------------------------------------------===//
// Settings
//===----------------------------------------------------------------------===//

/// The tokens that the metadata names, and those that end a turn in the usual
/// chat formats, which many files leave out.
static json::Array findEndTokens(const json::Object &metadata) {
  static constexpr StringLiteral kEndings[] = {
      "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>",   "<|eom_id|>",
      "<|im_end|>",    "<|end|>",         "<end_of_turn>"};
  json::Array ids;
  for (StringRef kind : {"eos", "eot", "eom"})
    if (auto id =
            metadata.getInteger(("tokenizer.ggml." + kind + "_token_id").str()))
      ids.push_back(*id);
  if (const json::Array *tokens = metadata.getArray("tokenizer.ggml.tokens"))
    for (auto [id, token] : llvm::enumerate(*tokens))
      if (llvm::is_contained(kEndings, token.getAsString().value_or("")))
        ids.push_back(static_cast<int64_t>(id));
  return ids;
}

namespace {
/// Turns the metadata of one architecture into the keys of config.json.
struct Translator {
  std::string key(StringRef name) const {
    return (architecture + "." + name).str();
  }
  int64_t getSize(StringRef name, std::optional<int64_t> fallback = {},
                  int64_t limit = kMaxSize) const {
    return metadata.getSize(key(name), fallback, limit);
  }
  /// Writers use 0 for a setting that does not apply.
  bool has(StringRef name) const { return metadata.isNonzero(key(name)); }
  void copy(json::Object &to, StringRef usual, StringRef name) const {
    if (has(name))
      to[usual] = metadata.getNumber(key(name));
  }
  json::Value getWindow() const {
    StringRef name = "attention.sliding_window";
    return has(name) ? json::Value(getSize(name)) : nullptr;
  }

  void readSizes();
  json::Array readFactors(StringRef name, double factor);
  void readRope();

  StringRef architecture;
  const Config &metadata;
  const Checkpoint &checkpoint;
  FirstError &errors;
  json::Object &settings;
  int64_t layers = 0, hidden = 0, heads = 0, headSize = 0, rotated = 0;
};

struct Architecture {
  StringLiteral name, family;
  void (*read)(Translator &) = nullptr;
  /// The setting for the share of a head that rotates, if there is one.
  StringLiteral fractionKey = "";
};
} // namespace

void Translator::readSizes() {
  layers = getSize("block_count", {}, Config::kMaxLayers);
  hidden = getSize("embedding_length");
  heads = getSize("attention.head_count", {}, Config::kMaxHeads);
  int64_t kvHeads = getSize("attention.head_count_kv", heads);
  metadata.requireMultiple(key("attention.head_count"), heads,
                           key("attention.head_count_kv"), kvHeads);
  headSize = getSize("attention.key_length", hidden / heads, kMaxHeadSize);
  rotated = getSize("rope.dimension_count", headSize, kMaxHeadSize);
  metadata.requireDefault(key("attention.value_length"), headSize);
  metadata.requireDefault(key("attention.causal"), true);
  metadata.requireDefault(key("expert_count"), 0);

  const TensorFile::Tensor *table = checkpoint.lookup("token_embd.weight");
  if (!table || table->shape.size() != 2)
    return errors.report(checkpoint.makeError(
        "token_embd.weight", table ? "is not a matrix" : "is missing"));
  settings = json::Object{
      {"vocab_size", table->shape[0]},
      {"num_hidden_layers", layers},
      {"hidden_size", hidden},
      {"intermediate_size", getSize("feed_forward_length")},
      {"num_attention_heads", heads},
      {"num_key_value_heads", kvHeads},
      {"head_dim", headSize},
      {"max_position_embeddings", getSize("context_length")},
      {"tie_word_embeddings", !checkpoint.contains("output.weight")}};
  bool hasMean = architecture.starts_with("gpt");
  double epsilon =
      metadata.getNumber(key(hasMean ? "attention.layer_norm_epsilon"
                                     : "attention.layer_norm_rms_epsilon"));
  for (StringRef usual :
       {"rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon"})
    settings[usual] = epsilon;
}

/// What the tensor `name` divides each frequency by, times `factor`.
json::Array Translator::readFactors(StringRef name, double factor) {
  std::vector<float> stored;
  errors.report(checkpoint.get(name, rotated / 2, {"F32"}).takeError());
  if (!errors)
    errors.report(checkpoint.read<float>(name).moveInto(stored));
  if (!llvm::all_of(stored, [](float x) { return std::isfinite(x) && x > 0; }))
    errors.report(checkpoint.makeError(name, "must be positive and finite"));
  return json::Array(
      llvm::map_range(stored, [&](float x) { return x * factor; }));
}

void Translator::readRope() {
  static constexpr struct {
    StringLiteral name;
  } kKinds[] = {{"none"}, {"linear"}, {"yarn"}, {"longrope"}};
  StringRef kind =
      metadata.choose(key("rope.scaling.type"), kKinds, "linear").name;
  for (StringRef usual : {"rope_theta", "rotary_emb_base"})
    settings[usual] = metadata.getNumber(key("rope.freq_base"), 10000);
  copy(settings, "original_max_position_embeddings",
       "rope.scaling.original_context_length");
  double factor = 1;
  for (StringRef name : {"rope.scale_linear", "rope.scaling.factor"})
    if (kind != "none" && has(name))
      factor = metadata.getNumber(key(name));

  json::Object rope{{"rope_type", "linear"}, {"factor", factor}};
  bool hasTwo = checkpoint.contains("rope_factors_long.weight");
  std::string magnitude = key("rope.scaling.attn_factor");
  if (kind == "yarn") {
    rope["rope_type"] = "yarn";
    copy(rope, "beta_fast", "rope.scaling.yarn_beta_fast");
    copy(rope, "beta_slow", "rope.scaling.yarn_beta_slow");
    copy(rope, "attention_factor", "rope.scaling.yarn_attn_factor");
    metadata.requireDefault(key("rope.scaling.yarn_ext_factor"), 1.0);
    metadata.requireDefault(key("rope.scaling.yarn_log_multiplier"), 0.0);
    metadata.requireDefault(magnitude, 1.0);
  } else if (hasTwo || checkpoint.contains("rope_freqs.weight")) {
    // Llama 3's scaling comes as its result, a factor for each pair.
    double linear = kind == "linear" ? factor : 1;
    rope["rope_type"] = "longrope";
    rope["attention_factor"] = metadata.getNumber(magnitude, 1);
    rope["short_factor"] = readFactors(
        hasTwo ? "rope_factors_short.weight" : "rope_freqs.weight", linear);
    rope["long_factor"] = readFactors(
        hasTwo ? "rope_factors_long.weight" : "rope_freqs.weight", linear);
  } else if (kind == "longrope") {
    errors.report(
        checkpoint.makeError("rope_factors_long.weight", "is missing"));
  } else {
    metadata.requireDefault(magnitude, 1.0);
  }
  settings["rope_scaling"] = std::move(rope);
}

static void readBiases(Translator &t) {
  t.settings["attention_bias"] = t.checkpoint.contains("blk.0.attn_q.bias");
  t.settings["mlp_bias"] = t.checkpoint.contains("blk.0.ffn_up.bias");
}

static void readLlama(Translator &t) {
  readBiases(t);
  t.settings["sliding_window"] = t.getWindow();
  if (t.has("attention.sliding_window"))
    t.settings["model_type"] = "mistral";
}

/// The files do not say how scores are scaled. Only the 27B models, which have
/// `largeLayers`, differ from the usual.
static void readGemma(Translator &t, int64_t largeLayers) {
  t.settings["query_pre_attn_scalar"] =
      t.layers == largeLayers ? t.hidden / t.heads : t.headSize;
  for (StringRef cap : {"attn_logit_softcapping", "final_logit_softcapping"})
    if (t.metadata.has(t.key(cap))) {
      t.settings[cap] = nullptr;
      t.copy(t.settings, cap, cap);
    }
}

static void readGemma2(Translator &t) {
  readGemma(t, 46);
  t.copy(t.settings, "sliding_window", "attention.sliding_window");
  t.metadata.requireDefault(t.key("attention.sliding_window_pattern"), 2);
}

static void readGemma3(Translator &t) {
  readGemma(t, 62);
  t.settings["sliding_window"] = t.getWindow();
  t.copy(t.settings, "sliding_window_pattern",
         "attention.sliding_window_pattern");
  t.copy(t.settings, "rope_local_base_freq", "rope.freq_base_swa");
}

static void readPhi3(Translator &t) {
  t.settings["sliding_window"] = t.getWindow();
}

static void readGPTNeoX(Translator &t) {
  t.settings["use_parallel_residual"] =
      t.metadata.getFlag(t.key("use_parallel_residual"), true);
  t.settings["attention_bias"] = t.checkpoint.contains("blk.0.attn_qkv.bias");
}

static void readGPT2(Translator &t) {
  t.settings["n_inner"] = t.getSize("feed_forward_length");
}

static constexpr Architecture kArchitectures[] = {
    {"gemma2", "gemma2", readGemma2},
    {"gemma3", "gemma3_text", readGemma3},
    {"gpt2", "gpt2", readGPT2},
    {"gptneox", "gpt_neox", readGPTNeoX, "rotary_pct"},
    {"llama", "llama", readLlama},
    {"phi3", "phi3", readPhi3, "partial_rotary_factor"},
    {"qwen2", "qwen2"},
    {"qwen3", "qwen3", readBiases}};

GGUFModel GGUFModel::open(StringRef path, FirstError &errors) {
  GGUFModel model;
  TensorFile file;
  errors.report(TensorFile::open(path).moveInto(file));
  json::Object own;
  for (const auto &[key, value] : file.getMetadata())
    if (!StringRef(key).starts_with("tokenizer."))
      own[key] = value;
  Config metadata(path, std::move(own), errors);
  const Architecture &architecture =
      metadata.choose("general.architecture", kArchitectures);
  json::Array endTokens = findEndTokens(file.getMetadata());

  model.storage = {.scheme = findMainScheme(file),
                   .isGGUF = true,
                   .interleavesPairs = architecture.name == "llama"};
  model.checkpoint = Checkpoint::ofGGUF(
      std::move(file), std::bind_front(getStoredName, architecture.name));

  Translator t{architecture.name, metadata, model.checkpoint, errors,
               model.settings};
  t.readSizes();
  if (errors)
    return model;
  t.readRope();
  if (architecture.fractionKey.empty())
    metadata.requireDefault(t.key("rope.dimension_count"), t.headSize);
  else // Half an element more survives the family's rounding down.
    t.settings[architecture.fractionKey] =
        (static_cast<double>(t.rotated) + 0.5) /
        static_cast<double>(t.headSize);
  t.settings["model_type"] = architecture.family;
  t.settings["eos_token_id"] = std::move(endTokens);
  if (architecture.read)
    architecture.read(t);
  return model;
}
