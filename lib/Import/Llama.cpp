//===- Llama.cpp - The Llama family ---------------------------------------===//

#include "ModelBuilder.h"

using namespace mlir;
using namespace mlir::llm;

void llm::buildLlama(const Config &config, ModelBuilder &model) {
  int64_t hidden = config.getSize("hidden_size");
  int64_t inner = config.getSize("intermediate_size");
  int64_t heads = config.getSize("num_attention_heads", {}, Config::kMaxHeads);
  int64_t kvHeads = config.getSize("num_key_value_heads", heads);
  config.requireMultiple("num_attention_heads", heads, "num_key_value_heads",
                         kvHeads);
  if (!config.has("head_dim"))
    config.requireMultiple("hidden_size", hidden, "num_attention_heads", heads);
  int64_t headSize = config.getSize("head_dim", hidden / heads, kMaxHeadSize);
  ModelShape shape{
      .layers = config.getSize("num_hidden_layers", {}, Config::kMaxLayers),
      .hidden = hidden,
      .kvHeads = kvHeads,
      .headSize = headSize,
      .vocabulary = config.getSize("vocab_size"),
      .positions = config.getSize(
          config.pick({"max_position_embeddings", "context_window_size"}),
          2048)};
  Rope rope = Rope::read(model.getContext(), config, shape);
  ActivationFn activation = readActivation(config, "hidden_act", "silu");
  double epsilon = config.getNumber("rms_norm_eps", 1e-6);
  bool attentionBias = config.getFlag("attention_bias", false);
  bool mlpBias = config.getFlag("mlp_bias", false);
  bool tied = config.getFlag("tie_word_embeddings", false);
  if (config.hasFailed())
    return;

  std::string root = model.findPrefix("model.", "norm");
  Value x = model.begin(shape, root + "embed_tokens", tied);
  for (int64_t i = 0; i < shape.layers; ++i) {
    model.beginLayer(i);
    std::string layer = root + "layers." + std::to_string(i) + ".";
    std::string attention = layer + "self_attn.", mlp = layer + "mlp.";

    Value h = model.rmsNorm(x, layer + "input_layernorm", epsilon);
    SmallVector<Value> qkv = model.linears(h, attention,
                                           {{"q_proj", heads * headSize},
                                            {"k_proj", kvHeads * headSize},
                                            {"v_proj", kvHeads * headSize}},
                                           "qkv_proj", attentionBias);
    h = model.attention(qkv[0], qkv[1], qkv[2], rope);
    model.keepWantedRows(x, h);
    x = model.add(x,
                  model.linear(h, attention + "o_proj", hidden, attentionBias));

    h = model.rmsNorm(x, layer + "post_attention_layernorm", epsilon);
    SmallVector<Value> gateUp =
        model.linears(h, mlp, {{"gate_proj", inner}, {"up_proj", inner}},
                      "gate_up_proj", mlpBias);
    h = model.map(gateUp,
                  [&](ArrayRef<Expr> e) { return activation(e[0]) * e[1]; });
    x = model.add(x, model.linear(h, mlp + "down_proj", hidden, mlpBias));
  }
  model.finish(model.rmsNorm(x, root + "norm", epsilon));
}
