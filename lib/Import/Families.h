//===- Families.h - The description of each model family --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_FAMILIES_H
#define LLMDIALECT_LIB_IMPORT_FAMILIES_H

#include "ModelBuilder.h"

namespace mlir::llm {

/// Each adds the defaults of `transformers` to `config` and then, unless
/// reading the settings fails, builds its model.
void buildGemma2(Config &config, ModelBuilder &model);
void buildGemma3(Config &config, ModelBuilder &model);
void buildGemma3Text(Config &config, ModelBuilder &model);
void buildGPT2(Config &config, ModelBuilder &model);
void buildGPTNeoX(Config &config, ModelBuilder &model);
void buildLlama(Config &config, ModelBuilder &model);
void buildMistral(Config &config, ModelBuilder &model);
void buildPhi3(Config &config, ModelBuilder &model);
void buildQwen2(Config &config, ModelBuilder &model);
void buildQwen3(Config &config, ModelBuilder &model);
void buildRWKV(Config &config, ModelBuilder &model);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_FAMILIES_H
