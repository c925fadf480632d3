//===- FloatProduct.cpp - f32 activations by a panel of any scheme --------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "PanelProduct.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

namespace {
/// A tile is its tokens' f32 rows, padded to whole groups, and an unpacked
/// block is the f32 values of its columns.
class FloatProduct : public PanelProduct {
public:
  FloatProduct(QuantizedType type, MachineAttr cpu)
      : PanelProduct(type), isArm(cpu.hasFeature("neon")) {}

  int64_t getActivationBytes() const override { return getGroupSize() * 4; }
  /// Arm's L1 caches have fewer ways than a tile has rows, so rows must not be
  /// a power of two apart.
  int64_t getTokenBytes() const override {
    return PanelProduct::getTokenBytes() + (isArm ? 64 : 0);
  }

  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr) const override {
    int64_t size = layout.type.getColumns();
    Pointer row = tile + token * getTokenBytes();
    b.forVectors(size, kLanes, [&](Expr first, int64_t lanes) {
      Expr inputs = (input + first).load(lanes).toF32();
      (row + first * 4)
          .storeBytes(arrange(padLanes(inputs, alignLanes(lanes))));
    });
    int64_t filled = alignLanes(size);
    if (int64_t padding = getTokenBytes() / 4 - filled)
      (row + filled * 4).storeBytes(b.splat(0, padding));
  }

  int64_t getUnpackedBlockBytes() const override {
    return getGroupSize() * kRows * 4;
  }

  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override {
    if (!layout.scheme.isCoded())
      return to.storeBytes(loadFloats(block));
    forSpans(b, block, {},
             [&](Expr first, const Exprs &codes, Affine affine, const Exprs &) {
               for (auto [i, code] : llvm::enumerate(codes))
                 (to + (first + i) * (kRows * 4))
                     .storeBytes(dequantize(layout.scheme, code, affine));
               return Exprs();
             });
  }

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile, int64_t,
                    Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override {
    Pointer inputs = tile + firstGroup * getActivationBytes();
    Exprs initial = llvm::map_to_vector(
        sums, [](const Pointer &sum) { return sum.load(kRows); });
    auto addColumn = [&](Expr offset, Exprs partial) {
      Expr column = (unpacked + offset * kRows).loadAs(b.getF32Type(), kRows);
      return addOuterProduct(std::move(partial), column, [&](int64_t token) {
        return (inputs + offset + token * getTokenBytes())
            .loadAs(b.getF32Type());
      });
    };
    Exprs totals =
        b.unrolledLoop(0, groups * getActivationBytes(), 4, initial, addColumn);
    for (auto [sum, total] : llvm::zip_equal(sums, totals))
      sum.store(total);
  }

  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override {
    // Several sums in turn hide the latency of each addition.
    constexpr int64_t kChains = 4;
    int64_t blockBytes = layout.getBlockBytes();
    int64_t groups = layout.type.getGroupsPerRow();
    int64_t step = layout.scheme.isCoded() ? 1 : kChains;

    auto addBlocks = [&](Expr first, int64_t count, Exprs chains) {
      prefetchAhead(panel + first * blockBytes, count * blockBytes);
      for (int64_t i = 0; i < count; ++i)
        chains[i] =
            addBlock(b, panel + (first + i) * blockBytes,
                     tile + (first + i) * getActivationBytes(), chains[i]);
      return chains;
    };
    int64_t rest = groups % step;
    Exprs chains =
        b.loop(0, groups - rest, step, Exprs(step, b.splat(0, kRows)),
               [&](Expr first, Exprs chains) {
                 return addBlocks(first, step, std::move(chains));
               });
    chains = addBlocks(b.index(groups - rest), rest, chains);
    sums.store(std::accumulate(chains.begin() + 1, chains.end(), chains[0]));
  }

protected:
  /// Puts whole quads of inputs in the order in which columns are multiplied.
  virtual Expr arrange(Expr inputs) const { return inputs; }
  /// Rounds up to whole quads, if the scheme has them.
  int64_t alignLanes(int64_t lanes) const {
    return layout.scheme.isCoded() ? llvm::divideCeilSigned(lanes, 4) * 4
                                   : lanes;
  }

  int64_t getGroupSize() const { return layout.scheme.getGroupSize(); }

  /// The scales of a block, or with a float scheme its elements.
  Expr loadFloats(Pointer block) const {
    return (block + layout.getScaleOffset())
        .loadAs(layout.getFloatType(), kRows)
        .toF32();
  }

  bool isArm;

private:
  /// Folds `body` over the spans of a block. It takes a span's first column,
  /// its codes and their meaning, and the values that are carried.
  Exprs forSpans(KernelBuilder &b, Pointer block, const Exprs &initial,
                 function_ref<Exprs(Expr, const Exprs &, Affine, const Exprs &)>
                     body) const {
    // A step of the loop covers whole words, as any 32 codes do.
    int64_t span = layout.scheme.getSpan();
    int64_t step = std::min(getGroupSize(), std::lcm(span, int64_t{32}));
    if (getGroupSize() % step != 0)
      step = getGroupSize();
    return b.loop(
        0, getGroupSize(), step, initial, [&](Expr first, Exprs carried) {
          Pointer start =
              block +
              first / 32 * PanelLayout::getWordOffset(layout.scheme.getBits());
          Exprs words;
          for (int64_t word = 0; word * 32 < step * layout.scheme.getBits();
               ++word)
            words.push_back((start + PanelLayout::getWordOffset(word))
                                .loadAs(b.getI32Type(), kRows));
          for (int64_t at = 0; at < step; at += span) {
            Exprs codes =
                llvm::map_to_vector(llvm::seq(at, at + span), [&](int64_t i) {
                  return layout.unpackCode(
                      i, [&](int64_t word) { return words[word]; });
                });
            Affine affine = layout.loadAffine(
                (first + at) / span, [&](Expr field, Type element) {
                  return (block + field).loadAs(element, kRows);
                });
            carried = body(first + at, codes, affine, carried);
          }
          return carried;
        });
  }

  Expr addBlock(KernelBuilder &b, Pointer block, Pointer inputs,
                Expr sum) const {
    if (!layout.scheme.isCoded())
      return multiplyAdd(inputs.loadAs(b.getF32Type()), loadFloats(block), sum);
    auto addSpan = [&](Expr first, const Exprs &codes, Affine affine,
                       const Exprs &total) -> Exprs {
      Pointer own = inputs + first * 4;
      Exprs partial(2, b.splat(0, kRows));
      for (auto [i, code] : llvm::enumerate(codes)) {
        Expr centered = centerCode(layout.scheme, code);
        partial[i % 2] = multiplyAdd((own + i * 4).loadAs(b.getF32Type()),
                                     centered, partial[i % 2]);
      }
      Expr next = multiplyAdd(partial[0] + partial[1], affine.scale, total[0]);
      if (!layout.scheme.hasOffsets())
        return {next};
      Expr inputSum = sumLanes(own.loadAs(b.getF32Type(), std::ssize(codes)));
      return {multiplyAdd(-inputSum, affine.offset, next)};
    };
    return forSpans(b, block, {sum}, addSpan)[0];
  }
};

/// 8-bit floats become the high bits of f16s, which CPUs widen in one
/// instruction, subnormals included. As 16-bit lanes, the low bytes of a word
/// are codes 0 and 2 of its quad and the high bytes 1 and 3. So inputs are kept
/// in that order, and a vector has two adjacent lanes for each row.
class Float8Product : public FloatProduct {
public:
  using FloatProduct::FloatProduct;

  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override {
    Expr scales = loadScales(block);
    b.loop(0, layout.getWords(), 1, [&](Expr word) {
      Pointer next = to + word * (4 * kRows * 4);
      for (Expr pairs : loadPairs(b, block, word)) {
        for (int64_t member : {0, 1}) {
          next.storeBytes(takeMember(pairs.toF32(), member) * scales);
          next = next + kRows * 4;
        }
      }
    });
  }

  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override {
    // On Arm one sum is eight registers already.
    int64_t chains = isArm ? 1 : 2;
    // Some words at a time pass through memory as f16s. On x86, widening from
    // there is twice as fast as from the halves of a register.
    int64_t run = isArm ? 1 : std::gcd(layout.getWords(), 8);
    Pointer staged = b.allocateLocal(b.getF16Type(), run * 2 * kPairLanes);
    auto addRun = [&](Pointer words, Pointer inputs, const Exprs &initial) {
      b.loop(0, run, 1, [&](Expr word) {
        prefetchAhead(words + word * kWordBytes, kWordBytes);
        for (auto [half, pairs] : llvm::enumerate(loadPairs(b, words, word)))
          (staged + (word * 2 + half) * kPairLanes).store(pairs);
      });
      return b.loop(0, run, 1, initial, [&](Expr word, Exprs partial) {
        for (int64_t half : {0, 1}) {
          Expr &sum = partial[half % chains];
          Expr pair = word * 2 + half;
          Expr two = (inputs + pair * 8).loadAs(b.getF32Type(), 2);
          sum = multiplyAdd(
              shuffleLanes(two, kPairLanes,
                           [](int64_t lane) { return lane % 2; }),
              (staged + pair * kPairLanes).load(kPairLanes).toF32(), sum);
        }
        return partial;
      });
    };

    auto addBlock = [&](Expr group, Exprs total) -> Exprs {
      Pointer block = panel + group * layout.getBlockBytes();
      Pointer inputs = tile + group * getActivationBytes();
      Exprs partial = b.loop(0, layout.getWords(), run,
                             Exprs(chains, b.splat(0, kPairLanes)),
                             [&](Expr word, const Exprs &partial) {
                               return addRun(block + word * kWordBytes,
                                             inputs + word * 16, partial);
                             });
      prefetchAhead(block + layout.getScaleOffset(), kWordBytes);
      Expr pairs = chains == 1 ? partial[0] : partial[0] + partial[1];
      return {multiplyAdd(takeMember(pairs, 0) + takeMember(pairs, 1),
                          loadScales(block), total[0])};
    };
    sums.store(b.loop(0, layout.type.getGroupsPerRow(), 1, b.splat(0, kRows),
                      addBlock)[0]);
  }

private:
  static constexpr int64_t kWordBytes = kRows * 4, kPairLanes = 2 * kRows;

  static Expr takeMember(Expr pairs, int64_t member) {
    return shuffleLanes(pairs, kRows,
                        [&](int64_t row) { return 2 * row + member; });
  }

  Expr arrange(Expr inputs) const override {
    return shuffleLanes(
        inputs, cast<VectorType>(inputs.getType()).getNumElements(),
        [](int64_t i) { return i / 4 * 4 + i % 2 * 2 + i / 2 % 2; });
  }

  /// With a bit less of exponent than an f16, a code reads 2^8 times too small.
  bool isE4M3() const {
    return isa<Float8E4M3FNType>(layout.scheme.getElementType());
  }
  Expr loadScales(Pointer block) const {
    return loadFloats(block) * (isE4M3() ? 256 : 1);
  }

  /// Codes 0 and 2, and codes 1 and 3, of each row's `word`, as f16s.
  Exprs loadPairs(KernelBuilder &b, Pointer block, Expr word) const {
    auto toF16 = [&](Expr high) {
      if (isE4M3())
        high = shiftRightSigned(high, 1) & ~0x4000;
      return high.bitcast(b.getF16Type());
    };
    Expr lanes = (block + word * kWordBytes).loadAs(b.getI16Type(), kPairLanes);
    return {toF16(lanes << 8), toF16(lanes & ~0xFF)};
  }
};
} // namespace

std::unique_ptr<PanelProduct> llm::createFloatProduct(QuantizedType type,
                                                      MachineAttr cpu) {
  if (type.getScheme().isCoded() && !type.getScheme().isInteger())
    return std::make_unique<Float8Product>(type, cpu);
  return std::make_unique<FloatProduct>(type, cpu);
}
