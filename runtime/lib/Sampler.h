//===- Sampler.h - Chooses a token from logits ------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_SAMPLER_H
#define LLM_RUNTIME_SAMPLER_H

#include "llm/runtime.h"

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

private:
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
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_SAMPLER_H
