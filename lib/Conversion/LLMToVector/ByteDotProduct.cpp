//===- ByteDotProduct.cpp - The int8 product of every CPU but Arm ---------===//
//
// A run of quads adds up in i16, two products a quad. Its sums are widened by
// an instruction that also multiplies, so a subgroup's factor costs nothing,
// and a whole group adds up in i32 before floats come in. Offsets multiply sums
// of activations, which are made once for all rows.
//
//===----------------------------------------------------------------------===//

#include "ByteDot.h"
#include "Int8Product.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

/// The most quads of a span whose products add up in i16. Codes stay unsigned:
/// the sums start from the zero point's term and may wrap on the way, since
/// their final values fit. Centered codes go through i32 quad by quad.
static int64_t countRunQuads(SchemeAttr scheme) {
  if (BlockRows::isCentered(scheme))
    return 1;
  int64_t zero = scheme.getZeroPoint(), quads = scheme.getSpan() / 4;
  int64_t largest = std::max(zero, scheme.getMaxCode() - zero);
  int64_t run = std::min(quads, INT16_MAX / (2 * largest * kMaxActivation));
  while (quads % run != 0)
    --run;
  return run;
}

namespace {
/// A tile has a record for each group and, within it, for each token. An
/// unpacked block has a list of words for each row. Both start with the quads
/// of codes, and count the rest in words too.
class ByteDotProduct : public Int8Product {
public:
  explicit ByteDotProduct(QuantizedType type);

  int64_t getActivationBytes() const override { return record.end * 4; }
  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr tokens) const override;

  int64_t getUnpackedBlockBytes() const override {
    return PanelLayout::getWordOffset(list.end);
  }
  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override;

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                    Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override;
  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override;

private:
  /// A word of the list, for the rows of register `i`.
  using GetWord = function_ref<Expr(int64_t word, int64_t i)>;
  /// Replaces a token's f32 sums in register `i` with a function of them.
  using UpdateSums =
      function_ref<void(int64_t token, int64_t i, function_ref<Expr(Expr)>)>;

  bool hasFactors() const { return layout.scheme.getNumFactors() != 0; }
  bool hasStarts() const { return record.scale != record.starts; }

  Expr unpackWord(BlockRows &rows, int64_t word) const;
  Expr broadcast(KernelBuilder &b, Pointer records, int64_t token,
                 int64_t word) const;
  SmallVector<Exprs> multiplyCodes(KernelBuilder &b, Pointer records,
                                   int64_t tokens, GetWord getWord) const;
  void multiplyGroup(KernelBuilder &b, Pointer records, int64_t tokens,
                     GetWord getWord, UpdateSums update) const;

  int64_t runQuads;
  /// For each run, the zero point's term as two i16; the f32 scale; and what
  /// offsets multiply: an i16 sum for each subgroup, or else one scaled f32.
  struct {
    int64_t starts, scale, sums, end;
  } record;
  /// Each factor of the scale twice, as i16; those of the offset, in pairs; and
  /// the f32 scale and offset.
  struct {
    int64_t factors, offsetFactors, scale, offset, end;
  } list;
};
} // namespace

ByteDotProduct::ByteDotProduct(QuantizedType type)
    : Int8Product(type), runQuads(countRunQuads(type.getScheme())) {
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
  int64_t size = getGroupSize();
  b.forVectors(layout.type.getColumns(), size, [&](Expr first, int64_t count) {
    Pointer to = tile + (first / size * tokens + token) * getActivationBytes();
    auto [codes, absMax] = roundGroup(b, input + first, count);
    Expr scale = computeActivationScale(absMax);
    to.store(clamp(codes, -128, 127));
    (to + record.scale * 4).storeBytes(scale);

    int64_t width = runQuads * 4;
    for (int64_t run = 0; run < record.scale - record.starts; ++run) {
      Expr sums = foldLanes(sliceLanes(codes, run * width, width), 4,
                            std::plus<Expr>());
      Expr pairs = gatherLanes(2, [&](int64_t pair) {
        Expr even = extractLane(sums, 2 * pair);
        return even + extractLane(sums, 2 * pair + 1);
      });
      (to + (record.starts + run) * 4)
          .storeBytes(
              (pairs * -layout.scheme.getZeroPoint()).to(b.getI16Type()));
    }
    if (!hasOffsets())
      return;
    Expr sums = gatherLanes(getSpans(), [&](int64_t span) {
      return -sumLanes(sliceLanes(codes, span * getSpan(), getSpan()));
    });
    (to + record.sums * 4)
        .storeBytes(hasFactors() ? sums.to(b.getI16Type())
                                 : sums.toF32() * scale);
  });
}

/// Bytes `low` and `high` of each word of `quads`, as its two i16.
static Expr widenFactors(Expr quads, int64_t low, int64_t high, Type factor) {
  Builder &b = quads.getBuilder();
  Expr bytes = quads.bitcast(b.getI8Type());
  int64_t zero = cast<VectorType>(bytes.getType()).getNumElements();
  bool isSigned = factor.isSignedInteger();
  SmallVector<int64_t> mask;
  for (int64_t word = 0; word < zero; word += 4)
    for (int64_t byte : {word + low, word + high})
      mask.append({byte, isSigned ? byte : zero});
  Expr pairs =
      bytes.apply<vector::ShuffleOp>(Value(bytes.like(0)), ArrayRef(mask))
          .bitcast(b.getI16Type());
  if (isSigned) {
    int64_t spare = 8 - factor.getIntOrFloatBitWidth();
    pairs =
        (pairs << spare).apply<arith::ShRSIOp>(Value(pairs.like(8 + spare)));
  }
  return pairs.bitcast(b.getI32Type());
}

Expr ByteDotProduct::unpackWord(BlockRows &rows, int64_t word) const {
  if (word < list.factors)
    return rows.loadQuad(word);
  if (word < list.scale) {
    bool isPair = word >= list.offsetFactors;
    int64_t index = isPair ? getSpans() + (word - list.offsetFactors) * 2
                           : word - list.factors;
    return widenFactors(rows.loadFactors(index / 4), index % 4,
                        index % 4 + isPair, layout.scheme.getFactorType());
  }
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
  BlockRows rows(b, layout, block, 0, kRows);
  // Quads share their loads unless a store comes between them.
  constexpr int64_t kBatch = 8;
  for (int64_t first = 0; first < list.end; first += kBatch) {
    Exprs words = llvm::map_to_vector(
        llvm::seq(first, std::min(first + kBatch, list.end)),
        [&](int64_t word) { return unpackWord(rows, word); });
    for (auto [i, word] : llvm::enumerate(words))
      (to + PanelLayout::getWordOffset(first + static_cast<int64_t>(i)))
          .storeBytes(word);
  }
}

Expr ByteDotProduct::broadcast(KernelBuilder &b, Pointer records, int64_t token,
                               int64_t word) const {
  Pointer from = records + (token * getActivationBytes() + word * 4);
  return b.splat(0, ByteDot(b).getLanes()).like(from.loadAs(b.getI32Type()));
}

/// For each token and register, the group's i32 dot product, factors included.
SmallVector<Exprs> ByteDotProduct::multiplyCodes(KernelBuilder &b,
                                                 Pointer records,
                                                 int64_t tokens,
                                                 GetWord getWord) const {
  ByteDot dot(b);
  int64_t registers = kRows / dot.getLanes();
  auto getWords = [&](int64_t word) -> Exprs {
    return llvm::map_to_vector(llvm::seq(registers),
                               [&](int64_t i) { return getWord(word, i); });
  };
  SmallVector<Exprs> totals(tokens, Exprs(registers));
  for (int64_t first = 0; first < layout.getQuads(); first += runQuads) {
    SmallVector<Exprs> sums(tokens, Exprs(registers));
    for (int64_t token = 0; hasStarts() && token < tokens; ++token)
      llvm::fill(sums[token],
                 broadcast(b, records, token, record.starts + first / runQuads)
                     .bitcast(b.getI16Type()));
    for (int64_t quad = first; quad < first + runQuads; ++quad) {
      Exprs codes = getWords(quad);
      for (int64_t token = 0; token < tokens; ++token) {
        Expr inputs = broadcast(b, records, token, quad);
        for (auto [sum, total, code] :
             llvm::zip_equal(sums[token], totals[token], codes)) {
          Expr pairs = dot.multiplyPairs(code, isCentered(), inputs);
          if (isCentered())
            total = dot.accumulate(total, dot.addPairs(pairs));
          else
            sum = dot.accumulate(sum, pairs);
        }
      }
    }
    if (isCentered())
      continue;
    Exprs factors = hasFactors()
                        ? getWords(list.factors + first * 4 / getSpan())
                        : Exprs(registers);
    for (int64_t token = 0; token < tokens; ++token)
      for (auto [sum, total, factor] :
           llvm::zip_equal(sums[token], totals[token], factors)) {
        Expr wide = dot.addPairs(sum, factor);
        total =
            runQuads == layout.getQuads() ? wide : dot.accumulate(total, wide);
      }
  }
  return totals;
}

void ByteDotProduct::multiplyGroup(KernelBuilder &b, Pointer records,
                                   int64_t tokens, GetWord getWord,
                                   UpdateSums update) const {
  SmallVector<Exprs> totals = multiplyCodes(b, records, tokens, getWord);
  ByteDot dot(b);
  Type f32 = b.getF32Type();
  int64_t registers = kRows / dot.getLanes();
  Exprs scales = llvm::map_to_vector(llvm::seq(registers), [&](int64_t i) {
    return getWord(list.scale, i).bitcast(f32);
  });
  for (int64_t token = 0; token < tokens; ++token) {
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
        term = term + dot.addPairs(inputSums[pair].bitcast(b.getI16Type()),
                                   getWord(list.offsetFactors + pair, i));
      return term.toF32() * inputScale;
    };
    for (int64_t i = 0; i < registers; ++i)
      update(token, i, [&](Expr sum) {
        Expr product = totals[token][i].toF32();
        sum = multiplyAdd(product, inputScale * scales[i], sum);
        if (!hasOffsets())
          return sum;
        Expr term = getOffsetTerm(i);
        return multiplyAdd(term, getWord(list.offset, i).bitcast(f32), sum);
      });
  }
}

void ByteDotProduct::multiplyTile(KernelBuilder &b, Pointer unpacked,
                                  Pointer tile, Expr firstGroup, Expr groups,
                                  ArrayRef<Pointer> sums) const {
  auto tokens = static_cast<int64_t>(sums.size());
  int64_t lanes = ByteDot(b).getLanes();
  Pointer records = tile + firstGroup * (tokens * getActivationBytes());
  b.loop(0, groups, 1, [&](Expr group) {
    Pointer block = unpacked + group * getUnpackedBlockBytes();
    // The f32 sums stay in memory, which leaves the registers to the i16 ones.
    multiplyGroup(
        b, records + group * (tokens * getActivationBytes()), tokens,
        [&](int64_t word, int64_t i) {
          return (block + (PanelLayout::getWordOffset(word) + i * lanes * 4))
              .loadAs(b.getI32Type(), lanes);
        },
        [&](int64_t token, int64_t i, function_ref<Expr(Expr)> add) {
          Pointer sum = sums[token] + i * lanes;
          sum.store(add(sum.load(lanes)));
        });
  });
}

void ByteDotProduct::multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                                 Pointer sums) const {
  int64_t lanes = ByteDot(b).getLanes();
  auto addGroup = [&](Expr group, Exprs totals) {
    Pointer block = panel + group * layout.getBlockBytes();
    std::vector<BlockRows> rows = splitRows(b, block, lanes);
    multiplyGroup(
        b, tile + group * getActivationBytes(), 1,
        [&](int64_t word, int64_t i) {
          if (i == 0 && word < layout.getQuads())
            prefetchForQuad(block, word);
          return unpackWord(rows[i], word);
        },
        [&](int64_t, int64_t i, function_ref<Expr(Expr)> add) {
          totals[i] = add(totals[i]);
        });
    return totals;
  };
  Exprs totals = b.loop(0, layout.type.getGroupsPerRow(), 1,
                        Exprs(kRows / lanes, b.splat(0, lanes)), addGroup);
  for (auto [i, total] : llvm::enumerate(totals))
    (sums + i * lanes).store(total);
}

std::unique_ptr<PanelProduct> llm::createInt8Product(QuantizedType type) {
  return std::make_unique<ByteDotProduct>(type);
}
