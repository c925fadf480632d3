//===- Decoder.cpp - The transformer that most families vary --------------===//

#include "Decoder.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;

Decoder::Decoder(const Config &config, StringRef activationKey)
    : shape(ModelShape::read(config)),
      inner(config.getSize("intermediate_size")),
      heads(config.getSize("num_attention_heads", {}, Config::kMaxHeads)),
      kvHeads(config.getSizeOrNull("num_key_value_heads").value_or(heads)),
      activation(readActivation(config, activationKey, "silu")),
      epsilon(config.getNumber("rms_norm_eps", 1e-6)),
      tied(config.getFlag("tie_word_embeddings", false)),
      attentions(shape.layers), config(config) {
  config.requireMultiple("num_attention_heads", heads, "num_key_value_heads",
                         kvHeads);
  headSize = config.getSizeOrNull("head_dim")
                 ? config.getSize("head_dim", {}, kMaxHeadSize)
                 : readHeadSize(config);
}

void Decoder::readRope(std::optional<double> fraction,
                       ArrayRef<StringRef> longAliases) {
  // The second name is MLC-LLM's.
  double base = config.getNumber(
      config.pick({"rope_theta", "position_embedding_base"}), 10000);
  Rope rope = Rope::read(config, Rope::findSettings(config),
                         {base, fraction, llvm::to_vector(longAliases)},
                         headSize, shape.positions);
  for (Attention &attention : attentions)
    attention.rope = rope;
}

void Decoder::readWindows(std::optional<int64_t> window,
                          function_ref<bool(int64_t)> byDefault) {
  SmallVector<bool> slides =
      llvm::map_to_vector(llvm::seq(shape.layers), byDefault);
  if (config.has("layer_types")) {
    SmallVector<size_t> kinds = config.getIndices(
        "layer_types", {"full_attention", "sliding_attention"}, shape.layers);
    slides.assign(kinds.begin(), kinds.end());
    if (!window && llvm::is_contained(slides, true))
      config.fail("layer_types", "has sliding layers, but there is no window");
  }
  for (auto [attention, hasWindow] : llvm::zip_equal(attentions, slides))
    attention.window = hasWindow ? window : std::nullopt;
}

Value Decoder::attend(ModelBuilder &model, Value input,
                      const std::string &prefix,
                      const Attention &attention) const {
  SmallVector<Value> qkv = model.linears(input, prefix,
                                         {{"q_proj", heads * headSize},
                                          {"k_proj", kvHeads * headSize},
                                          {"v_proj", kvHeads * headSize}},
                                         "qkv_proj", qkvBias, fused);
  for (Value &part : qkv)
    part = model.splitHeads(part, headSize);
  if (headNorms) {
    qkv[0] = norm(model, qkv[0], prefix + "q_norm");
    qkv[1] = norm(model, qkv[1], prefix + "k_norm");
  }
  return model.attention(qkv[0], qkv[1], qkv[2], attention);
}

Value Decoder::mlp(ModelBuilder &model, Value input,
                   const std::string &prefix) const {
  SmallVector<Value> gateUp =
      model.linears(input, prefix, {{"gate_proj", inner}, {"up_proj", inner}},
                    "gate_up_proj", mlpBias, fused);
  Value gated = model.map(
      gateUp, [&](ArrayRef<Expr> e) { return activation(e[0]) * e[1]; });
  return model.linear(gated, prefix + "down_proj", shape.hidden, mlpBias);
}

void Decoder::build(ModelBuilder &model) const {
  if (config.hasFailed())
    return;
  // The last three are those of a model that also sees images.
  std::string root =
      model.findPrefix({"model.", "", "language_model.model.",
                        "model.language_model.", "language_model."},
                       "norm");
  std::string head = model.findPrefix({"", "language_model."}, "lm_head");
  Value x = model.begin(shape, root + "embed_tokens", head + "lm_head", tied);
  if (embeddingScale != 1)
    x = model.map(x, [&](ArrayRef<Expr> e) { return e[0] * embeddingScale; });

  for (auto [i, attention] : llvm::enumerate(attentions)) {
    model.beginLayer(static_cast<int64_t>(i));
    std::string layer = root + "layers." + std::to_string(i) + ".";
    std::string second = layer + "post_attention_layernorm";

    Value h = norm(model, x, layer + "input_layernorm");
    h = attend(model, h, layer + "self_attn.", attention);
    model.keepWantedRows({&x, &h});
    h = model.linear(h, layer + "self_attn.o_proj", shape.hidden, outputBias);
    x = model.add(x, outputNorms ? norm(model, h, second) : h);

    h = norm(model, x,
             outputNorms ? layer + "pre_feedforward_layernorm" : second);
    h = mlp(model, h, layer + "mlp.");
    if (outputNorms)
      h = norm(model, h, layer + "post_feedforward_layernorm");
    x = model.add(x, h);
  }

  Value logits = model.head(norm(model, x, root + "norm"));
  if (logitCap)
    logits = model.map(logits, [cap = *logitCap](ArrayRef<Expr> e) {
      return (e[0] / cap).apply<math::TanhOp>() * cap;
    });
  model.finish(logits);
}
