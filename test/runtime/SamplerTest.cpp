//===- SamplerTest.cpp - Sampling against its definition ------------------===//

#include "MockBundle.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace {

using Logits = std::vector<float>;

LlmSamplerOptions makeOptions(float temperature, int64_t topK = 0,
                              float topP = 0, uint64_t seed = 0) {
  return {temperature, topK, topP, seed, 0};
}

LlmStatus sample(LlmSamplerOptions options, const Logits &logits,
                 std::vector<int32_t> &tokens) {
  LlmSampler *sampler = nullptr;
  LlmStatus status = llmSamplerCreate(options, &sampler);
  for (size_t index = 0; index < tokens.size() && !status; ++index)
    status = llmSamplerSample(sampler, logits.data(), std::ssize(logits),
                              &tokens[index]);
  llmSamplerDestroy(sampler);
  return status;
}

std::vector<int32_t> draw(LlmSamplerOptions options, const Logits &logits,
                          int count = 1) {
  std::vector<int32_t> tokens(count);
  EXPECT_EQ(sample(options, logits, tokens), LLM_OK) << llmGetLastError();
  return tokens;
}

/// The distribution by a full sort, in double precision.
std::vector<double> getReference(LlmSamplerOptions options,
                                 const Logits &logits) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int id) { return std::pair(-logits[id], id); });
  if (options.topK)
    order.resize(std::min<size_t>(options.topK, order.size()));
  auto getWeight = [&](int id) {
    return std::exp(double{logits[id]} / options.temperature);
  };
  double total = 0, kept = 0;
  for (int id : order)
    total += getWeight(id);
  std::vector<double> probabilities(logits.size());
  for (int id : order)
    if (kept < options.topP * total)
      kept += probabilities[id] = getWeight(id);
  for (double &probability : probabilities)
    probability /= kept;
  return probabilities;
}

TEST(SamplerTest, GreedyTakesTheFirstLargest) {
  std::mt19937 random(0);
  for (int size : {1, 2, 511, 512, 513, 5000})
    for (float offset : {0.0F, -500.0F, -5000.0F}) {
      Logits logits(size);
      for (float &logit : logits)
        logit = static_cast<float>(random() % 1000) + offset;
      EXPECT_EQ(draw({}, logits)[0],
                std::ranges::max_element(logits) - logits.begin());
    }
  EXPECT_EQ(draw({}, {-INFINITY, -0.0F, 0.0F})[0], 1);
}

/// The standard fixes the generator's output, so the same uniform numbers can
/// go through the reference distribution. That checks every single draw.
TEST(SamplerTest, EachDrawInvertsTheReferenceDistribution) {
  std::mt19937 random(1);
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Logits logits(1 + random() % 1500);
    // Every other trial has many ties.
    float levels = seed % 2 ? 16 : 65536;
    for (float &logit : logits)
      logit = std::floor(levels * static_cast<float>(random()) / 0x1p32F) *
              (24 / levels);
    LlmSamplerOptions options = makeOptions(
        0.3F + static_cast<float>(seed % 7), seed % 3 ? 0 : 1 + random() % 200,
        seed % 5 ? static_cast<float>(1 + random() % 996) / 997 : 1, seed);
    std::vector<double> probabilities = getReference(options, logits);
    std::vector<double> ends(logits.size());
    std::partial_sum(probabilities.begin(), probabilities.end(), ends.begin());

    std::mt19937_64 uniform(seed);
    for (int32_t token : draw(options, logits, 100)) {
      double point = static_cast<double>(uniform()) / 0x1p64;
      ASSERT_GT(probabilities[token], 0) << "seed " << seed;
      ASSERT_LT(point, ends[token] + 1e-5) << "seed " << seed;
      ASSERT_GT(point, ends[token] - probabilities[token] - 1e-5);
    }
  }
}

TEST(SamplerTest, ExtremeOptionsAreGreedy) {
  Logits logits = {1, 3, -INFINITY, 2.9F, -3e38F};
  for (LlmSamplerOptions options :
       {makeOptions(1e-40F), makeOptions(9, 1), makeOptions(9, 0, 1e-30F)})
    EXPECT_EQ(draw(options, logits, 50), std::vector<int32_t>(50, 1));
}

TEST(SamplerTest, NeverChoosesMaskedIdsOrThosePastTheLimit) {
  LlmSamplerOptions options = makeOptions(100);
  options.vocabLimit = 2;
  EXPECT_EQ(draw(options, {-INFINITY, 0, 50, NAN}, 50),
            std::vector<int32_t>(50, 1));
}

TEST(SamplerTest, RefusesBadLogitsAndOptions) {
  std::vector<int32_t> token(1);
  Logits logits(2000);
  logits[1500] = -NAN;
  EXPECT_TRUE(failsWith(sample({}, logits, token), LLM_EXECUTION_FAILED,
                        "1 of 2000 logits are NaN"));
  EXPECT_TRUE(failsWith(sample({}, {0, INFINITY}, token), LLM_EXECUTION_FAILED,
                        "the largest logit is inf"));
  EXPECT_TRUE(failsWith(sample({}, {}, token), LLM_INVALID_ARGUMENT, "not 0"));
  EXPECT_TRUE(failsWith(sample(makeOptions(NAN), {0}, token),
                        LLM_INVALID_ARGUMENT, "temperature"));
  EXPECT_TRUE(failsWith(sample(makeOptions(1, -1), {0}, token),
                        LLM_INVALID_ARGUMENT, "top-k"));
  EXPECT_TRUE(failsWith(sample(makeOptions(1, 0, 2), {0}, token),
                        LLM_INVALID_ARGUMENT, "top-p"));
}

} // namespace
