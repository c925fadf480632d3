//===- Activations.cpp - Activation functions by name ---------------------===//

#include "ModelBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;

Expr llm::applyGate(Expr x, Expr gate) {
  return x / (1 + (-gate).apply<math::ExpOp>());
}

static Expr silu(Expr x) { return applyGate(x, x); }
static Expr relu(Expr x) { return maximum(0, x); }
static Expr reluSquared(Expr x) { return relu(x) * relu(x); }
static Expr geluQuick(Expr x) { return applyGate(x, 1.702 * x); }
static Expr gelu(Expr x) {
  return 0.5 * x * (1 + (x / std::numbers::sqrt2).apply<math::ErfOp>());
}
/// Uses `(1 + tanh(u)) / 2 = sigmoid(2u)`.
static Expr geluTanh(Expr x) {
  Expr cubic = x + 0.044715 * x * x * x;
  return applyGate(x, 2 * std::sqrt(2 / std::numbers::pi) * cubic);
}

ActivationFn llm::readActivation(const Config &config, StringRef key,
                                 StringRef fallback) {
  static constexpr struct {
    StringLiteral name;
    ActivationFn function;
  } kActivations[] = {{"silu", silu},
                      {"swish", silu},
                      {"relu", relu},
                      {"relu2", reluSquared},
                      {"gelu", gelu},
                      {"gelu_python", gelu},
                      {"quick_gelu", geluQuick},
                      {"gelu_new", geluTanh},
                      {"gelu_fast", geluTanh},
                      {"gelu_pytorch_tanh", geluTanh}};
  return config.choose(key, kActivations, fallback).function;
}
