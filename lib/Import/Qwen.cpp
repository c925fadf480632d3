//===- Qwen.cpp - Qwen2 and Qwen3 -----------------------------------------===//

#include "Decoder.h"
#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

static Decoder readQwen(Config &config) {
  config.addDefaults({{"vocab_size", 151936},
                      {"hidden_size", 4096},
                      {"intermediate_size", 22016},
                      {"num_hidden_layers", 32},
                      {"num_attention_heads", 32},
                      {"num_key_value_heads", 32},
                      {"max_position_embeddings", 32768},
                      {"sliding_window", 4096}});
  Decoder decoder(config);
  decoder.readRope();
  std::optional<int64_t> window;
  if (config.getFlag("use_sliding_window", false))
    window = config.getSizeOrNull("sliding_window");
  // In spite of its name, this counts the layers that have no window.
  int64_t full = config.getCount("max_window_layers", 28);
  decoder.readWindows(window, [&](int64_t layer) { return layer >= full; });
  return decoder;
}

void llm::buildQwen2(Config &config, ModelBuilder &model) {
  Decoder decoder = readQwen(config);
  decoder.qkvBias = true;
  decoder.build(model);
}

void llm::buildQwen3(Config &config, ModelBuilder &model) {
  config.addDefaults({{"head_dim", 128}});
  Decoder decoder = readQwen(config);
  decoder.qkvBias = decoder.outputBias =
      config.getFlag("attention_bias", false);
  decoder.headNorms = true;
  decoder.build(model);
}
