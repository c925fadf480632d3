//===- Storage.h - How a checkpoint keeps its matrices ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_STORAGE_H
#define LLMDIALECT_LIB_IMPORT_STORAGE_H

#include "Config.h"

namespace mlir::llm {

/// What a checkpoint's settings say about its tensors.
struct Storage {
  /// Rows and columns that share a scale.
  using Block = std::array<int64_t, 2>;

  /// How GPTQ or AWQ packs codes and zero points into words.
  struct Packing {
    int64_t bits;
    /// Zero if a group is a whole row.
    int64_t groupSize;
    /// The parts of the tensors `qweight` and `qzeros`; see docs/formats.md.
    StringRef codes, zeros;
    /// Whether the settings say that `g_idx` assigns inputs to groups.
    bool isReordered = false;
  };

  /// From config.json, or a quantizer's own file in `folder`.
  static Storage readHuggingFace(const Config &config, StringRef folder,
                                 FirstError &errors);
  /// From mlc-chat-config.json.
  static Storage readMLC(const Config &config);

  static constexpr StringLiteral kE4M3 = "e4m3_e4m3_f16",
                                 kE5M2 = "e5m2_e5m2_f16", kGPTQ = "gptq",
                                 kAWQ = "awq";

  bool isMLC = false;
  /// The name of the scheme, or empty for a plain checkpoint.
  StringRef scheme = {};
  /// The blocks that scales may cover, besides a row or the whole matrix.
  SmallVector<Block> blocks = {};
  std::optional<Packing> packing = {};
  /// GGUF adds a norm's offset to its weight, keeps every projection as
  /// `[outputs, inputs]`, and fuses matrices one above another.
  bool isGGUF = false;
  /// Whether queries and keys have the two elements of a rope's pair adjacent.
  bool interleavesPairs = false;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_STORAGE_H
