//===- Mask.h - Which keys a softmax leaves out -----------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LINALG_MASK_H
#define LLMDIALECT_LIB_TRANSFORMS_LINALG_MASK_H

#include "LoopNest.h"

namespace mlir::llm {

/// The keys with `low <= key - token <= high`.
struct Band {
  static constexpr int64_t kUnbounded = int64_t{1} << 40;

  int64_t low = -kUnbounded, high = kUnbounded;
  /// Whether a mask shows all of them, and not only none besides.
  bool isExact = true;
};

/// The steps that give hidden keys a score too low to have any weight.
class Mask {
public:
  /// If `score` is another score with some keys hidden, records that step and
  /// returns the other. `factor` is applied to `score` before the softmax.
  std::optional<Element> removeStep(const Element &score, double factor);

  bool empty() const { return conditions.empty(); }
  bool usesLoop(unsigned loop) const;
  /// Whether hidden keys score minus infinity, so that a query that sees none
  /// has no softmax.
  bool isInfinite() const;
  /// Whether they all score one finite number, so that it weighs them equally.
  bool isUniform() const;

  Band getBand(const Index &token, const Index &key) const;
  /// The visible keys, as `[token, key]`. Null if that depends on more.
  Value materialize(TensorBuilder &b, const LoopNest &nest, const Index &token,
                    const Index &key) const;

private:
  struct Condition {
    /// An i1, or a constant tensor of floats that counts as true where it is 0.
    Element element;
    bool isVisibleIf;
    double hiddenScore;
    /// Whether `hiddenScore` is added to the score, rather than replacing it.
    bool isAdded;
  };

  std::optional<Element> removeSelect(const Element &element, double factor,
                                      bool isAdded);
  bool addBias(const Element &bias, double factor);

  SmallVector<Condition, 1> conditions;
};

/// Takes negations off the i1 `element`, and flips `wanted` for each.
Element removeNegations(Element element, bool &wanted);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LINALG_MASK_H
