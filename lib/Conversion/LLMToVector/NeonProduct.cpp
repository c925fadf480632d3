//===- NeonProduct.cpp - int8 activations by integer codes on Arm ---------===//
//
// Arm multiplies bytes so fast that scaling each group's sums is a quarter of
// the work. So the f32 sums stay in registers, and the integer sums need no
// conversion: they start from the bits of a large float, which they then count
// up in steps of one. Each span of a group is scaled as a group of its own.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "Int8Product.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "NeonDot.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using Instruction = NeonDot::Instruction;

static constexpr int64_t kRows = PanelLayout::kRows;
static constexpr int64_t kWidth = NeonDot::kWidth;
/// The rows of a register tile.
static constexpr int64_t kTileRows = 8;
/// Within 2^22 of this, which no group's sum reaches, floats are the integers.
static constexpr double kBias = 0x1.8p23;

static Expr shuffleLanes(Expr first, Expr second, ArrayRef<int64_t> mask) {
  return first.apply<vector::ShuffleOp>(Value(second), mask);
}

/// A vector of `count` lanes, of which lane `i` is lane `getLane(i)` of `first`
/// followed by `second`.
static Expr shuffleLanes(Expr first, Expr second, int64_t count,
                         function_ref<int64_t(int64_t)> getLane) {
  return shuffleLanes(first, second,
                      llvm::map_to_vector(llvm::seq(count), getLane));
}

namespace {
/// A span of a tile of activations, which is the same for every instruction so
/// that variants share the code that packs it. Eight codes make an octet. Each
/// octet has a slot for each token; so do the f32 scales, each twice. Then
/// each token has a register of the value that its integer sums start from.
/// Last, if there are offsets, come slots of minus the activations' f32 sums.
struct Record {
  static constexpr int64_t kSlotBytes = 8;

  Pointer getCodes(int64_t octet, Expr::Operand token) const {
    return base + (tokens * octet + token) * kSlotBytes;
  }
  Pointer getScale(Expr::Operand token) const {
    return getCodes(octets, token);
  }
  Pointer getStart(Expr::Operand token) const {
    return getCodes(octets + 1, tokens.like(token) * 2);
  }
  Pointer getSum(Expr::Operand token) const {
    return getCodes(octets + 3, token);
  }

  Pointer base;
  Expr tokens;
  int64_t octets;
};

/// The registers that hold the sums of some rows by some tokens, in that order.
/// Each has one token by four rows, or for SMMLA two by two.
struct Tile {
  int64_t getTokensPerRegister() const {
    return instruction == Instruction::SMMLA ? 2 : 1;
  }
  int64_t getHeight() const { return tokens / getTokensPerRegister(); }
  int64_t getWidth() const { return rows * getTokensPerRegister() / kWidth; }

  /// The operand of a line of registers, made of its tokens' slots: of each
  /// slot's `word`, or for SMMLA of all. Two slots are loaded at a time.
  Expr spread(ArrayRef<Expr> slots, int64_t line, int64_t word) const {
    if (instruction == Instruction::SMMLA)
      return slots[line];
    Expr pair = slots[line / 2];
    return shuffleLanes(pair, pair, kWidth,
                        [&](int64_t) { return line % 2 * 2 + word; });
  }
  Exprs loadSlots(Pointer first, Type element) const {
    Exprs slots;
    for (int64_t token = 0; token < tokens; token += 2)
      slots.push_back(
          (first + token * Record::kSlotBytes).loadAs(element, kWidth));
    return slots;
  }

  Instruction instruction;
  int64_t firstToken, tokens, rows;
};

/// An unpacked span has, as registers for all its rows: the codes of each step
/// of the dot product, the scales, the scales times `-kBias`, and any offsets.
class NeonProduct : public Int8Product {
public:
  NeonProduct(QuantizedType type, MachineAttr cpu, int64_t tileTokens)
      : Int8Product(type, /*takesUnsigned=*/false),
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
  Exprs
  multiplySpan(KernelBuilder &b, const Tile &tile, const Record &record,
               function_ref<Expr(int64_t step, int64_t i)> getCodes) const;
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
    auto [codes, absMax] = roundGroup(b, input + first, count);
    Expr scale = computeActivationScale(absMax);
    for (int64_t span = 0; span < getSpans(); ++span)
      packSpan(b, getRecord(tile, first / getSpan() + span, tokens), token,
               sliceLanes(codes, span * getSpan(), getSpan()), scale);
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

/// For each register of `tile`, the f32 `kBias` plus the span's dot product.
Exprs NeonProduct::multiplySpan(
    KernelBuilder &b, const Tile &tile, const Record &record,
    function_ref<Expr(int64_t step, int64_t i)> getCodes) const {
  int64_t width = tile.getWidth(), span = tile.getTokensPerRegister();
  int64_t maxProduct =
      kMaxActivation * std::min<int64_t>(getLargestCode(), INT8_MAX);
  Type i32 = b.getI32Type();

  SmallVector<NeonDot> dots;
  for (int64_t i = 0; i < width; ++i) {
    // Two tokens' starts meet in the middle of their registers.
    Pointer first =
        record.getStart(tile.firstToken) + (span - 1) * Record::kSlotBytes;
    for (int64_t token = 0; token < tile.tokens; token += span)
      dots.emplace_back(tile.instruction, first + token * NeonDot::kBytes,
                        maxProduct);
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
  return llvm::map_to_vector(
      dots, [&](NeonDot &dot) { return dot.finish().bitcast(b.getF32Type()); });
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
        scaled.push_back(multiplyAdd(dots[(pair + i) * tile.getHeight() + line],
                                     scales[i],
                                     load(f32, steps + 1, pair + i)));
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

void NeonProduct::multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                              Pointer sums) const {
  Tile row{rowInstruction, 0, 1, kRows};
  auto addBlock = [&](Expr group, Exprs totals) {
    Pointer block = panel + group * layout.getBlockBytes();
    std::vector<BlockRows> rows = splitRows(b, block, kWidth);
    for (int64_t span = 0; span < getSpans(); ++span) {
      Record record = getRecord(tile, group * getSpans() + span, b.index(1));
      Exprs dots = multiplySpan(b, row, record, [&](int64_t step, int64_t i) {
        int64_t quad = span * getQuads() + step;
        if (i == 0)
          prefetchForQuad(block, quad);
        return rows[i].loadQuad(quad);
      });
      Expr inputScale = record.getScale(0).loadAs(b.getF32Type());
      for (auto [part, dot, total] : llvm::zip_equal(rows, dots, totals)) {
        Affine affine = part.loadAffine(span);
        Expr scale = affine.scale * inputScale;
        total = multiplyAdd(dot - kBias, scale, total);
        if (hasOffsets())
          total = multiplyAdd(affine.offset,
                              record.getSum(0).loadAs(b.getF32Type()), total);
      }
    }
    return totals;
  };
  Exprs totals = b.loop(0, layout.type.getGroupsPerRow(), 1,
                        Exprs(row.getWidth(), b.splat(0, kWidth)), addBlock);
  for (auto [i, total] : llvm::enumerate(totals))
    (sums + i * kWidth).store(total);
}

std::unique_ptr<PanelProduct> llm::createNeonProduct(QuantizedType type,
                                                     MachineAttr cpu,
                                                     int64_t tileTokens) {
  return std::make_unique<NeonProduct>(type, cpu, tileTokens);
}
