//===- Rope.cpp - Settings of the rotary embedding ------------------------===//

#include "Rope.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;

namespace {
/// What a kind of scaling reads.
struct Scaling {
  /// The length that the model was first trained for.
  int64_t getContext() const {
    StringRef key = "original_max_position_embeddings";
    return config.getSize(key, settings.getSize(key, positions));
  }
  /// By default, how far the context was stretched.
  double getFactor() const {
    return settings.getNumber("factor", static_cast<double>(positions) /
                                            static_cast<double>(getContext()));
  }

  const Config &config, &settings;
  int64_t positions;
};
} // namespace

static void scaleLinear(const Scaling &scaling, Rope &rope) {
  float factor = scaling.settings.getNumber("factor");
  for (float &frequency : rope.frequencies)
    frequency /= factor;
}

/// Keeps the share `kept` of a frequency, and slows the rest by `factor`.
static void blend(float &frequency, double kept, double factor) {
  frequency *= kept + (1 - kept) / factor;
}

/// Slows the waves that are long next to the original context, keeps the short
/// ones and blends those in between.
static void scaleLlama3(const Scaling &scaling, Rope &rope) {
  const Config &settings = scaling.settings;
  double factor = settings.getNumber("factor");
  double low = settings.getNumber("low_freq_factor");
  double high = settings.getNumber("high_freq_factor");
  auto context = static_cast<double>(scaling.getContext());
  if (high < low)
    return settings.fail("high_freq_factor",
                         "must not be less than 'low_freq_factor'");
  for (float &frequency : rope.frequencies) {
    double turns = context * frequency / (2 * std::numbers::pi);
    double kept = turns <= low    ? 0
                  : turns >= high ? 1
                                  : (turns - low) / (high - low);
    blend(frequency, kept, factor);
  }
}

/// Blends likewise, but evenly over the pairs, and sharpens the softmax.
static void scaleYarn(const Scaling &scaling, Rope &rope) {
  const Config &settings = scaling.settings;
  double factor = scaling.getFactor();
  if (rope.base <= 1)
    return settings.fail("rope_theta", "must be above 1 with yarn");
  auto pairs = static_cast<double>(rope.frequencies.size());
  auto findPair = [&](StringRef key, double turns) {
    if (settings.isNonzero(key))
      turns = settings.getNumber(key);
    double wavelength = static_cast<double>(scaling.getContext()) / turns;
    return pairs * std::log(wavelength / (2 * std::numbers::pi)) /
           std::log(double{rope.base});
  };
  double low = findPair("beta_fast", 32), high = findPair("beta_slow", 1);
  if (settings.getFlag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  double width = high == low ? 0.001 : high - low;
  for (auto [pair, frequency] : llvm::enumerate(rope.frequencies))
    blend(frequency,
          1 - std::clamp((static_cast<double>(pair) - low) / width, 0.0, 1.0),
          factor);

  auto getMagnitude = [&](double slope) {
    return 1 + 0.1 * slope * std::log(std::max(factor, 1.0));
  };
  double usual = getMagnitude(1);
  if (settings.isNonzero("mscale") && settings.isNonzero("mscale_all_dim"))
    usual = getMagnitude(settings.getNumber("mscale")) /
            getMagnitude(settings.getNumber("mscale_all_dim"));
  rope.magnitude = settings.getNumber("attention_factor", usual);
}

/// Has a factor for each pair in short sequences, and another in long ones.
static void scaleLongRope(const Scaling &scaling, Rope &rope) {
  const Config &settings = scaling.settings;
  rope.shortContext = scaling.getContext();
  rope.longFrequencies = rope.frequencies;
  auto divide = [&](StringRef key, MutableArrayRef<float> frequencies) {
    for (auto [frequency, factor] : llvm::zip_equal(
             frequencies, settings.getNumbers(key, frequencies.size())))
      frequency /= factor;
  };
  divide("short_factor", rope.frequencies);
  divide("long_factor", rope.longFrequencies);
  double stretch = std::log(std::max(scaling.getFactor(), 1.0)) /
                   std::log(std::max<int64_t>(rope.shortContext, 2));
  rope.magnitude =
      settings.getNumber("attention_factor", std::sqrt(1 + stretch));
}

Config Rope::findSettings(const Config &config) {
  return config.getSection(config.getSection("rope_scaling").isEmpty()
                               ? "rope_parameters"
                               : "rope_scaling");
}

/// The number of elements of a head that rotate.
static int64_t readRotated(const Config &config, const Config &settings,
                           std::optional<double> fraction, int64_t headSize) {
  StringRef key = "partial_rotary_factor";
  if (!fraction) {
    config.requireDefault(key, 1.0);
    settings.requireDefault(key, 1.0);
    if (headSize % 2)
      config.fail("head_dim", "must be even, but is " + Twine(headSize));
    return headSize;
  }
  double share = settings.getNumber(key, fraction);
  auto rotated = static_cast<int64_t>(std::min(share, 2.0) *
                                      static_cast<double>(headSize));
  if (rotated < 2 || rotated > headSize || rotated % 2)
    settings.fail(key, "must rotate an even number of a head's " +
                           Twine(headSize) + " elements, but rotates " +
                           Twine(rotated));
  return rotated;
}

Rope Rope::read(const Config &config, const Config &settings,
                const Defaults &defaults, int64_t headSize, int64_t positions) {
  static constexpr struct {
    StringLiteral name;
    void (*scale)(const Scaling &, Rope &);
  } kKinds[] = {{"default", nullptr},
                {"linear", scaleLinear},
                {"llama3", scaleLlama3},
                {"yarn", scaleYarn},
                {"longrope", scaleLongRope}};

  StringRef kind = settings.pick({"rope_type", "type"});
  auto scale =
      llvm::is_contained(defaults.longAliases, settings.getString(kind, ""))
          ? scaleLongRope
          : settings.choose(kind, kKinds, "default").scale;
  config.requireDefault("rope_interleaved", false);
  for (StringRef key : settings.getKeys())
    if (settings.hasSection(key))
      settings.fail(key, "is not supported: this family has one rope here");

  float base = settings.getNumber("rope_theta", defaults.base);
  int64_t pairs =
      readRotated(config, settings, defaults.fraction, headSize) / 2;
  Rope rope{base, RopeOp::computeFrequencies(base, pairs)};
  if (scale)
    scale({config, settings, positions}, rope);
  return rope;
}
