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

SmallVector<Expr> PanelLayout::packCodes(ArrayRef<Expr> codes) const {
  int64_t bits = scheme.getBits();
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

Expr PanelLayout::unpackQuad(int64_t quad,
                             function_ref<Expr(int64_t)> getWord) const {
  int64_t bits = scheme.getBits();
  auto [word, shift] = std::div(quad * bits, int64_t{8});
  int64_t fitting = std::min(bits, 8 - shift);
  Expr bytes = (getWord(word) >> shift) & getByteMask(fitting);
  if (fitting == bits)
    return bytes;
  return bytes | ((getWord(word + 1) & getByteMask(bits - fitting)) << fitting);
}

Expr PanelLayout::unpackCode(int64_t index,
                             function_ref<Expr(int64_t)> getWord) const {
  return (unpackQuad(index / 4, getWord) >> 8 * (index % 4)) & 0xFF;
}

Expr PanelLayout::unpackQuad(Expr quad,
                             function_ref<Expr(Expr)> getWord) const {
  int64_t bits = scheme.getBits();
  Expr start = quad * bits, word = start / 8;
  Expr shift = (start % 8).to(quad.getBuilder().getI32Type());
  Expr bytes = getWord(word) >> shift;
  if (8 % bits != 0) {
    Expr fitting = 8 - shift;
    Expr low = ((1 << fitting) - 1) * getByteMask(1);
    Expr next = getWord(minimum(word + 1, getWords() - 1)) << fitting;
    next = next & (low ^ -1);
    bytes = next | (bytes & low);
  }
  return bytes & getByteMask(bits);
}
