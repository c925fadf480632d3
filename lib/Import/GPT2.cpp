//===- GPT2.cpp - GPT-2 ---------------------------------------------------===//

#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

void llm::buildGPT2(Config &config, ModelBuilder &model) {
  config.addDefaults({{"vocab_size", 50257},
                      {"n_embd", 768},
                      {"n_layer", 12},
                      {"n_head", 12},
                      {"eos_token_id", 50256}});
  StringRef hiddenKey = config.pick({"hidden_size", "n_embd"});
  int64_t hidden = config.getSize(hiddenKey);
  int64_t headSize = readHeadSize(
      config, hiddenKey, config.pick({"num_attention_heads", "n_head"}));
  int64_t inner = config.getSize("n_inner", 4 * hidden);
  ModelShape shape{
      .layers = config.getSize(config.pick({"num_hidden_layers", "n_layer"}),
                               {}, Config::kMaxLayers),
      .hidden = hidden,
      .vocabulary = config.getSize("vocab_size"),
      .positions = config.getSize(
          config.pick({"max_position_embeddings", "n_positions"}), 1024),
      .hasPositionTable = true};
  ActivationFn activation =
      readActivation(config, "activation_function", "gelu_new");
  double epsilon = config.getNumber("layer_norm_epsilon", 1e-5);
  double scale =
      config.getFlag("scale_attn_weights", true) ? 1 / std::sqrt(headSize) : 1;
  bool scaleByLayer = config.getFlag("scale_attn_by_inverse_layer_idx", false);
  bool tied = config.getFlag("tie_word_embeddings", true);
  config.requireDefault("add_cross_attention", false);
  if (config.hasFailed())
    return;

  std::string root = model.findPrefix({"transformer.", ""}, "ln_f");
  Value x = model.begin(shape, root + "wte", "lm_head", tied);
  x = model.add(x, model.embedPositions(root + "wpe"));
  for (int64_t i = 0; i < shape.layers; ++i) {
    model.beginLayer(i);
    std::string layer = root + "h." + std::to_string(i) + ".";

    Value h = model.layerNorm(x, layer + "ln_1", epsilon);
    SmallVector<Value> qkv = model.conv1d(h, layer + "attn.c_attn", hidden, 3);
    for (Value &part : qkv)
      part = model.splitHeads(part, headSize);
    h = model.attention(qkv[0], qkv[1], qkv[2],
                        {.scale = scaleByLayer ? scale / (i + 1) : scale});
    model.keepWantedRows({&x, &h});
    x = model.add(x, model.conv1d(h, layer + "attn.c_proj", hidden)[0]);

    h = model.layerNorm(x, layer + "ln_2", epsilon);
    h = model.conv1d(h, layer + "mlp.c_fc", inner)[0];
    h = model.map(h, [&](ArrayRef<Expr> e) { return activation(e[0]); });
    x = model.add(x, model.conv1d(h, layer + "mlp.c_proj", hidden)[0]);
  }
  model.finish(model.head(model.layerNorm(x, root + "ln_f", epsilon)));
}
