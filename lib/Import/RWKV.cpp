//===- RWKV.cpp - RWKV-4 --------------------------------------------------===//

#include "Families.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;
using Exprs = SmallVector<Expr>;

/// For each of `parts`, a blend of each token with the one before it.
static SmallVector<Value> mixWithPrevious(ModelBuilder &model, Value input,
                                          const std::string &prefix,
                                          ArrayRef<const char *> parts) {
  SmallVector<Value> inputs{input};
  for (const char *part : parts)
    inputs.push_back(model.vector(prefix + "time_mix_" + part,
                                  {1, 1, model.getShape().hidden}));
  return model.recurrence(
      {0}, inputs, parts.size(), [](ArrayRef<Expr> state, ArrayRef<Expr> e) {
        Exprs results{e[0]};
        for (Expr share : e.drop_front())
          results.push_back(e[0] * share + state[0] * (1 - share));
        return results;
      });
}

namespace {
/// A weighted sum of values and the sum of its weights, both divided by
/// `exp(exponent)` so that neither overflows.
struct Average {
  /// With `value` added, at a weight of `exp(score)`.
  Average add(Expr value, Expr score) const {
    Expr max = maximum(exponent, score);
    Expr old = computeSoftmaxWeight(exponent, max);
    Expr weight = computeSoftmaxWeight(score, max);
    return {old * sum + weight * value, old * weights + weight, max};
  }

  Expr sum, weights, exponent;
};
} // namespace

/// Averages the values so far, with weights that fade in each channel at a rate
/// of its own. The token's own value has a bonus.
static Value mixTime(ModelBuilder &model, Value input,
                     const std::string &prefix, int64_t size) {
  SmallVector<const char *> parts{"key", "value", "receptance"};
  SmallVector<Value> inputs = mixWithPrevious(model, input, prefix, parts);
  for (auto [mixed, part] : llvm::zip_equal(inputs, parts))
    mixed = model.linear(mixed, prefix + part, size, false);
  for (const char *name : {"time_decay", "time_first"})
    inputs.push_back(model.vector(prefix + name, size));

  auto step = [](ArrayRef<Expr> state, ArrayRef<Expr> e) -> Exprs {
    Expr key = e[0], value = e[1], gate = e[2], decay = e[3], bonus = e[4];
    Average past{state[0], state[1], state[2]};
    Average now = past.add(value, key + bonus);
    past.exponent = past.exponent - decay.apply<math::ExpOp>();
    past = past.add(value, key);
    return {past.sum, past.weights, past.exponent,
            applyGate(now.sum / now.weights, gate)};
  };
  return model.recurrence({0, 0, -1e38F}, inputs, 1, step)[0];
}

/// Adds the result to `x`.
static Value mixChannels(ModelBuilder &model, Value x, Value input,
                         const std::string &prefix, int64_t inner) {
  int64_t hidden = model.getShape().hidden;
  SmallVector<Value> mixed =
      mixWithPrevious(model, input, prefix, {"key", "receptance"});
  Value key = mixed[0], gate = mixed[1];
  model.keepWantedRows({&x, &key, &gate});
  gate = model.linear(gate, prefix + "receptance", hidden, false);
  key = model.map(model.linear(key, prefix + "key", inner, false),
                  [](ArrayRef<Expr> e) {
                    Expr positive = maximum(0, e[0]);
                    return positive * positive;
                  });
  Value value = model.linear(key, prefix + "value", hidden, false);
  return model.map({x, value, gate}, [](ArrayRef<Expr> e) {
    return e[0] + applyGate(e[1], e[2]);
  });
}

void llm::buildRWKV(Config &config, ModelBuilder &model) {
  config.addDefaults({{"vocab_size", 50277},
                      {"hidden_size", 4096},
                      {"num_hidden_layers", 32},
                      {"max_position_embeddings", 1024},
                      {"eos_token_id", 0}});
  ModelShape shape = ModelShape::read(config, "context_length");
  int64_t hidden = shape.hidden;
  int64_t mixed = config.getSize("attention_hidden_size", hidden);
  int64_t inner = config.getSize("intermediate_size", 4 * hidden);
  double epsilon = config.getNumber("layer_norm_epsilon", 1e-5);
  bool tied = config.getFlag("tie_word_embeddings", false);
  // `transformers` halves the residual stream every so many layers, to keep it
  // within f16. The norms undo all of that but its effect on their epsilon.
  int64_t period = config.getCount("rescale_every", 6);
  auto rescale = [&](double base, int64_t layer) {
    return std::ldexp(base, period ? static_cast<int>(layer / period) * 2 : 0);
  };
  if (config.hasFailed())
    return;

  std::string root = model.findPrefix({"rwkv.", ""}, "ln_out");
  Value x = model.begin(shape, root + "embeddings", "head", tied);
  x = model.layerNorm(x, root + "blocks.0.pre_ln", epsilon);
  for (int64_t i = 0; i < shape.layers; ++i) {
    model.beginLayer(i);
    std::string layer = root + "blocks." + std::to_string(i) + ".";

    Value h = model.layerNorm(x, layer + "ln1", rescale(epsilon, i));
    h = mixTime(model, h, layer + "attention.", mixed);
    x = model.add(x,
                  model.linear(h, layer + "attention.output", hidden, false));

    h = model.layerNorm(x, layer + "ln2", rescale(epsilon, i));
    x = mixChannels(model, x, h, layer + "feed_forward.", inner);
  }
  // The last norm does not follow the setting.
  x = model.layerNorm(x, root + "ln_out", rescale(1e-5, shape.layers));
  model.finish(model.head(x));
}
