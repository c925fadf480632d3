//===- GPT2.cpp - GPT-2 ---------------------------------------------------===//

#include "ModelBuilder.h"

using namespace mlir;
using namespace mlir::llm;

void llm::buildGPT2(const Config &config, ModelBuilder &model) {
  StringRef hiddenKey = config.pick({"hidden_size", "n_embd"});
  StringRef headsKey = config.pick({"num_attention_heads", "n_head"});
  int64_t hidden = config.getSize(hiddenKey);
  int64_t heads = config.getSize(headsKey, {}, Config::kMaxHeads);
  config.requireMultiple(hiddenKey, hidden, headsKey, heads);
  int64_t inner = config.getSize("n_inner", 4 * hidden);
  ModelShape shape{
      .layers = config.getSize(config.pick({"num_hidden_layers", "n_layer"}),
                               {}, Config::kMaxLayers),
      .hidden = hidden,
      .kvHeads = heads,
      .headSize = hidden / heads,
      .vocabulary = config.getSize("vocab_size"),
      .positions = config.getSize(
          config.pick({"max_position_embeddings", "n_positions"}), 1024),
      .hasPositionTable = true};
  ActivationFn activation =
      readActivation(config, "activation_function", "gelu_new");
  double epsilon = config.getNumber("layer_norm_epsilon", 1e-5);
  double scale = config.getFlag("scale_attn_weights", true)
                     ? 1 / std::sqrt(shape.headSize)
                     : 1;
  bool scaleByLayer = config.getFlag("scale_attn_by_inverse_layer_idx", false);
  bool tied = config.getFlag("tie_word_embeddings", true);
  config.requireDefault("add_cross_attention", false);
  if (config.hasFailed())
    return;

  std::string root = model.findPrefix("transformer.", "ln_f");
  Value x = model.begin(shape, root + "wte", tied);
  x = model.add(x, model.embedPositions(root + "wpe"));
  for (int64_t i = 0; i < shape.layers; ++i) {
    model.beginLayer(i);
    std::string layer = root + "h." + std::to_string(i) + ".";

    Value h = model.layerNorm(x, layer + "ln_1", epsilon);
    SmallVector<Value> qkv = model.conv1d(h, layer + "attn.c_attn", hidden, 3);
    h = model.attention(qkv[0], qkv[1], qkv[2], /*rope=*/std::nullopt,
                        scaleByLayer ? scale / (i + 1) : scale);
    model.keepWantedRows(x, h);
    x = model.add(x, model.conv1d(h, layer + "attn.c_proj", hidden)[0]);

    h = model.layerNorm(x, layer + "ln_2", epsilon);
    h = model.conv1d(h, layer + "mlp.c_fc", inner)[0];
    h = model.map(h, [&](ArrayRef<Expr> e) { return activation(e[0]); });
    x = model.add(x, model.conv1d(h, layer + "mlp.c_proj", hidden)[0]);
  }
  model.finish(model.layerNorm(x, root + "ln_f", epsilon));
}
