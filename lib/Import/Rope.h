//===- Rope.h - Settings of the rotary embedding ----------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_ROPE_H
#define LLMDIALECT_LIB_IMPORT_ROPE_H

#include "Config.h"

namespace mlir::llm {

struct Rope {
  /// What a family supplies where a rope's own settings are silent.
  struct Defaults {
    double base;
    /// The share of a head that rotates, in a family that has such a setting.
    std::optional<double> fraction = {};
    /// Other names for longrope.
    SmallVector<StringRef> longAliases = {};
  };

  /// The object that holds a rope's own settings, under either of its names.
  static Config findSettings(const Config &config);
  static Rope read(const Config &config, const Config &settings,
                   const Defaults &defaults, int64_t headSize,
                   int64_t positions);

  float base;
  /// One for each pair that rotates.
  SmallVector<float> frequencies;
  /// Scales the rotated elements of both queries and keys.
  double magnitude = 1;
  /// If not 0, a sequence that is longer has `longFrequencies` throughout.
  int64_t shortContext = 0;
  SmallVector<float> longFrequencies = {};
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_ROPE_H
