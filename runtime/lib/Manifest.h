//===- Manifest.h - The description of a bundle -----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_MANIFEST_H
#define LLM_RUNTIME_MANIFEST_H

#include "Device/DeviceCode.h"
#include "llm/runtime.h"

#include <optional>
#include <string>
#include <vector>

namespace llm::runtime {

/// Code for CPUs that have `features` besides the target's.
struct Variant {
  std::string name;
  std::vector<std::string> features;
};

struct Target {
  std::string triple, cpu;
  std::vector<std::string> features;
  /// The first needs no feature, and later ones are better.
  std::vector<Variant> variants{{"baseline", {}}};
};

struct Weight {
  std::string name;
  int64_t bytes;
  LlmDType dtype;
};

/// A place that runs a kernel. `#llm.site` describes the fields.
struct Site {
  std::string kernel, ops, location;
  double bytes, rowBytes, rowMacs, keyBytes, keyMacs;
  int64_t window, positions;
};

struct Function {
  std::string name, symbol;
  std::vector<LlmTensor> inputs, outputs;
  /// Set once the library is loaded.
  LlmEntry entry = nullptr;
};

struct Model {
  /// The inputs and outputs of the model function.
  enum Input { Tokens, Positions, Sequences, PageTable, Wanted, FirstCacheIn };
  enum Output { Logits, FirstCacheOut };

  /// An index into the manifest's functions.
  size_t function;
  /// Another, if the bundle can choose tokens on its device.
  std::optional<size_t> sampler;
  int64_t vocabSize, maxSeqLen, pageSize;
  std::vector<int32_t> endTokens;
  /// Whether a page holds only the state after its last position so far.
  bool isRecurrent;
  /// If not 0, the positions of a longer sequence are all computed in another
  /// way, and the sequences' lengths follow the caches as a last input.
  int64_t shortContext;
};

/// manifest.json, as docs/bundle.md describes it.
struct Manifest {
  static constexpr int64_t formatVersion = 2;

  /// Fails unless the manifest is complete and consistent.
  static Manifest read(const std::string &folder);

  Target target;
  /// The symbol of the LlmCode.
  std::string code;
  /// Paths that include the bundle's folder.
  std::string library;
  std::optional<std::string> weightsFile;
  std::vector<Weight> weights;
  std::vector<Function> functions;
  std::optional<Model> model;
  std::vector<Site> sites;
  /// Absent if the CPU runs everything.
  std::optional<DeviceCode> device;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_MANIFEST_H
