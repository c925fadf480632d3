//===- Contraction.h - Contractions as quantized matmuls --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LINALG_CONTRACTION_H
#define LLMDIALECT_LIB_TRANSFORMS_LINALG_CONTRACTION_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LoopNest.h"

namespace mlir::llm {

/// The `llm.quantize` of `matrix`, which all who quantize it alike share.
Value getOrCreateQuantize(Value matrix, SchemeAttr scheme);

/// A linalg op that sums the products of two float tensors, seen as a batch of
/// matmuls by one of them: a weight or an `llm.dequantize` if either is that.
class Contraction {
public:
  /// With `Rounding::Keep`, the op must multiply and add in f32.
  static std::optional<Contraction> match(Operation *op, Rounding rounding);

  /// The tensor that the matrices are views of.
  Value getMatrices() const { return matrices.value; }
  /// The quantized matrix that the op multiplies by as it is, if any.
  Value getQuantized() const;
  /// Why `rewrite` cannot be called, or nothing.
  StringRef getObstacle() const;

  /// Replaces the op with `llm.quantized_matmul`s, and adds its initial value
  /// unless that is zero. `scheme` is unused if there is `getQuantized()`.
  void rewrite(SchemeAttr scheme, Activations activations) const;

private:
  Contraction(LoopNest nest, Rounding rounding)
      : nest(std::move(nest)), rounding(rounding) {}
  bool assignLoops();
  Value multiply(TensorBuilder &b,
                 function_ref<Value(Value, Value)> multiplyOne) const;

  LoopNest nest;
  Rounding rounding;
  Element input, matrices, initial;
  /// A matmul is `[tokens, depth]` by `[outputs, depth]`. Each digit of the
  /// batch is an axis of its own.
  Index tokens, outputs, depth;
  SmallVector<Index> batch;
  bool isDepthWhole = true;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LINALG_CONTRACTION_H
