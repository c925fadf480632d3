//===- FloatProduct.cpp - f32 activations by a panel of any scheme --------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "PanelProduct.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

namespace {
/// A tile is its tokens' f32 rows, padded to whole groups, and an unpacked
/// block is the f32 values of its columns.
class FloatProduct : public PanelProduct {
public:
  using PanelProduct::PanelProduct;

  int64_t getActivationBytes() const override { return getGroupSize() * 4; }

  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr) const override {
    int64_t size = layout.type.getColumns();
    Pointer row = tile + token * getRowBytes();
    b.forVectors(size, kLanes, [&](Expr first, int64_t lanes) {
      (row + first * 4).storeBytes((input + first).load(lanes).toF32());
    });
    if (int64_t padding = getRowBytes() / 4 - size)
      (row + size * 4).storeBytes(b.splat(0, padding));
  }

  int64_t getUnpackedBlockBytes() const override {
    return getGroupSize() * kRows * 4;
  }

  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override {
    Expr floats = loadFloats(block);
    if (!layout.scheme.isInteger())
      return to.storeBytes(floats);
    for (auto [i, code] : llvm::enumerate(loadCodes(b, block)))
      (to + i * kRows * 4).storeBytes(dequantize(layout.scheme, code, floats));
  }

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                    Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override {
    Pointer inputs = tile + firstGroup * getActivationBytes();
    Exprs initial = llvm::map_to_vector(
        sums, [](const Pointer &sum) { return sum.load(kRows); });
    auto addColumn = [&](Expr offset, Exprs partial) {
      Expr column = (unpacked + offset * kRows).loadAs(b.getF32Type(), kRows);
      return addOuterProduct(std::move(partial), column, [&](int64_t token) {
        return (inputs + offset + token * getRowBytes()).loadAs(b.getF32Type());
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
    int64_t step = layout.scheme.isInteger() ? 1 : kChains;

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

private:
  int64_t getGroupSize() const { return layout.scheme.getGroupSize(); }
  int64_t getRowBytes() const {
    return layout.type.getGroupsPerRow() * getActivationBytes();
  }

  /// The scales of a block, or with a float scheme its elements.
  Expr loadFloats(Pointer block) const {
    return (block + layout.getScaleOffset())
        .loadAs(layout.getFloatType(), kRows)
        .toF32();
  }

  Exprs loadCodes(KernelBuilder &b, Pointer block) const {
    Exprs words;
    for (int64_t word = 0; word < layout.getWords(); ++word)
      words.push_back((block + PanelLayout::getWordOffset(word))
                          .loadAs(b.getI32Type(), kRows));
    return llvm::map_to_vector(llvm::seq(getGroupSize()), [&](int64_t i) {
      return layout.unpackCode(i, [&](int64_t word) { return words[word]; });
    });
  }

  Expr addBlock(KernelBuilder &b, Pointer block, Pointer inputs,
                Expr sum) const {
    auto loadInput = [&](size_t i) {
      return (inputs + i * 4).loadAs(b.getF32Type());
    };
    Expr floats = loadFloats(block);
    if (!layout.scheme.isInteger())
      return multiplyAdd(loadInput(0), floats, sum);
    Exprs partial(2, b.splat(0, kRows));
    for (auto [i, code] : llvm::enumerate(loadCodes(b, block))) {
      Expr centered = centerCode(layout.scheme, code);
      partial[i % 2] = multiplyAdd(loadInput(i), centered, partial[i % 2]);
    }
    return multiplyAdd(partial[0] + partial[1], floats, sum);
  }
};
} // namespace

std::unique_ptr<PanelProduct> llm::createFloatProduct(QuantizedType type) {
  return std::make_unique<FloatProduct>(type);
}
