//===- Rope.cpp - Settings of the rotary embedding ------------------------===//

#include "ModelBuilder.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;

static void scaleLinear(const Config &rope, int64_t,
                        MutableArrayRef<float> frequencies) {
  float factor = rope.getNumber("factor");
  for (float &frequency : frequencies)
    frequency /= factor;
}

/// Slows the waves that are long next to the original context, keeps the short
/// ones and blends those in between.
static void scaleLlama3(const Config &rope, int64_t positions,
                        MutableArrayRef<float> frequencies) {
  double factor = rope.getNumber("factor");
  double low = rope.getNumber("low_freq_factor");
  double high = rope.getNumber("high_freq_factor");
  int64_t context = rope.getSize("original_max_position_embeddings", positions);
  if (high < low)
    return rope.fail("high_freq_factor",
                     "must not be less than 'low_freq_factor'");
  for (float &frequency : frequencies) {
    double turns =
        static_cast<double>(context) * frequency / (2 * std::numbers::pi);
    double kept = turns <= low    ? 0
                  : turns >= high ? 1
                                  : (turns - low) / (high - low);
    frequency *= kept + (1 - kept) / factor;
  }
}

Rope Rope::read(MLIRContext *context, const Config &config,
                const ModelShape &shape) {
  static constexpr struct {
    StringLiteral name;
    void (*scale)(const Config &, int64_t, MutableArrayRef<float>);
  } kKinds[] = {
      {"default", nullptr}, {"linear", scaleLinear}, {"llama3", scaleLlama3}};

  // Each release of transformers has had its own spelling.
  Config rope = config.getSection(config.getSection("rope_scaling").isEmpty()
                                      ? "rope_parameters"
                                      : "rope_scaling");
  auto scale =
      rope.choose(rope.pick({"rope_type", "type"}), kKinds, "default").scale;
  StringRef baseKey = config.pick({"rope_theta", "position_embedding_base"});
  float base = rope.getNumber("rope_theta", config.getNumber(baseKey, 10000));
  config.requireDefault("rope_interleaved", false);
  config.requireDefault("partial_rotary_factor", 1.0);
  rope.requireDefault("partial_rotary_factor", 1.0);
  if (shape.headSize % 2)
    config.fail("head_dim", "must be even, but is " + Twine(shape.headSize));

  Builder builder(context);
  if (!scale)
    return {builder.getF32FloatAttr(base), {}};
  SmallVector<float> frequencies =
      RopeOp::computeFrequencies(base, shape.headSize / 2);
  scale(rope, shape.positions, frequencies);
  return {{}, builder.getDenseF32ArrayAttr(frequencies)};
}
