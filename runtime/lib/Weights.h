//===- Weights.h - A bundle's weights in memory -----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_WEIGHTS_H
#define LLM_RUNTIME_WEIGHTS_H

#include "Manifest.h"
#include "Mapping.h"

#include <span>
#include <vector>

namespace llm::runtime {

struct Weights {
  /// Maps a safetensors file, which must hold each of `weights` whole.
  static Weights map(const std::string &path, std::span<const Weight> weights);
  static Weights makeRandom(std::span<const Weight> weights);

  Mapping memory;
  /// In the manifest's order.
  std::vector<const void *> addresses;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_WEIGHTS_H
