//===- PanelLayout.h - Quantized matrices on CPUs ---------------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_PANELLAYOUT_H
#define LLMDIALECT_NUMERICS_PANELLAYOUT_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Formulas.h"

namespace mlir::llm {

/// A quantized matrix as bytes: panels of 16 rows, one after another, the last
/// padded with zeros. Vector lanes run across the rows of a panel, and a matmul
/// reads the whole matrix as one sequential stream.
///
/// A panel is a run of blocks, one for each group. With a coded scheme a block
/// is some 32-bit words for each row, as `[words, 16]`, and then the 16 scales.
/// If the scheme has them, 16 offsets follow, and then more words that hold the
/// factors as the first hold the codes; under the rule `search` those words
/// have 16 bits, and hold three factors each. Each part starts at a multiple of
/// 16 bytes. With any other scheme a block is the 16 elements of a column.
///
/// Four consecutive codes make a quad, one code in each byte of a word, which
/// is what integer dot products take. Each byte position is a stream of bits
/// through the words, in which quad `q` starts at bit `q * bits`.
struct PanelLayout {
  static constexpr int64_t kRows = 16;

  explicit PanelLayout(QuantizedType type)
      : type(type), scheme(type.getScheme()) {}

  int64_t getQuads() const { return scheme.getGroupSize() / 4; }
  int64_t getWords() const {
    return llvm::divideCeil(getQuads() * scheme.getBits(), 8);
  }
  /// Offsets in a block.
  static int64_t getWordOffset(int64_t word) { return word * kRows * 4; }
  int64_t getScaleOffset() const { return getWordOffset(getWords()); }
  int64_t getOffsetsStart() const {
    return getScaleOffset() + getFieldBytes(getFloatType());
  }
  int64_t getFactorsStart() const {
    return getOffsetsStart() + getFieldBytes(getOffsetType());
  }
  /// The words that hold a row's factors: their number, type and offsets.
  int64_t getFactorWords() const;
  Type getFactorWordType() const;
  int64_t getFactorWordOffset(int64_t word) const {
    return getFactorsStart() + word * getFieldBytes(getFactorWordType());
  }
  /// Under the rule `search`, how many factors a word holds from its lowest
  /// bit.
  static constexpr int64_t kFactorsPerWord = 3;

  /// The type of the floats that the matrix holds.
  Type getFloatType() const {
    return scheme.isCoded() ? scheme.getScaleType() : scheme.getElementType();
  }
  /// The type of the offsets in memory, or null.
  Type getOffsetType() const;
  int64_t getBlockBytes() const {
    return getFactorWordOffset(getFactorWords());
  }
  int64_t getPanelBytes() const {
    return getBlockBytes() * type.getGroupsPerRow();
  }
  int64_t getPanels() const { return llvm::divideCeil(type.getRows(), kRows); }
  int64_t getBytes() const { return getPanels() * getPanelBytes(); }
  RankedTensorType getStorageType() const;

  /// The words that hold a group's codes, or those from a multiple of 32 on.
  /// All are i32.
  SmallVector<Expr> packCodes(ArrayRef<Expr> codes) const;
  /// Quad `quad` of a group, and its code `index`. `getWord` loads a word.
  Expr unpackQuad(int64_t quad, function_ref<Expr(int64_t)> getWord) const;
  Expr unpackCode(int64_t index, function_ref<Expr(int64_t)> getWord) const;

  /// The same for a quad whose index is known only at run time.
  Expr unpackQuad(Expr quad, function_ref<Expr(Expr)> getWord) const;

  /// The same for all the factors of a group. Unpacked ones are unsigned, and
  /// the rule `search` has no quads of them.
  SmallVector<Expr> packFactors(ArrayRef<Expr> factors) const;
  Expr unpackFactors(int64_t quad, function_ref<Expr(int64_t)> getWord) const;

  /// Loads a row's element, or those of some rows, from the 16 `element`s that
  /// start at the byte `start` of a block. Floats may come back as f32, and
  /// integers zero-extended to i32.
  using FieldLoader = function_ref<Expr(Expr start, Type element)>;
  /// The f32 scale and offset of a block's span number `span`, an index below
  /// `scheme.getSpansPerGroup()`, for the rows that `load` reads.
  Affine loadAffine(Expr span, FieldLoader load) const;

  QuantizedType type;
  SchemeAttr scheme;

private:
  static int64_t getFieldBytes(Type element) {
    return element ? kRows * element.getIntOrFloatBitWidth() / 8 : 0;
  }
  int64_t getFactorBits() const {
    Type factor = scheme.getFactorType();
    return factor ? factor.getIntOrFloatBitWidth() : 0;
  }
};

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_PANELLAYOUT_H
