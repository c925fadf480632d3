//===- Sampler.cpp - Chooses a token from logits --------------------------===//

#include "Sampler.h"

#include "Error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

namespace llm::runtime {
namespace {

/// The most likely token has the weight 2^weightBits.
constexpr int weightBits = 30;

/// Orders like `value`. Compilers vectorize a maximum of integers but, because
/// of NaN, not one of floats. Adding zero makes -0 equal to +0.
int32_t getOrderKey(float value) {
  auto bits = std::bit_cast<int32_t>(value + 0.0F);
  return bits ^ ((bits >> 31) & INT32_MAX);
}

/// Returns the first largest logit's index, and fails unless it is finite.
int32_t findBest(std::span<const float> logits) {
  constexpr size_t blockSize = 512;
  int32_t bestKey = INT32_MIN, nans = 0;
  size_t best = 0;
  for (size_t start = 0; start < logits.size(); start += blockSize) {
    int32_t key = INT32_MIN;
    for (float logit :
         logits.subspan(start, std::min(blockSize, logits.size() - start))) {
      key = std::max(key, getOrderKey(logit));
      nans += std::isnan(logit);
    }
    if (key > bestKey) {
      bestKey = key;
      best = start;
    }
  }
  if (nans)
    fail(LLM_EXECUTION_FAILED, "cannot sample: ", nans, " of ", logits.size(),
         " logits are NaN; the model overflowed or its weights are damaged");
  while (getOrderKey(logits[best]) != bestKey)
    ++best;
  if (std::isinf(logits[best]))
    fail(LLM_EXECUTION_FAILED, "cannot sample: the largest logit is ",
         logits[best]);
  return static_cast<int32_t>(best);
}

/// Returns e^x * 2^weightBits for x <= 0. The C libraries' exp differ in their
/// last bits, and would not be vectorized.
uint32_t getWeight(float x) {
  float power = std::max(x * std::numbers::log2e_v<float>, -weightBits - 2.0F);
  auto whole = static_cast<int32_t>(power - 0.5F);
  float rest = (power - static_cast<float>(whole)) * std::numbers::ln2_v<float>;
  float series = 1.0F / 720;
  for (float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * rest + term;
  auto scale = std::bit_cast<float>((127 + weightBits + whole) << 23);
  return static_cast<int32_t>(series * scale);
}

/// Groups weights by their exponent and next four bits, in order of size.
constexpr size_t bucketCount = (weightBits + 2) << 4;
size_t getBucket(uint32_t weight) {
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(weight | 1));
  return (bits >> 19) - (127 << 4);
}

} // namespace

Sampler::Sampler(LlmSamplerOptions options)
    : options(options), generator(options.seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    fail(LLM_INVALID_ARGUMENT,
         "the temperature must be finite and not negative, not ",
         options.temperature);
  if (std::isnan(options.topP) || options.topP < 0 || options.topP > 1)
    fail(LLM_INVALID_ARGUMENT, "top-p must be from 0 to 1, not ", options.topP);
  if (options.topK < 0)
    fail(LLM_INVALID_ARGUMENT, "top-k must not be negative");
  if (options.vocabLimit < 0)
    fail(LLM_INVALID_ARGUMENT, "the vocabulary limit must not be negative");
}

std::span<const float> Sampler::selectTopK(std::span<const float> logits) {
  bestLogits.resize(options.topK);
  std::partial_sort_copy(logits.begin(), logits.end(), bestLogits.begin(),
                         bestLogits.end(), std::greater<>());
  float least = bestLogits.back();
  int64_t ties = std::ranges::count(bestLogits, least);

  ids.clear();
  bestLogits.clear();
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] < least || (logits[id] == least && ties-- <= 0))
      continue;
    ids.push_back(id);
    bestLogits.push_back(logits[id]);
  }
  return bestLogits;
}

void Sampler::computeWeights(std::span<const float> logits, float max) {
  weights.resize(logits.size());
  std::ranges::transform(logits, weights.begin(),
                         [max, temperature = options.temperature](float logit) {
                           return getWeight((logit - max) / temperature);
                         });
}

void Sampler::applyTopP() {
  // A histogram finds the bucket in which the nucleus ends, and only that
  // bucket is sorted.
  std::array<int64_t, bucketCount> masses{};
  for (uint32_t weight : weights)
    masses[getBucket(weight)] += weight;
  int64_t total = std::reduce(masses.begin(), masses.end());
  auto missing = static_cast<int64_t>(
      std::ceil(static_cast<double>(total) * options.topP));
  size_t last = bucketCount - 1;
  for (; last > 0 && masses[last] < missing; --last)
    missing -= masses[last];

  boundary.clear();
  for (int32_t index = 0; index < std::ssize(weights); ++index) {
    size_t bucket = getBucket(weights[index]);
    if (bucket == last)
      boundary.push_back(index);
    weights[index] = bucket < last ? 0 : weights[index];
  }
  std::ranges::sort(boundary, [&](int32_t a, int32_t b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  });
  for (int32_t index : boundary) {
    if (missing <= 0)
      weights[index] = 0;
    missing -= weights[index];
  }
}

size_t Sampler::draw() {
  uint64_t total = std::accumulate(weights.begin(), weights.end(), uint64_t{0});
  auto point = static_cast<uint64_t>(
      (static_cast<__uint128_t>(generator()) * total) >> 64);
  size_t index = 0;
  for (; point >= weights[index]; ++index)
    point -= weights[index];
  return index;
}

int64_t Sampler::getLimit(int64_t vocabSize) const {
  return options.vocabLimit ? std::min(options.vocabLimit, vocabSize)
                            : vocabSize;
}

std::array<LlmTensor, 6> Sampler::getDeviceInputs(const LlmTensor &logits) {
  device.draws.resize(options.temperature == 0 ? 0 : logits.buffer.shape[0]);
  std::ranges::generate(device.draws, std::ref(generator));
  device.limit = static_cast<int32_t>(getLimit(logits.buffer.shape[1]));
  device.topK = hasTopK(device.limit) ? static_cast<int32_t>(options.topK) : 0;
  device.nucleus =
      hasTopP()
          ? static_cast<uint64_t>(std::ceil(std::ldexp(options.topP, 64))) - 1
          : UINT64_MAX;
  return {{logits,
           {LLM_I64, 1, {device.draws.data(), {std::ssize(device.draws)}}},
           {LLM_I32, 0, {&device.limit, {}}},
           {LLM_F32, 0, {&options.temperature, {}}},
           {LLM_I32, 0, {&device.topK, {}}},
           {LLM_I64, 0, {&device.nucleus, {}}}}};
}

int32_t Sampler::sample(std::span<const float> logits) {
  logits = logits.first(getLimit(std::ssize(logits)));
  int32_t best = findBest(logits);
  if (options.temperature == 0)
    return best;

  bool selects = hasTopK(std::ssize(logits));
  computeWeights(selects ? selectTopK(logits) : logits, logits[best]);
  if (hasTopP())
    applyTopP();
  size_t index = draw();
  return selects ? ids[index] : static_cast<int32_t>(index);
}

} // namespace llm::runtime
