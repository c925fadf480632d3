//===- GPTNeoX.cpp - GPT-NeoX: Pythia, Dolly v2 and RedPajama -------------===//

#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

void llm::buildGPTNeoX(Config &config, ModelBuilder &model) {
  config.addDefaults({{"vocab_size", 50432},
                      {"hidden_size", 6144},
                      {"num_hidden_layers", 44},
                      {"num_attention_heads", 64},
                      {"max_position_embeddings", 2048},
                      {"eos_token_id", 2}});
  ModelShape shape = ModelShape::read(config);
  int64_t hidden = shape.hidden, headSize = readHeadSize(config);
  // In `transformers` this would change the rope, though not the heads.
  config.requireDefault("head_dim", headSize);
  int64_t inner = config.getSize("intermediate_size", 24576);
  Attention attention{Rope::read(config, Rope::findSettings(config),
                                 {config.getNumber("rotary_emb_base", 10000),
                                  config.getNumber("rotary_pct", 0.25)},
                                 headSize, shape.positions)};
  ActivationFn activation = readActivation(config, "hidden_act", "gelu");
  double epsilon = config.getNumber("layer_norm_eps", 1e-5);
  bool hasBias = config.getFlag("attention_bias", true);
  bool parallel = config.getFlag("use_parallel_residual", true);
  bool tied = config.getFlag("tie_word_embeddings", false);
  if (config.hasFailed())
    return;

  std::string root = model.findPrefix({"gpt_neox.", ""}, "final_layer_norm");
  std::string head = model.findPrefix({"embed_out", "lm_head"}, "");
  Value x = model.begin(shape, root + "embed_in", head, tied);
  for (int64_t i = 0; i < shape.layers; ++i) {
    model.beginLayer(i);
    std::string layer = root + "layers." + std::to_string(i) + ".";

    Value h = model.layerNorm(x, layer + "input_layernorm", epsilon);
    h = model.linear(h, layer + "attention.query_key_value", 3 * hidden,
                     hasBias);
    SmallVector<Value> qkv = model.dealHeads(h, headSize, 3);
    h = model.attention(qkv[0], qkv[1], qkv[2], attention);
    model.keepWantedRows({&x, &h});
    Value attended = model.add(
        x, model.linear(h, layer + "attention.dense", hidden, hasBias));

    h = model.layerNorm(parallel ? x : attended,
                        layer + "post_attention_layernorm", epsilon);
    h = model.linear(h, layer + "mlp.dense_h_to_4h", inner, true);
    h = model.map(h, [&](ArrayRef<Expr> e) { return activation(e[0]); });
    x = model.add(attended,
                  model.linear(h, layer + "mlp.dense_4h_to_h", hidden, true));
  }
  model.finish(
      model.head(model.layerNorm(x, root + "final_layer_norm", epsilon)));
}
