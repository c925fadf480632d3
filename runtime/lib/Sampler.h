//===- Sampler.h - Chooses a token from logits ------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_SAMPLER_H
#define LLM_RUNTIME_SAMPLER_H

#include "llm/runtime.h"

#include <array>
#include <random>
#include <span>
#include <vector>

namespace llm::runtime {

/// Uses only basic IEEE arithmetic in a fixed order, integer sums and the raw
/// output of a standard generator, so that every platform agrees.
class Sampler {
public:
  explicit Sampler(LlmSamplerOptions options);

  int32_t sample(std::span<const float> logits);
  /// The inputs with which a bundle's `llm.sample` gives what `sample` would
  /// for each row of `logits`. They are valid until the sampler's next use.
  std::array<LlmTensor, 6> getDeviceInputs(const LlmTensor &logits);

private:
  int64_t getLimit(int64_t vocabSize) const;
  bool hasTopK(int64_t limit) const {
    return options.topK > 0 && options.topK < limit;
  }
  bool hasTopP() const { return options.topP > 0 && options.topP < 1; }
  /// Fills `ids` with the best tokens, in order of id, and returns their
  /// logits.
  std::span<const float> selectTopK(std::span<const float> logits);
  void computeWeights(std::span<const float> logits, float max);
  /// Sets the weights outside the nucleus to zero.
  void applyTopP();
  size_t draw();

  LlmSamplerOptions options;
  std::mt19937_64 generator;
  std::vector<int32_t> ids, boundary;
  std::vector<float> bestLogits;
  /// Probabilities in fixed point, relative to the most likely token's.
  std::vector<uint32_t> weights;

  struct {
    std::vector<uint64_t> draws;
    int32_t limit = 0, topK = 0;
    uint64_t nucleus = 0;
  } device;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_SAMPLER_H
