//===- ByteDotProduct.cpp - The int8 product of every CPU but Arm ---------===//
//
// A run of quads adds up in i16, two products a quad. Its sums are widened by
// an instruction that also multiplies, so a subgroup's factor costs nothing,
// and a whole group adds up in i32 before floats come in. Offsets multiply sums
// of activations, which are made once for all rows. With VNNI a run is a whole
// span, and adds up in i32 from the start.
//
//===----------------------------------------------------------------------===//

#include "ByteDot.h"
#include "Int8Product.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

namespace {
/// A tile has a record for each group and, within it, for each token. An
/// unpacked block has a list of words for each row. Both start with the quads
/// of codes, and count the rest in words too.
class ByteDotProduct : public Int8Product {
public:
  ByteDotProduct(QuantizedType type, MachineAttr cpu);

  int64_t getActivationBytes() const override { return record.end * 4; }
  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr tokens) const override;

  int64_t getUnpackedBlockBytes() const override {
    return PanelLayout::getWordOffset(list.end);
  }
  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override;

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                    int64_t tileTokens, Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override;
  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override {
    multiplyRows(b, panel, tile, 1, sums);
  }
  void multiplyRows(KernelBuilder &b, Pointer panel, Pointer tile,
                    int64_t tileTokens, ArrayRef<Pointer> sums) const override;
  /// Portable code is bound by arithmetic, and takes long to compile.
  int64_t getStreamedTokens() const override { return lanes > 4 ? 3 : 1; }

private:
  /// A word of the list, for the rows of register `i`.
  using GetWord = function_ref<Expr(Expr word, int64_t i)>;
  /// The same for quad `quad` of the step that starts with quad `first`.
  using GetQuad = function_ref<Expr(Expr first, int64_t quad, int64_t i)>;
  /// Replaces a token's f32 sums in register `i` with a function of them.
  using UpdateSums =
      function_ref<void(int64_t token, int64_t i, function_ref<Expr(Expr)>)>;

  bool hasFactors() const { return layout.scheme.getNumFactors() != 0; }
  bool hasStarts() const { return record.scale != record.starts; }

  /// The quads in a step of the loop over a group: whole runs and whole words.
  int64_t getStepQuads() const {
    int64_t step = std::lcm(runQuads, 8);
    return layout.getQuads() % step == 0 ? step : layout.getQuads();
  }
  Expr loadWord(Pointer unpacked, Expr word, int64_t i) const {
    return (unpacked + word * PanelLayout::getWordOffset(1) + i * lanes * 4)
        .loadAs(word.getBuilder().getI32Type(), lanes);
  }

  int64_t countRunQuads() const;

  Expr unpackWord(BlockRows &rows, int64_t word) const;
  Expr broadcast(KernelBuilder &b, Pointer records, int64_t token,
                 Expr::Operand word) const;
  void addRun(KernelBuilder &b, Pointer records, Expr step, int64_t start,
              GetQuad getQuad, GetWord getWord,
              MutableArrayRef<Expr> totals) const;
  Exprs multiplyCodes(KernelBuilder &b, Pointer records, int64_t tokens,
                      GetQuad getQuad, GetWord getWord) const;
  void addGroup(KernelBuilder &b, Pointer records, ArrayRef<Expr> totals,
                GetWord getWord, UpdateSums update) const;

  bool hasQuads;
  /// The rows in a register, and the registers in a panel.
  int64_t lanes, registers, runQuads;
  /// For each run, the zero point's term as its sums' type; the f32 scale; and
  /// what offsets multiply: an i16 sum for each subgroup, or else one scaled
  /// f32.
  struct {
    int64_t starts, scale, sums, end;
  } record;
  /// Each factor of the scale, as the runs' type; those of the offset, in
  /// pairs; and the f32 scale and offset.
  struct {
    int64_t factors, offsetFactors, scale, offset, end;
  } list;
};
} // namespace

/// The most quads of a span whose products add up. Codes stay unsigned: the
/// sums start from the zero point's term and may wrap on the way, since their
/// final values fit. Centered codes go through i32 quad by quad.
int64_t ByteDotProduct::countRunQuads() const {
  int64_t quads = getSpan() / 4;
  // The rule `search` bounds its sums for this purpose.
  if (hasQuads || layout.scheme.isSearched())
    return quads;
  if (isCentered())
    return 1;
  int64_t largest = std::max(getZero(), getLargestCode() - getZero());
  int64_t run = std::min(quads, INT16_MAX / (2 * largest * kMaxActivation));
  while (quads % run != 0)
    --run;
  return run;
}

ByteDotProduct::ByteDotProduct(QuantizedType type, MachineAttr cpu)
    : Int8Product(type, ByteDot::hasQuads(cpu)),
      hasQuads(ByteDot::hasQuads(cpu)), lanes(ByteDot::getLanes(cpu)),
      registers(kRows / lanes), runQuads(countRunQuads()) {
  int64_t quads = layout.getQuads(), factors = hasFactors() ? getSpans() : 0;
  int64_t pairs = hasOffsets() ? factors / 2 : 0;
  record.starts = list.factors = quads;
  record.scale = quads + (isCentered() || hasOffsets() ? 0 : quads / runQuads);
  record.sums = record.scale + 1;
  record.end = record.sums + std::max<int64_t>(pairs, hasOffsets());
  list.offsetFactors = list.factors + factors;
  list.scale = list.offsetFactors + pairs;
  list.offset = list.scale + 1;
  list.end = list.offset + hasOffsets();
}

void ByteDotProduct::packRow(KernelBuilder &b, Pointer input, Pointer tile,
                             Expr token, Expr tokens) const {
  int64_t size = getGroupSize(), width = runQuads * 4;
  int64_t step = hasOffsets() ? size : getStepQuads() * 4;
  b.forVectors(layout.type.getColumns(), size, [&](Expr group, int64_t count) {
    Pointer to = tile + (group / size * tokens + token) * getActivationBytes();
    auto packStep = [&](Expr first, Expr codes, Expr scale) {
      (to + first).store(clamp(codes, -128, 127));
      for (int64_t at = 0; hasStarts() && at < step; at += width) {
        Expr sums =
            foldLanes(sliceLanes(codes, at, width), 4, std::plus<Expr>());
        Expr halves = gatherLanes(2, [&](int64_t pair) {
          Expr even = extractLane(sums, 2 * pair);
          return even + extractLane(sums, 2 * pair + 1);
        });
        (to + ((first + at) / width + record.starts) * 4)
            .storeBytes(hasQuads ? sumLanes(halves) * -getZero()
                                 : (halves * -getZero()).to(b.getI16Type()));
      }
      if (!hasOffsets())
        return;
      Expr sums = gatherLanes(getSpans(), [&](int64_t span) {
        return -sumLanes(sliceLanes(codes, span * getSpan(), getSpan()));
      });
      (to + record.sums * 4)
          .storeBytes(hasFactors() ? sums.to(b.getI16Type())
                                   : sums.toF32() * scale);
    };
    (to + record.scale * 4)
        .storeBytes(roundInSteps(b, input + group, count, step, packStep));
  });
}

static Expr zeroWords(KernelBuilder &b, int64_t lanes) {
  return Expr::constant(b, VectorType::get(lanes, b.getI32Type()), 0);
}

Expr ByteDotProduct::unpackWord(BlockRows &rows, int64_t word) const {
  if (word < list.factors)
    return rows.loadQuad(word);
  if (word < list.offsetFactors) {
    Expr twice = rows.loadFactorPair(word - list.factors, /*isTwice=*/true);
    return hasQuads ? shiftRightSigned(twice, 16) : twice;
  }
  if (word < list.scale)
    return rows.loadFactorPair(getSpans() + (word - list.offsetFactors) * 2,
                               /*isTwice=*/false);
  bool isScale = word == list.scale;
  Expr number;
  if (hasFactors()) {
    number = rows.loadField(isScale ? layout.getScaleOffset()
                                    : layout.getOffsetsStart(),
                            layout.getFloatType());
  } else {
    Affine affine = rows.loadAffine(0);
    number = isScale ? affine.scale : affine.offset;
  }
  return number.toF32().bitcast(number.getBuilder().getI32Type());
}

void ByteDotProduct::unpackBlock(KernelBuilder &b, Pointer block,
                                 Pointer to) const {
  auto copyWords = [&](Pointer from, int64_t begin, int64_t end, Pointer into) {
    BlockRows rows(b, layout, from, 0, kRows, isCentered());
    // Words share their loads unless a store comes between them.
    constexpr int64_t kBatch = 8;
    for (int64_t first = begin; first < end; first += kBatch) {
      auto batch = llvm::seq(first, std::min(first + kBatch, end));
      Exprs words = llvm::map_to_vector(
          batch, [&](int64_t word) { return unpackWord(rows, word); });
      for (auto [word, value] : llvm::zip_equal(batch, words))
        (into + PanelLayout::getWordOffset(word)).storeBytes(value);
    }
  };
  int64_t quads = getStepQuads(), steps = layout.getQuads() / quads;
  b.loop(0, steps, 1, [&](Expr step) {
    copyWords(block + step * (layout.getScaleOffset() / steps), 0, quads,
              to + step * PanelLayout::getWordOffset(quads));
  });
  copyWords(block, list.factors, list.end, to);
}

Expr ByteDotProduct::broadcast(KernelBuilder &b, Pointer records, int64_t token,
                               Expr::Operand word) const {
  Pointer from = records + b.index(word) * 4 + token * getActivationBytes();
  return b.splat(0, lanes).like(from.loadAs(b.getI32Type()));
}

/// Adds a run's i32 dot products, factor included, to the `totals` of each
/// token and register. Null totals are zero.
void ByteDotProduct::addRun(KernelBuilder &b, Pointer records, Expr step,
                            int64_t start, GetQuad getQuad, GetWord getWord,
                            MutableArrayRef<Expr> totals) const {
  Expr firstQuad = step + start;
  ByteDot dot(b);
  int64_t tokens = std::ssize(totals) / registers;
  auto forRegisters = [&](function_ref<Expr(int64_t)> get) -> Exprs {
    return llvm::map_to_vector(llvm::seq(registers), get);
  };
  Exprs sums(totals.size(), hasQuads ? zeroWords(b, lanes) : Expr());
  for (int64_t token = 0; hasStarts() && token < tokens; ++token)
    std::fill_n(
        &sums[token * registers], registers,
        broadcast(b, records, token, firstQuad / runQuads + record.starts)
            .bitcast(b.getIntegerType(hasQuads ? 32 : 16)));
  for (int64_t quad = 0; quad < runQuads; ++quad) {
    Exprs codes =
        forRegisters([&](int64_t i) { return getQuad(step, start + quad, i); });
    for (int64_t token = 0; token < tokens; ++token) {
      Expr inputs = broadcast(b, records, token, firstQuad + quad);
      for (auto [i, code] : llvm::enumerate(codes)) {
        Expr &sum = sums[token * registers + i];
        Expr &total = totals[token * registers + i];
        if (hasQuads)
          sum = dot.addQuads(sum, code, inputs);
        else if (isCentered())
          total = dot.accumulate(
              total, dot.addPairs(dot.multiplyPairs(code, true, inputs)));
        else
          sum = dot.accumulate(sum, dot.multiplyPairs(code, false, inputs));
      }
    }
  }
  if (isCentered())
    return;
  Exprs factors = forRegisters([&](int64_t i) {
    return hasFactors() ? getWord(firstQuad / (getSpan() / 4) + list.factors, i)
                        : Expr();
  });
  for (auto [i, sum, total] : llvm::enumerate(sums, totals)) {
    Expr factor = factors[i % registers], wide = sum;
    if (!hasQuads)
      wide = dot.addPairs(sum, factor);
    else if (factor)
      wide = sum * factor;
    total = runQuads == layout.getQuads() ? wide : dot.accumulate(total, wide);
  }
}

/// For each token and register, the group's i32 dot product.
Exprs ByteDotProduct::multiplyCodes(KernelBuilder &b, Pointer records,
                                    int64_t tokens, GetQuad getQuad,
                                    GetWord getWord) const {
  int64_t quads = getStepQuads(), steps = layout.getQuads() / quads;
  auto addStep = [&](Expr step, Exprs totals) {
    for (int64_t start = 0; start < quads; start += runQuads)
      addRun(b, records, step * quads, start, getQuad, getWord, totals);
    return totals;
  };
  if (steps == 1)
    return addStep(b.index(0), Exprs(tokens * registers));
  return b.loop(0, steps, 1, Exprs(tokens * registers, zeroWords(b, lanes)),
                addStep);
}

/// Scales a group's `totals` into the f32 sums.
void ByteDotProduct::addGroup(KernelBuilder &b, Pointer records,
                              ArrayRef<Expr> totals, GetWord getWord,
                              UpdateSums update) const {
  ByteDot dot(b);
  Type f32 = b.getF32Type();
  Exprs scales = llvm::map_to_vector(llvm::seq(registers), [&](int64_t i) {
    return getWord(b.index(list.scale), i).bitcast(f32);
  });
  for (int64_t token = 0; token < std::ssize(totals) / registers; ++token) {
    Expr inputScale = broadcast(b, records, token, record.scale).bitcast(f32);
    Exprs inputSums = llvm::map_to_vector(
        llvm::seq(record.sums, record.end),
        [&](int64_t word) { return broadcast(b, records, token, word); });
    // What the offsets of register `i` multiply.
    auto getOffsetTerm = [&](int64_t i) {
      if (!hasFactors())
        return inputSums[0].bitcast(f32);
      Expr term = inputSums[0].like(0);
      for (int64_t pair = 0; pair < std::ssize(inputSums); ++pair)
        term =
            term + dot.addPairs(inputSums[pair].bitcast(b.getI16Type()),
                                getWord(b.index(list.offsetFactors + pair), i));
      return term.toF32() * inputScale;
    };
    for (int64_t i = 0; i < registers; ++i)
      update(token, i, [&](Expr sum) {
        Expr product = totals[token * registers + i].toF32();
        sum = multiplyAdd(product, inputScale * scales[i], sum);
        if (!hasOffsets())
          return sum;
        Expr term = getOffsetTerm(i);
        return multiplyAdd(term, getWord(b.index(list.offset), i).bitcast(f32),
                           sum);
      });
  }
}

void ByteDotProduct::multiplyTile(KernelBuilder &b, Pointer unpacked,
                                  Pointer tile, int64_t tileTokens,
                                  Expr firstGroup, Expr groups,
                                  ArrayRef<Pointer> sums) const {
  b.loop(0, groups, 1, [&](Expr group) {
    Pointer block = unpacked + group * getUnpackedBlockBytes();
    Pointer records =
        tile + (firstGroup + group) * (tileTokens * getActivationBytes());
    auto getWord = [&](Expr word, int64_t i) {
      return loadWord(block, word, i);
    };
    auto getQuad = [&](Expr first, int64_t quad, int64_t i) {
      return getWord(first + quad, i);
    };
    // The f32 sums stay in memory, which leaves the registers to the integers.
    addGroup(b, records,
             multiplyCodes(b, records, std::ssize(sums), getQuad, getWord),
             getWord,
             [&](int64_t token, int64_t i, function_ref<Expr(Expr)> add) {
               Pointer sum = sums[token] + i * lanes;
               sum.store(add(sum.load(lanes)));
             });
  });
}

void ByteDotProduct::multiplyRows(KernelBuilder &b, Pointer panel, Pointer tile,
                                  int64_t tileTokens,
                                  ArrayRef<Pointer> sums) const {
  int64_t steps = layout.getQuads() / getStepQuads();
  // A loop over the steps finds their factors unpacked here.
  int64_t first = list.factors, end = steps > 1 ? list.offsetFactors : first;
  Pointer factors = b.allocateLocal(
      b.getI8Type(), PanelLayout::getWordOffset(end - first + 1));
  auto addBlock = [&](Expr group, Exprs totals) {
    Pointer block = panel + group * layout.getBlockBytes();
    Pointer records = tile + group * (tileTokens * getActivationBytes());
    std::vector<BlockRows> rows = splitRows(b, block, lanes);
    for (int64_t word = first; word < end; ++word)
      for (int64_t i = 0; i < registers; ++i)
        (factors + PanelLayout::getWordOffset(word - first) + i * lanes * 4)
            .storeBytes(unpackWord(rows[i], word));
    auto getWord = [&](Expr word, int64_t i) {
      if (std::optional<int64_t> constant = getConstantIntValue(Value(word)))
        return unpackWord(rows[i], *constant);
      return loadWord(factors, word - first, i);
    };
    int64_t stepBytes = layout.getScaleOffset() / steps;
    int64_t runBytes = PanelLayout::getWordOffset(layout.scheme.getBits());
    auto getQuad = [&](Expr step, int64_t quad, int64_t i) {
      Pointer codes = block + step / getStepQuads() * stepBytes;
      if (i == 0 && quad % 8 == 0)
        prefetchAhead(codes + quad / 8 * runBytes,
                      std::min(runBytes, stepBytes - quad / 8 * runBytes));
      return splitRows(b, codes, lanes)[i].loadQuad(quad);
    };
    Exprs products =
        multiplyCodes(b, records, std::ssize(sums), getQuad, getWord);
    prefetchAhead(block + layout.getScaleOffset(),
                  layout.getBlockBytes() - layout.getScaleOffset());
    addGroup(b, records, products, getWord,
             [&](int64_t token, int64_t i, function_ref<Expr(Expr)> add) {
               Expr &total = totals[token * registers + i];
               total = add(total);
             });
    return totals;
  };
  Exprs totals =
      b.loop(0, layout.type.getGroupsPerRow(), 1,
             Exprs(sums.size() * registers, b.splat(0, lanes)), addBlock);
  for (auto [i, total] : llvm::enumerate(totals))
    (sums[i / registers] + i % registers * lanes).store(total);
}

std::unique_ptr<PanelProduct> llm::createInt8Product(QuantizedType type,
                                                     MachineAttr cpu) {
  return std::make_unique<ByteDotProduct>(type, cpu);
}
