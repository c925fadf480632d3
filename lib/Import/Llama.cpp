//===- Llama.cpp - Llama, and Mistral, which adds a window ----------------===//

#include "Decoder.h"
#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

static void addLlamaDefaults(Config &config) {
  config.addDefaults({{"vocab_size", 32000},
                      {"hidden_size", 4096},
                      {"intermediate_size", 11008},
                      {"num_hidden_layers", 32},
                      {"num_attention_heads", 32},
                      {"max_position_embeddings", 2048},
                      {"eos_token_id", 2}});
}

void llm::buildLlama(Config &config, ModelBuilder &model) {
  addLlamaDefaults(config);
  Decoder decoder(config);
  decoder.readRope();
  decoder.qkvBias = decoder.outputBias =
      config.getFlag("attention_bias", false);
  decoder.mlpBias = config.getFlag("mlp_bias", false);
  decoder.build(model);
}

void llm::buildMistral(Config &config, ModelBuilder &model) {
  config.addDefaults({{"intermediate_size", 14336},
                      {"num_key_value_heads", 8},
                      {"max_position_embeddings", 131072},
                      {"sliding_window", 4096}});
  addLlamaDefaults(config);
  Decoder decoder(config);
  decoder.readRope();
  decoder.readWindows(config.getSizeOrNull("sliding_window"),
                      [](int64_t) { return true; });
  decoder.build(model);
}
