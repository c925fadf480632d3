//===- NeonProduct.cpp - int8 activations by integer codes on Arm ---------===//
//
// Arm multiplies bytes so fast that scaling each group's sums is a quarter of
// the work. So the f32 sums stay in registers, and the integer sums need no
// conversion: they start from the bits of a large float, which they then count
// up in steps of one. Each span of a group is scaled as a group of its own,
// except that a single token takes the rule `search`'s factors as integers.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "Int8Product.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/ScaleSearch.h"
#include "NeonTile.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::neon;

static constexpr int64_t kRows = PanelLayout::kRows;
/// The rows of a register tile.
static constexpr int64_t kTileRows = 8;
/// Within 2^22 of this, which no group's sum reaches, floats are the integers.
static constexpr double kBias = 0x1.8p23;

namespace {
/// An unpacked span has, as registers for all its rows: the codes of each step
/// of the dot product, the scales, the scales times `-kBias`, and any offsets.
class NeonProduct : public Int8Product {
public:
  NeonProduct(QuantizedType type, MachineAttr cpu, int64_t tileTokens)
      : Int8Product(type, /*takesUnsigned=*/false, /*centersLevels=*/true),
        rowInstruction(cpu.hasFeature("dotprod") ? Instruction::SDOT
                                                 : Instruction::SMLAL),
        tileInstruction(cpu.hasFeature("i8mm") && tileTokens % 2 == 0
                            ? Instruction::SMMLA
                            : rowInstruction) {}

  int64_t getActivationBytes() const override {
    return getSpans() * getRecordBytes();
  }
  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr tokens) const override;

  int64_t getUnpackedBlockBytes() const override {
    return getSpans() * getUnpackedSpanBytes();
  }
  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override;

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                    int64_t tileTokens, Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override;
  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override;

private:
  int64_t getOctets() const { return llvm::divideCeilSigned(getSpan(), 8); }
  int64_t getQuads() const { return getSpan() / 4; }
  int64_t getSteps(Instruction instruction) const {
    return instruction == Instruction::SMMLA ? getOctets() : getQuads();
  }
  int64_t getStepBytes() const {
    return kRows * (tileInstruction == Instruction::SMMLA ? 8 : 4);
  }
  int64_t getRecordBytes() const {
    return (getOctets() + 1 + hasOffsets()) * Record::kSlotBytes +
           NeonDot::kBytes;
  }
  int64_t getUnpackedSpanBytes() const {
    return (getSteps(tileInstruction) + 2 + hasOffsets()) * getStepBytes();
  }

  Record getRecord(Pointer tile, Expr span, Expr tokens) const {
    return {tile + span * tokens * getRecordBytes(), tokens, getOctets()};
  }
  void packSpan(KernelBuilder &b, const Record &record, Expr token, Expr codes,
                Expr scale) const;
  void unpackSpan(KernelBuilder &b, BlockRows &rows, int64_t span,
                  Pointer to) const;
  Exprs multiplySpan(KernelBuilder &b, const Tile &tile, const Record &record,
                     function_ref<Expr(int64_t step, int64_t i)> getCodes,
                     Expr start = {}) const;
  Exprs multiplyRowSpan(KernelBuilder &b, Pointer block,
                        ArrayRef<BlockRows> rows, int64_t span,
                        const Record &record, Expr start = {}) const;
  Exprs addSearchedBlock(KernelBuilder &b, Pointer block, Pointer tile,
                         Expr group, Exprs totals) const;
  Exprs addSpan(KernelBuilder &b, const Tile &tile, const Record &record,
                Pointer unpacked, Exprs totals) const;

  Instruction rowInstruction, tileInstruction;
};
} // namespace

void NeonProduct::packSpan(KernelBuilder &b, const Record &record, Expr token,
                           Expr codes, Expr scale) const {
  Expr bytes = padLanes(codes.to(b.getI8Type()), getOctets() * 8);
  for (int64_t octet = 0; octet < getOctets(); ++octet)
    record.getCodes(octet, token).store(sliceLanes(bytes, octet * 8, 8));
  record.getScale(token).storeBytes(b.splat(0, 2).like(scale));
  // Codes that are signed bytes already keep their zero point, whose term the
  // sums start from.
  Expr start = b.splat(kBias, kWidth).bitcast(b.getI32Type());
  if (!isCentered())
    start = start - sumLanes(codes) * getZero();
  record.getStart(token).storeBytes(start);
  if (hasOffsets())
    record.getSum(token).storeBytes(
        b.splat(0, 2).like(-sumLanes(codes).toF32() * scale));
}

void NeonProduct::packRow(KernelBuilder &b, Pointer input, Pointer tile,
                          Expr token, Expr tokens) const {
  int64_t size = getGroupSize();
  b.forVectors(layout.type.getColumns(), size, [&](Expr first, int64_t count) {
    roundInSteps(b, input + first, count, getSpan(),
                 [&](Expr at, Expr codes, Expr scale) {
                   packSpan(b,
                            getRecord(tile, (first + at) / getSpan(), tokens),
                            token, codes, scale);
                 });
  });
}

void NeonProduct::unpackBlock(KernelBuilder &b, Pointer block,
                              Pointer to) const {
  BlockRows rows(b, layout, block, 0, kRows, isCentered());
  for (int64_t span = 0; span < getSpans(); ++span)
    unpackSpan(b, rows, span, to + span * getUnpackedSpanBytes());
}

void NeonProduct::unpackSpan(KernelBuilder &b, BlockRows &rows, int64_t span,
                             Pointer to) const {
  bool isMatrix = tileInstruction == Instruction::SMMLA;
  auto append = [&](Expr registers) {
    to.storeBytes(registers);
    to = to + getStepBytes();
  };
  int64_t end = (span + 1) * getQuads();
  for (int64_t quad = span * getQuads(); quad < end; quad += 2) {
    Expr even = rows.loadQuad(quad);
    bool isLast = quad + 1 == end;
    Expr odd = isLast ? even.like(0) : rows.loadQuad(quad + 1);
    if (isMatrix) {
      append(shuffleLanes(even, odd, 2 * kRows,
                          [](int64_t i) { return i / 2 + i % 2 * kRows; }));
      continue;
    }
    append(even);
    if (!isLast)
      append(odd);
  }

  auto [scales, offsets] = rows.loadAffine(span);
  // The product with the bias must be exact, which takes two spare bits.
  if (layout.getFloatType().isF32())
    scales = (scales.bitcast(b.getI32Type()) & ~3).bitcast(b.getF32Type());
  Exprs numbers{scales, scales * -kBias};
  if (hasOffsets())
    numbers.push_back(offsets);
  for (Expr values : numbers)
    append(isMatrix ? shuffleLanes(values, values, 2 * kRows,
                                   [](int64_t i) { return i / 4 * 2 + i % 2; })
                    : values);
}

/// For each register of `tile`, the span's i32 dot product plus `start`.
/// Without one, those are the bits of the f32 `kBias` plus the product.
Exprs NeonProduct::multiplySpan(
    KernelBuilder &b, const Tile &tile, const Record &record,
    function_ref<Expr(int64_t step, int64_t i)> getCodes, Expr start) const {
  int64_t width = tile.getWidth(), span = tile.getTokensPerRegister();
  int64_t maxProduct =
      kMaxActivation * std::min<int64_t>(getLargestCode(), INT8_MAX);
  // The rule bounds just the 16 products that SMLAL adds up in a lane.
  if (layout.scheme.hasLevels())
    maxProduct = kMaxActivation * kMaxLevelSum / 16;
  Type i32 = b.getI32Type();

  SmallVector<NeonDot> dots;
  for (int64_t i = 0; i < width; ++i) {
    // Two tokens' starts meet in the middle of their registers.
    Pointer first =
        record.getStart(tile.firstToken) + (span - 1) * Record::kSlotBytes;
    for (int64_t token = 0; token < tile.tokens; token += span) {
      Pointer own = first + token * NeonDot::kBytes;
      auto getStart = [=] { return start ? start : own.loadAs(i32, kWidth); };
      dots.emplace_back(tile.instruction, getStart, maxProduct);
    }
    // Loading a value again leaves the vector units free, as a copy would not.
    if (tile.tokens > 1)
      keepLoadsApart(b);
  }
  int64_t steps = getSteps(tile.instruction), perOctet = 2 / span;
  for (int64_t first = 0; first < steps; first += perOctet) {
    Exprs slots =
        tile.loadSlots(record.getCodes(first / perOctet, tile.firstToken), i32);
    // An octet's codes often share their loads.
    SmallVector<Exprs> codes;
    for (int64_t step = first; step < std::min(first + perOctet, steps); ++step)
      codes.push_back(llvm::map_to_vector(
          llvm::seq(width), [&](int64_t i) { return getCodes(step, i); }));
    for (auto [word, columns] : llvm::enumerate(codes)) {
      for (int64_t line = 0; line < tile.getHeight(); ++line) {
        Expr inputs = tile.spread(slots, line, static_cast<int64_t>(word));
        for (int64_t i = 0; i < width; ++i)
          dots[i * tile.getHeight() + line].add(columns[i], inputs);
      }
    }
  }
  return llvm::map_to_vector(dots, std::mem_fn(&NeonDot::finish));
}

Exprs NeonProduct::addSpan(KernelBuilder &b, const Tile &tile,
                           const Record &record, Pointer unpacked,
                           Exprs totals) const {
  auto load = [&](Type type, int64_t step, int64_t i) {
    return (unpacked + (step * getStepBytes() + i * NeonDot::kBytes))
        .loadAs(type, kWidth);
  };
  Exprs dots = multiplySpan(b, tile, record, [&](int64_t step, int64_t i) {
    return load(b.getI32Type(), step, i);
  });

  Type f32 = b.getF32Type();
  int64_t width = tile.getWidth(), steps = getSteps(tile.instruction);
  Exprs slots = tile.loadSlots(record.getScale(tile.firstToken), f32);
  for (int64_t pair = 0; pair < width; pair += 2) {
    Exprs scales{load(f32, steps, pair), load(f32, steps, pair + 1)};
    for (int64_t line = 0; line < tile.getHeight(); ++line) {
      Exprs scaled;
      // Every Arm CPU fuses this, so the bias cancels exactly.
      for (int64_t i : {0, 1})
        scaled.push_back(
            multiplyAdd(dots[(pair + i) * tile.getHeight() + line].bitcast(f32),
                        scales[i], load(f32, steps + 1, pair + i)));
      Expr inputScale = tile.spread(slots, line, 0);
      for (int64_t i : {0, 1}) {
        Expr &total = totals[(pair + i) * tile.getHeight() + line];
        total = pin(multiplyAdd(scaled[i], inputScale, total), kNeonRegister);
      }
    }
  }
  if (!hasOffsets())
    return totals;
  slots = tile.loadSlots(record.getSum(tile.firstToken), f32);
  for (int64_t i = 0; i < width; ++i) {
    Expr offsets = load(f32, steps + 2, i);
    for (int64_t line = 0; line < tile.getHeight(); ++line) {
      Expr &total = totals[i * tile.getHeight() + line];
      total = pin(multiplyAdd(offsets, tile.spread(slots, line, 0), total),
                  kNeonRegister);
    }
  }
  return totals;
}

void NeonProduct::multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                               int64_t tileTokens, Expr firstGroup, Expr groups,
                               ArrayRef<Pointer> sums) const {
  auto tokens = static_cast<int64_t>(sums.size());
  // Twelve registers of f32 sums, and as many of i32 or of i16.
  int64_t most = tileInstruction == Instruction::SMLAL ? kNeonTileTokens / 2
                                                       : kNeonTileTokens;
  expose(unpacked);
  b.loop(0, kRows, kTileRows, [&](Expr row) {
    Pointer blocks = unpacked + row * (getStepBytes() / kRows);
    for (int64_t first = 0; first < tokens; first += most) {
      Tile part{tileInstruction, first, std::min(most, tokens - first),
                kTileRows};
      Exprs totals =
          b.loop(0, groups * getSpans(), 1,
                 Exprs(part.getHeight() * part.getWidth(), b.splat(0, kWidth)),
                 [&](Expr span, Exprs totals) {
                   Record record =
                       getRecord(tile, firstGroup * getSpans() + span,
                                 b.index(tileTokens));
                   record.base.offset = hideIndex(record.base.offset);
                   return addSpan(b, part, record,
                                  blocks + span * getUnpackedSpanBytes(),
                                  std::move(totals));
                 });

      int64_t span = part.getTokensPerRegister();
      for (int64_t token = 0; token < part.tokens; ++token) {
        for (int64_t i = 0; i < kTileRows / kWidth; ++i) {
          auto get = [&](int64_t column) {
            return totals[column * part.getHeight() + token / span];
          };
          int64_t lane = token % 2 * 2;
          Expr total = span == 1
                           ? get(i)
                           : shuffleLanes(get(2 * i), get(2 * i + 1),
                                          {lane, lane + 1, lane + 4, lane + 5});
          Pointer sum = sums[first + token] + row + i * kWidth;
          sum.store(sum.load(kWidth) + total);
        }
      }
    }
  });
}

Exprs NeonProduct::multiplyRowSpan(KernelBuilder &b, Pointer block,
                                   ArrayRef<BlockRows> rows, int64_t span,
                                   const Record &record, Expr start) const {
  auto getCodes = [&](int64_t step, int64_t i) {
    int64_t quad = span * getQuads() + step;
    if (i == 0)
      prefetchForQuad(block, quad);
    return rows[i].loadQuad(quad);
  };
  return multiplySpan(b, {rowInstruction, 0, 1, kRows}, record, getCodes,
                      start);
}

Exprs NeonProduct::addSearchedBlock(KernelBuilder &b, Pointer block,
                                    Pointer tile, Expr group,
                                    Exprs totals) const {
  constexpr int64_t kPerWord = PanelLayout::kFactorsPerWord;
  Type i32 = b.getI32Type();
  std::vector<BlockRows> rows = splitRows(b, block, kWidth);
  Expr zero = b.splat(0, kWidth).bitcast(i32);
  Exprs sums(rows.size(), zero);
  Record record;
  for (int64_t span = 0; span < getSpans(); ++span) {
    record = getRecord(tile, group * getSpans() + span, b.index(1));
    Expr start = isCentered() ? zero
                              : record.getStart(0).loadAs(i32, kWidth) -
                                    b.splat(kBias, kWidth).bitcast(i32);
    Exprs dots = multiplyRowSpan(b, block, rows, span, record, start);
    for (int64_t row = 0; row < kRows; row += 2 * kWidth) {
      Expr words =
          (block + (layout.getFactorWordOffset(span / kPerWord) + 2 * row))
              .loadAs(layout.getFactorWordType(), 2 * kWidth);
      Expr factors = shiftRightSigned(words << (11 - span % kPerWord * 5), 11);
      factors = pin(factors, kNeonRegister).to(i32);
      for (int64_t half : {0, 1}) {
        int64_t i = row / kWidth + half;
        Expr term = dots[i] * sliceLanes(factors, half * kWidth, kWidth);
        sums[i] = pin(sums[i] + term, kNeonRegister);
      }
    }
  }
  // All the spans of a group have the same scale.
  Expr inputScale = record.getScale(0).loadAs(b.getF32Type());
  for (auto [part, sum, total] : llvm::zip_equal(rows, sums, totals)) {
    Expr scale = part.loadField(layout.getScaleOffset(), layout.getFloatType());
    total = multiplyAdd(sum.toF32(), scale.toF32() * inputScale, total);
  }
  return totals;
}

void NeonProduct::multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                              Pointer sums) const {
  auto addBlock = [&](Expr group, Exprs totals) {
    Pointer block = panel + group * layout.getBlockBytes();
    if (layout.scheme.isSearched())
      return addSearchedBlock(b, block, tile, group, std::move(totals));
    std::vector<BlockRows> rows = splitRows(b, block, kWidth);
    for (int64_t span = 0; span < getSpans(); ++span) {
      Record record = getRecord(tile, group * getSpans() + span, b.index(1));
      Exprs dots = multiplyRowSpan(b, block, rows, span, record);
      Expr inputScale = record.getScale(0).loadAs(b.getF32Type());
      for (auto [part, dot, total] : llvm::zip_equal(rows, dots, totals)) {
        Affine affine = part.loadAffine(span);
        Expr scale = affine.scale * inputScale;
        total = multiplyAdd(dot.bitcast(b.getF32Type()) - kBias, scale, total);
        if (hasOffsets())
          total = multiplyAdd(affine.offset,
                              record.getSum(0).loadAs(b.getF32Type()), total);
      }
    }
    return totals;
  };
  Exprs totals = b.loop(0, layout.type.getGroupsPerRow(), 1,
                        Exprs(kRows / kWidth, b.splat(0, kWidth)), addBlock);
  for (auto [i, total] : llvm::enumerate(totals))
    (sums + i * kWidth).store(total);
}

std::unique_ptr<PanelProduct> llm::createNeonProduct(QuantizedType type,
                                                     MachineAttr cpu,
                                                     int64_t tileTokens) {
  return std::make_unique<NeonProduct>(type, cpu, tileTokens);
}
