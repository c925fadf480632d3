//===- Int8Product.h - int8 activations by integer codes --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H

#include "PanelProduct.h"

namespace mlir::llm {

/// Some adjacent rows of a stored block with integer codes.
class BlockRows {
public:
  BlockRows(KernelBuilder &b, const PanelLayout &layout, Pointer block,
            int64_t row, int64_t lanes, bool isCentered)
      : b(b), layout(layout), block(block), row(row), lanes(lanes),
        isCentered(isCentered) {}

  /// Four codes in each word. Centered ones have lost their zero point, or 128
  /// if they have offsets. Levels come in their place, counted from the lowest
  /// unless they are centered.
  Expr loadQuad(int64_t quad) const;
  /// What the codes of `loadQuad` mean.
  Affine loadAffine(int64_t span);
  /// Factor `index` and the next one, or the same twice, as the i16 of a word.
  Expr loadFactorPair(int64_t index, bool isTwice);
  /// Elements from the byte `start` on. Each is loaded once, so that LLVM also
  /// shares the work on it.
  Expr loadField(int64_t start, Type element);

private:
  int64_t getCenter() const {
    return layout.scheme.hasOffsets() ? 128 : layout.scheme.getZeroPoint();
  }

  KernelBuilder &b;
  const PanelLayout &layout;
  Pointer block;
  int64_t row, lanes;
  bool isCentered;
  DenseMap<int64_t, Expr> fields;
};

/// What the products with int8 activations share on every CPU.
class Int8Product : public PanelProduct {
public:
  /// `takesUnsigned` is whether the CPU can multiply codes of up to 255.
  Int8Product(QuantizedType type, bool takesUnsigned,
              bool centersLevels = false)
      : PanelProduct(type), takesUnsigned(takesUnsigned),
        centersLevels(centersLevels) {}

protected:
  int64_t getGroupSize() const { return layout.scheme.getGroupSize(); }
  int64_t getSpan() const { return layout.scheme.getSpan(); }
  int64_t getSpans() const { return layout.scheme.getSpansPerGroup(); }
  bool hasOffsets() const { return layout.scheme.hasOffsets(); }
  /// Codes are if they are too large to be multiplied as they are.
  bool isCentered() const {
    if (layout.scheme.hasLevels())
      return centersLevels;
    return !takesUnsigned && getLargestCode() > INT8_MAX;
  }
  /// Of the bytes that `BlockRows` loads, if it does not center them: the one
  /// for zero, and the largest.
  int64_t getZero() const { return getLowestMagnitude(layout.scheme); }
  int64_t getLargestCode() const {
    return layout.scheme.hasLevels() ? getZero() + kHighestLevel
                                     : layout.scheme.getMaxCode();
  }

  /// Rounds the group of `count` activations at `input`, padded with zeros, and
  /// returns its scale. `body` gets an index, `step` i32 codes and that scale.
  Expr roundInSteps(KernelBuilder &b, Pointer input, int64_t count,
                    int64_t step,
                    function_ref<void(Expr, Expr, Expr)> body) const;
  /// Prefetches a share of `block` for each run of 32 codes, as it starts with
  /// `quad`. A large block at once would stall on the CPU's queue of misses.
  void prefetchForQuad(Pointer block, int64_t quad) const;
  /// A block's rows, `lanes` at a time.
  std::vector<BlockRows> splitRows(KernelBuilder &b, Pointer block,
                                   int64_t lanes) const;

private:
  bool takesUnsigned, centersLevels;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H
