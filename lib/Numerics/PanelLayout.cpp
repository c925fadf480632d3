//===- PanelLayout.cpp - Quantized matrices on CPUs -----------------------===//

#include "LLMDialect/Numerics/PanelLayout.h"

using namespace mlir;
using namespace mlir::llm;

/// The low `bits` bits of each byte of a word.
static int32_t getByteMask(int64_t bits) {
  return static_cast<int32_t>(((1U << bits) - 1) * 0x01010101U);
}

RankedTensorType PanelLayout::getStorageType() const {
  return RankedTensorType::get(getBytes(),
                               IntegerType::get(type.getContext(), 8));
}

Type PanelLayout::getOffsetType() const {
  Type offset = scheme.getOffsetType();
  return offset && offset.isInteger() ? IntegerType::get(type.getContext(), 8)
                                      : offset;
}

int64_t PanelLayout::getFactorWords() const {
  int64_t count = scheme.getNumFactors();
  return scheme.isSearched()
             ? llvm::divideCeilSigned(count, kFactorsPerWord)
             : llvm::divideCeilSigned(count / 4 * getFactorBits(), 8);
}

Type PanelLayout::getFactorWordType() const {
  return IntegerType::get(type.getContext(), scheme.isSearched() ? 16 : 32);
}

static SmallVector<Expr> pack(ArrayRef<Expr> codes, int64_t bits) {
  int64_t quads = std::ssize(codes) / 4;
  SmallVector<Expr> words(llvm::divideCeil(quads * bits, 8),
                          codes.front().like(0));
  for (int64_t quad = 0; quad < quads; ++quad) {
    Expr bytes = codes[4 * quad];
    for (int64_t byte = 1; byte < 4; ++byte)
      bytes = bytes | (codes[4 * quad + byte] << 8 * byte);

    auto [word, shift] = std::div(quad * bits, int64_t{8});
    int64_t fitting = std::min(bits, 8 - shift);
    words[word] = words[word] | ((bytes & getByteMask(fitting)) << shift);
    if (fitting < bits)
      words[word + 1] = (bytes >> fitting) & getByteMask(bits - fitting);
  }
  return words;
}

static Expr unpack(int64_t quad, int64_t bits,
                   function_ref<Expr(int64_t)> getWord) {
  auto [word, shift] = std::div(quad * bits, int64_t{8});
  int64_t fitting = std::min(bits, 8 - shift);
  Expr bytes = (getWord(word) >> shift) & getByteMask(fitting);
  if (fitting == bits)
    return bytes;
  return bytes | ((getWord(word + 1) & getByteMask(bits - fitting)) << fitting);
}

static Expr unpack(Expr quad, int64_t bits, int64_t words,
                   function_ref<Expr(Expr)> getWord) {
  Expr start = quad * bits, word = start / 8;
  Expr shift = (start % 8).to(quad.getBuilder().getI32Type());
  Expr bytes = getWord(word) >> shift;
  if (8 % bits != 0) {
    Expr fitting = 8 - shift;
    Expr low = ((1 << fitting) - 1) * getByteMask(1);
    Expr next = getWord(minimum(word + 1, words - 1)) << fitting;
    next = next & (low ^ -1);
    bytes = next | (bytes & low);
  }
  return bytes & getByteMask(bits);
}

SmallVector<Expr> PanelLayout::packCodes(ArrayRef<Expr> codes) const {
  return pack(codes, scheme.getBits());
}

Expr PanelLayout::unpackQuad(int64_t quad,
                             function_ref<Expr(int64_t)> getWord) const {
  return unpack(quad, scheme.getBits(), getWord);
}

Expr PanelLayout::unpackCode(int64_t index,
                             function_ref<Expr(int64_t)> getWord) const {
  return (unpackQuad(index / 4, getWord) >> 8 * (index % 4)) & 0xFF;
}

Expr PanelLayout::unpackQuad(Expr quad,
                             function_ref<Expr(Expr)> getWord) const {
  return unpack(quad, scheme.getBits(), getWords(), getWord);
}

SmallVector<Expr> PanelLayout::packFactors(ArrayRef<Expr> factors) const {
  auto bytes = llvm::map_to_vector(factors, [](Expr factor) {
    return factor.zeroExtend(factor.getBuilder().getI32Type());
  });
  int64_t bits = getFactorBits();
  if (!scheme.isSearched())
    return pack(bytes, bits);
  SmallVector<Expr> words(getFactorWords(), bytes.front().like(0));
  for (auto [i, byte] : llvm::enumerate(bytes)) {
    Expr &word = words[i / kFactorsPerWord];
    word = word | ((byte & ((1 << bits) - 1)) << i % kFactorsPerWord * bits);
  }
  return llvm::map_to_vector(
      words, [&](Expr word) { return word.to(getFactorWordType()); });
}

Expr PanelLayout::unpackFactors(int64_t quad,
                                function_ref<Expr(int64_t)> getWord) const {
  return unpack(quad, getFactorBits(), getWord);
}

Affine PanelLayout::loadAffine(Expr span, FieldLoader load) const {
  Type i32 = span.getBuilder().getI32Type();
  auto loadFactor = [&](Expr index) {
    if (scheme.isSearched()) {
      Type half = getFactorWordType();
      Expr word = load(index / kFactorsPerWord * getFieldBytes(half) +
                           getFactorsStart(),
                       half)
                      .zeroExtend(i32);
      return word >> (index % kFactorsPerWord * getFactorBits()).to(i32);
    }
    Expr quad =
        unpack(index / 4, getFactorBits(), getFactorWords(), [&](Expr word) {
          return load(word * getWordOffset(1) + getFactorsStart(), i32);
        });
    return quad >> (index % 4 * 8).to(i32);
  };
  StoredAffine stored{load(span.like(getScaleOffset()), getFloatType())};
  if (scheme.hasOffsets())
    stored.offset = load(span.like(getOffsetsStart()), getOffsetType());
  if (scheme.getNumFactors()) {
    stored.scaleFactor = loadFactor(span);
    if (scheme.hasOffsets())
      stored.offsetFactor = loadFactor(span + scheme.getSpansPerGroup());
  }
  return computeAffine(scheme, stored);
}
