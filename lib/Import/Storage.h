//===- Storage.h - How a checkpoint keeps its matrices ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_STORAGE_H
#define LLMDIALECT_LIB_IMPORT_STORAGE_H

#include "Config.h"

namespace mlir::llm {

/// What a checkpoint's settings say about its tensors.
struct Storage {
  /// Rows and columns that share a scale.
  using Block = std::array<int64_t, 2>;

  /// From config.json.
  static Storage readHuggingFace(const Config &config);
  /// From mlc-chat-config.json.
  static Storage readMLC(const Config &config);

  static constexpr StringLiteral kE4M3 = "e4m3_e4m3_f16",
                                 kE5M2 = "e5m2_e5m2_f16";

  bool isMLC = false;
  /// The name of the scheme, or empty for a plain checkpoint.
  StringRef scheme;
  /// The blocks that scales may cover, besides a row or the whole matrix.
  SmallVector<Block> blocks;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_STORAGE_H
