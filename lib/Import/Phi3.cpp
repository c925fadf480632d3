//===- Phi3.cpp - Phi-3 ---------------------------------------------------===//

#include "Decoder.h"
#include "Families.h"

using namespace mlir;
using namespace mlir::llm;

void llm::buildPhi3(Config &config, ModelBuilder &model) {
  config.addDefaults({{"vocab_size", 32064},
                      {"hidden_size", 3072},
                      {"intermediate_size", 8192},
                      {"num_hidden_layers", 32},
                      {"num_attention_heads", 32},
                      {"max_position_embeddings", 4096},
                      {"original_max_position_embeddings", 4096},
                      {"rms_norm_eps", 1e-5},
                      {"eos_token_id", 32000}});
  Decoder decoder(config);
  decoder.readRope(config.getNumber("partial_rotary_factor", 1),
                   /*longAliases=*/{"su", "yarn"});
  for (Attention &attention : decoder.attentions)
    attention.window = config.getSizeOrNull("sliding_window");
  decoder.fused = true;
  decoder.build(model);
}
