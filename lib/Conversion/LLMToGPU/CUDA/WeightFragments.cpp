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

bool WeightFragments::splitsBlocks(int64_t columns) const {
  int64_t size = layout.scheme.getGroupSize();
  return layout.scheme.isSearched() && columns < size && size % columns == 0;
}

int64_t WeightFragments::getBytes(int64_t columns) const {
  if (splitsBlocks(columns))
    return getCodeBytes(columns) + layout.getBlockBytes() -
           layout.getScaleOffset();
  return columns / layout.scheme.getGroupSize() * layout.getBlockBytes();
}

SmallVector<Ring::Run> WeightFragments::getRuns(const Stage &stage, Expr panel,
                                                bool isWhole) const {
  auto getRun = [&](int64_t to, Expr from, int64_t bytes) -> Ring::Run {
    return {stage.address + to, advance(panel, from), bytes,
            isWhole ? Expr() : layout.getPanelBytes() - from};
  };
  int64_t bytes = getBytes(stage.columns);
  if (!splitsBlocks(stage.columns))
    return {getRun(0, stage.number * bytes, bytes)};
  int64_t parts = layout.scheme.getGroupSize() / stage.columns;
  int64_t codes = getCodeBytes(stage.columns);
  Expr block = stage.number / parts * layout.getBlockBytes();
  return {getRun(0, block + stage.number % parts * codes, codes),
          getRun(codes, block + layout.getScaleOffset(), bytes - codes)};
}

WeightFragments::Order WeightFragments::getOrder() const {
  if (takesNibbles() && !layout.scheme.hasLevels())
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

/// The bytes `first` and `second` of `word`, less `zero`.
static Expr widenIntegers(Expr word, int64_t first, int64_t second,
                          int64_t zero) {
  return toHalves(permuteBytes(word, kOnes, 0x5050 | second << 8 | first)) -
         (1024 + zero);
}

/// Two of a quad's codes, less any constant zero point.
Expr WeightFragments::widenBytes(Expr quad, int64_t half) const {
  SchemeAttr scheme = layout.scheme;
  if (scheme.isInteger())
    return widenIntegers(quad, 2 * half, 2 * half + 1, scheme.getZeroPoint());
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

/// The levels of a word's 8 codes as 4 pairs, in the order of the columns.
Exprs WeightFragments::lookUpLevels(Expr word) const {
  auto getTable = [&](int64_t first) {
    Expr bytes = word.like(0);
    for (int64_t i = 0; i < 4; ++i) {
      Expr level =
          computeLevel(word.like(first + i - layout.scheme.getZeroPoint()));
      bytes = bytes | ((level - kLowestLevel) << 8 * i);
    }
    return bytes;
  };
  // A nibble chooses among 8 bytes, or with its top bit spreads a byte's sign,
  // which is zero here. So each half of the table answers only its own codes.
  Expr flipped = word ^ static_cast<int32_t>(0x88888888);
  Exprs pairs(4);
  for (int64_t half = 0; half < 2; ++half) {
    Expr low = permuteBytes(getTable(0), getTable(4), word >> 16 * half);
    Expr levels =
        low | permuteBytes(getTable(8), getTable(12), flipped >> 16 * half);
    // The nibbles of the two quads alternate.
    pairs[half] = widenIntegers(levels, 0, 2, -kLowestLevel);
    pairs[half + 2] = widenIntegers(levels, 1, 3, -kLowestLevel);
  }
  return pairs;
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

/// The scales of `loadAffine` as f16, without its slow conversions of integers.
Expr WeightFragments::loadSearchedScales(const Lanes &lanes, Expr block,
                                         Expr span) const {
  constexpr int64_t kPerWord = PanelLayout::kFactorsPerWord;
  Builder &b = block.getBuilder();
  Expr own = block + lanes.quad * 4;
  Expr scales =
      cuda::load(own + layout.getScaleOffset(), layout.getFloatType(), 2);
  int64_t first = layout.getFactorWordOffset(0);
  Expr words = cuda::load(
      own + span / kPerWord * (layout.getFactorWordOffset(1) - first) + first,
      b.getI32Type());
  // With its sign flipped, a factor counts from -16. It becomes sixteenths, so
  // that the scale is no nearer to f16's subnormals than any of the products.
  words = (words ^ 0x42104210) >> (span % kPerWord * 5).to(b.getI32Type());
  Expr factors = toHalves(maskAndSet(words, 0x001F001F, kSixteenths)) - 65;
  return factors * (scales.toF32() * 16).to(b.getF16Type());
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
  if (!takesNibbles()) {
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
    if (layout.scheme.hasLevels()) {
      rows[row] = lookUpLevels(extractLane(words, row));
      continue;
    }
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

Exprs WeightFragments::load(const Lanes &lanes, const Stage &stage,
                            int64_t step) const {
  SchemeAttr scheme = layout.scheme;
  Expr blocks = stage.address;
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
    if (splitsBlocks(stage.columns)) {
      span = span + stage.number % (size / stage.columns) *
                        (stage.columns / scheme.getSpan());
      block = block - (layout.getScaleOffset() - getCodeBytes(stage.columns));
    }
    Expr scales, offsets;
    if (scheme.isSearched()) {
      scales = loadSearchedScales(lanes, block, span);
    } else {
      Affine affine = loadAffine(lanes, block, span);
      scales = (affine.scale * (1 / getCodeFactor())).to(b.getF16Type());
      offsets = -affine.offset.to(b.getF16Type());
    }
    for (int64_t row = 0; row < 2; ++row) {
      Expr scale = extractLane(scales, row);
      for (Expr &pair : rows[row])
        pair = scheme.hasOffsets()
                   ? multiplyAdd(pair, scale, extractLane(offsets, row))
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
