//===- Gemma.cpp - Gemma 2, and the text model of Gemma 3 -----------------===//

#include "Decoder.h"
#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kEndToken = 1;

/// Each `period`th layer has no window.
static Decoder readGemma(Config &config, int64_t period) {
  config.addDefaults({{"hidden_size", 2304},
                      {"intermediate_size", 9216},
                      {"num_hidden_layers", 26},
                      {"num_attention_heads", 8},
                      {"num_key_value_heads", 4},
                      {"head_dim", 256},
                      {"hidden_activation", "gelu_pytorch_tanh"},
                      {"sliding_window", 4096},
                      {"tie_word_embeddings", true},
                      {"eos_token_id", kEndToken}});
  config.requireDefault("use_bidirectional_attention", false);
  Decoder decoder(config, "hidden_activation");
  decoder.readWindows(config.getSizeOrNull("sliding_window"),
                      [&](int64_t i) { return (i + 1) % period != 0; });
  double scale = 1 / std::sqrt(config.getNumber("query_pre_attn_scalar", 256));
  for (Attention &attention : decoder.attentions)
    attention.scale = scale;
  decoder.qkvBias = decoder.outputBias =
      config.getFlag("attention_bias", false);
  decoder.outputNorms = true;
  decoder.normOffset = 1;
  decoder.embeddingScale = std::sqrt(decoder.shape.hidden);
  decoder.logitCap = config.getNumberOrNull("final_logit_softcapping");
  return decoder;
}

void llm::buildGemma2(Config &config, ModelBuilder &model) {
  config.addDefaults({{"vocab_size", 256000},
                      {"max_position_embeddings", 8192},
                      {"attn_logit_softcapping", 50},
                      {"final_logit_softcapping", 30}});
  Decoder decoder = readGemma(config, 2);
  decoder.readRope();
  for (Attention &attention : decoder.attentions)
    attention.softCap = config.getNumberOrNull("attn_logit_softcapping");
  decoder.build(model);
}

static Decoder readGemma3(Config &config) {
  config.addDefaults(
      {{"vocab_size", 262208}, {"max_position_embeddings", 131072}});
  Decoder decoder =
      readGemma(config, config.getSize("sliding_window_pattern", 6));
  decoder.headNorms = true;

  Config ropes = config.getSection("rope_parameters");
  ropes.requireKeysAmong({"full_attention", "sliding_attention"});
  Config scaling = config.getSection("rope_scaling"),
         full = ropes.getSection("full_attention");
  auto read = [&](const Config &settings, double base) {
    return Rope::read(config, settings, {base}, decoder.headSize,
                      decoder.shape.positions);
  };
  Rope global =
      read(scaling.isEmpty() ? full : scaling,
           full.getNumber("rope_theta", config.getNumber("rope_theta", 1e6)));
  Rope local = read(ropes.getSection("sliding_attention"),
                    config.getNumber("rope_local_base_freq", 1e4));
  for (Attention &attention : decoder.attentions)
    attention.rope = attention.window ? local : global;
  return decoder;
}

void llm::buildGemma3Text(Config &config, ModelBuilder &model) {
  readGemma3(config).build(model);
}

/// Leaves out the part that sees images. Here `transformers` caps no logits.
void llm::buildGemma3(Config &config, ModelBuilder &model) {
  Config text = config.getSection("text_config");
  if (!text.has("eos_token_id"))
    config.addDefaults({{"eos_token_id", kEndToken}});
  Decoder decoder = readGemma3(text);
  decoder.tied = config.getFlag("tie_word_embeddings", true);
  decoder.logitCap.reset();
  decoder.build(model);
}
