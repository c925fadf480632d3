//===- WeightFragments.cpp - Panels as tensor cores take them -------------===//

#include "WeightFragments.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

/// The f16 1024 and 64, twice each. An integer that is put into the low bits of
/// the first, or from bit 4 up into the second, is added to it.
static constexpr uint32_t kOnes = 0x64006400, kSixteenths = 0x54005400;
/// What moving an e4m3's bits into an f16 multiplies it by.
static constexpr double kRebias = 0x1p-8;

bool WeightFragments::supports(SchemeAttr scheme) {
  return scheme.isCoded() ? scheme.getSpan() % kLaneColumns == 0
                          : scheme.getBits() == 16;
}

int64_t WeightFragments::getGranule(int64_t multiple) const {
  return std::lcm(multiple, layout.scheme.getGroupSize());
}

std::array<int64_t, WeightFragments::kLaneColumns>
WeightFragments::getOrder() const {
  if (layout.scheme.getElementType().isInteger(4))
    return {0, 2, 4, 6, 1, 3, 5, 7};
  return {0, 1, 2, 3, 4, 5, 6, 7};
}

/// What codes are multiplied, and scales divided, by. The scale of 8-bit floats
/// is otherwise too small for an f16 to hold well.
double WeightFragments::getCodeFactor() const {
  return layout.scheme.isInteger() || layout.getFloatType().isF16() ? 1
                                                                    : kRebias;
}

WeightFragments::Rows WeightFragments::loadFloats(const Lanes &lanes,
                                                  Expr columns) const {
  // Odd members read each two columns backwards, from other banks.
  Builder &b = columns.getBuilder();
  int64_t stride = layout.getBlockBytes();
  Expr odd = lanes.member % 2;
  Expr own = columns + lanes.member * (kLaneColumns * stride) + lanes.quad * 4;
  auto loadColumn = [&](Expr address) {
    return toRegister(
        cuda::load(address, layout.getFloatType(), 2).to(b.getF16Type()));
  };
  Rows rows;
  for (int64_t column = 0; column < kLaneColumns; column += 2) {
    Expr first = loadColumn(own + odd * stride + column * stride);
    Expr second = loadColumn(own + (1 - odd) * stride + column * stride);
    for (int64_t row = 0; row < 2; ++row)
      rows[row].push_back(toHalves(permuteBytes(
          first, second, (odd * 0x4444) ^ (row ? 0x7632 : 0x5410))));
  }
  return rows;
}

/// Two of a quad's codes, less any constant zero point.
Expr WeightFragments::widenBytes(Expr quad, int64_t half) const {
  SchemeAttr scheme = layout.scheme;
  if (scheme.isInteger())
    return toHalves(permuteBytes(quad, kOnes, half ? 0x5352 : 0x5150)) -
           (1024 + scheme.getZeroPoint());
  bool isE4M3 = isa<Float8E4M3FNType>(scheme.getElementType());
  if (isE4M3 && chip.hasFloat8)
    return decodeE4M3(quad >> 16 * half) * getCodeFactor();
  Expr high = permuteBytes(quad, 0, half ? 0x3424 : 0x1404);
  if (!isE4M3)
    return toHalves(high) * getCodeFactor();
  Expr magnitudes = high & 0x7F007F00;
  return toHalves((high ^ magnitudes) | (magnitudes >> 1)) *
         (getCodeFactor() / kRebias);
}

/// A word of each of the lane's rows.
static Expr loadWords(const Lanes &lanes, Expr block, Expr word) {
  return load(block + lanes.quad * 8 + word * PanelLayout::getWordOffset(1),
              block.getBuilder().getI32Type(), 2);
}

Affine WeightFragments::loadAffine(const Lanes &lanes, Expr block,
                                   Expr span) const {
  return layout.loadAffine(span, [&](Expr start, Type element) {
    int64_t bytes = element.getIntOrFloatBitWidth() / 8;
    return cuda::load(block + lanes.quad * (2 * bytes) + start, element, 2);
  });
}

Exprs WeightFragments::loadFloat8(const Lanes &lanes, Expr block,
                                  int64_t step) const {
  Exprs registers;
  for (int64_t first : {8 * step, 8 * step + 4}) {
    Expr words = loadWords(lanes, block, lanes.member + first);
    registers.append({extractLane(words, 0), extractLane(words, 1)});
  }
  return registers;
}

WeightFragments::Rows WeightFragments::loadCodes(const Lanes &lanes, Expr block,
                                                 Expr column) const {
  auto getWords = [&](Expr word) { return loadWords(lanes, block, word); };
  Rows rows;
  if (!layout.scheme.getElementType().isInteger(4)) {
    for (int64_t i = 0; i < 2; ++i) {
      Expr quads = layout.unpackQuad(column / 8 * 2 + i, getWords);
      for (int64_t row = 0; row < 2; ++row)
        for (int64_t half = 0; half < 2; ++half)
          rows[row].push_back(widenBytes(extractLane(quads, row), half));
    }
    return rows;
  }

  // Nibbles need no unpacking, as any order of columns will do.
  Expr words = getWords(column / 8);
  int64_t zero = layout.scheme.getZeroPoint();
  for (int64_t row = 0; row < 2; ++row) {
    for (int64_t shift : {0, 8}) {
      Expr word = extractLane(words, row) >> shift;
      rows[row].push_back(toHalves(maskAndSet(word, 0x000F000F, kOnes)) -
                          (1024 + zero));
      rows[row].push_back(toHalves(maskAndSet(word, 0x00F000F0, kSixteenths)) -
                          (64 + zero));
    }
  }
  return rows;
}

Exprs WeightFragments::load(const Lanes &lanes, Expr blocks,
                            int64_t step) const {
  SchemeAttr scheme = layout.scheme;
  Builder &b = blocks.getBuilder();
  Rows rows;
  if (scheme.isCoded()) {
    int64_t first = step * kStep, size = scheme.getGroupSize();
    Expr block = blocks + first / size * layout.getBlockBytes();
    Expr column = lanes.member * kLaneColumns + first % size;
    if (first % size + kStep > size) {
      block = block + column / size * layout.getBlockBytes();
      column = column % size;
    }
    rows = loadCodes(lanes, block, column);

    Expr span = scheme.getSpan() % kStep == 0
                    ? column.like(first % size / scheme.getSpan())
                    : column / scheme.getSpan();
    Affine affine = loadAffine(lanes, block, span);
    Expr scales = (affine.scale * (1 / getCodeFactor())).to(b.getF16Type());
    Expr offsets = -affine.offset.to(b.getF16Type());
    for (int64_t row = 0; row < 2; ++row) {
      Expr scale = extractLane(scales, row), offset = extractLane(offsets, row);
      for (Expr &pair : rows[row])
        pair = scheme.hasOffsets() ? multiplyAdd(pair, scale, offset)
                                   : pair * scale;
    }
  } else {
    rows = loadFloats(lanes, blocks + getBytes(step * kStep));
  }

  Exprs registers;
  for (auto [upper, lower] : llvm::zip_equal(rows[0], rows[1]))
    registers.append({toRegister(upper), toRegister(lower)});
  return registers;
}
