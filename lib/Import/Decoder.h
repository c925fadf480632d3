//===- Decoder.h - The transformer that most families vary ------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_DECODER_H
#define LLMDIALECT_LIB_IMPORT_DECODER_H

#include "ModelBuilder.h"

namespace mlir::llm {

/// Layers of attention and a gated MLP, each behind an RMS norm, with Llama's
/// names for settings and tensors. A family sets what it does differently.
class Decoder {
public:
  /// Reads the sizes, and what else all such families have.
  explicit Decoder(const Config &config,
                   StringRef activationKey = "hidden_act");

  /// Gives all layers the rope of a family that has only one.
  void readRope(std::optional<double> fraction = {},
                ArrayRef<StringRef> longAliases = {});
  /// Gives `window` to the layers that `layer_types` names, or else to those
  /// for which `byDefault` holds.
  void readWindows(std::optional<int64_t> window,
                   function_ref<bool(int64_t layer)> byDefault);
  /// Does nothing if reading the settings has failed.
  void build(ModelBuilder &model) const;

  ModelShape shape;
  int64_t inner, heads, kvHeads, headSize;
  ActivationFn activation;
  double epsilon;
  bool tied;
  /// One for each layer.
  SmallVector<Attention, 0> attentions;

  bool qkvBias = false, outputBias = false, mlpBias = false;
  /// Whether projections of one input are stored as one matrix.
  bool fused = false;
  /// Whether each head of the queries and the keys is normalized.
  bool headNorms = false;
  /// Whether attention and the MLP are also followed by norms.
  bool outputNorms = false;
  /// What is added to a norm's stored weight.
  double normOffset = 0;
  double embeddingScale = 1;
  std::optional<double> logitCap;

private:
  Value norm(ModelBuilder &model, Value input, const std::string &name) const {
    return model.rmsNorm(input, name, epsilon, normOffset);
  }
  Value attend(ModelBuilder &model, Value input, const std::string &prefix,
               const Attention &attention) const;
  Value mlp(ModelBuilder &model, Value input, const std::string &prefix) const;

  const Config &config;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_DECODER_H
