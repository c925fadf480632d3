//===- Weights.h - A bundle's weights in memory -----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_WEIGHTS_H
#define LLM_RUNTIME_WEIGHTS_H

#include "Manifest.h"
#include "Mapping.h"

#include <span>
#include <vector>

namespace llm::runtime {

class Device;

struct Weights {
  /// Reads a safetensors file, which must hold each of `weights` whole, or
  /// makes up random weights if there is none. `device` may be null.
  static Weights load(const std::optional<std::string> &path,
                      std::span<const Weight> weights, Device *device);

  Mapping memory;
  std::vector<std::shared_ptr<char>> deviceMemory;
  /// In the manifest's order.
  std::vector<const void *> addresses;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_WEIGHTS_H
