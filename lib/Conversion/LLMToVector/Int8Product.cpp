//===- Int8Product.cpp - int8 activations by a panel of integer codes -----===//

#include "Int8Product.h"

#include "ByteDot.h"
#include "LLMDialect/Numerics/Formulas.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

std::pair<Expr, Expr> Int8Product::roundGroup(KernelBuilder &b, Pointer input,
                                              int64_t count) const {
  Expr values = padLanes(input.load(count).toF32(), getGroupSize());
  // As integers, magnitudes keep their order and NaN is the largest.
  Expr absMax = maxLanes(magnitude(values).bitcast(b.getI32Type()))
                    .bitcast(b.getF32Type());
  return {computeActivationCode(values, absMax), absMax};
}

Expr Int8Product::loadQuad(KernelBuilder &b, Pointer block, int64_t quad,
                           int64_t row, int64_t lanes, bool centered) const {
  // Arm can shift bytes, after which the top code needs no mask.
  Type unit = b.getIntegerType(b.getCPU().hasFeature("neon") ? 8 : 32);
  Expr codes = layout.unpackQuad(quad, [&](int64_t word) {
    return (block + (PanelLayout::getWordOffset(word) + row * 4))
        .loadAs(b.getI32Type(), lanes)
        .bitcast(unit);
  });
  if (centered)
    codes = codes.bitcast(b.getI8Type()) - layout.scheme.getZeroPoint();
  return codes.bitcast(b.getI32Type());
}

Expr Int8Product::loadScales(Pointer block, int64_t row, int64_t lanes) const {
  Type type = layout.getFloatType();
  return (block +
          (layout.getScaleOffset() + row * type.getIntOrFloatBitWidth() / 8))
      .loadAs(type, lanes)
      .toF32();
}

namespace {
/// A tile has a record for each group and, within it, for each token: the
/// codes, the zero point's term as two i16, and the f32 scale. An unpacked
/// block has a word for each quad and row, and then the f32 scales.
class ByteDotProduct : public Int8Product {
public:
  using Int8Product::Int8Product;

  int64_t getActivationBytes() const override { return getGroupSize() + 8; }

  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr tokens) const override {
    int64_t group = getGroupSize();
    b.forVectors(
        layout.type.getColumns(), group, [&](Expr first, int64_t count) {
          Pointer record =
              tile + (first / group * tokens + token) * getActivationBytes();
          auto [codes, absMax] = roundGroup(b, input + first, count);
          record.store(clamp(codes, -128, 127));
          (record + (group + 4)).storeBytes(computeActivationScale(absMax));
          if (!isNarrow())
            return;
          Expr sums = foldLanes(codes, 4, std::plus<Expr>());
          Expr pairs = gatherLanes(2, [&](int64_t pair) {
            Expr even = extractLane(sums, 2 * pair);
            return even + extractLane(sums, 2 * pair + 1);
          });
          (record + group)
              .storeBytes(
                  (pairs * -layout.scheme.getZeroPoint()).to(b.getI16Type()));
        });
  }

  int64_t getUnpackedBlockBytes() const override {
    return PanelLayout::getWordOffset(layout.getQuads() + 1);
  }

  void unpackBlock(KernelBuilder &b, Pointer block, Pointer to) const override {
    // Loading every word before any store lets quads share their loads.
    Exprs quads =
        llvm::map_to_vector(llvm::seq(layout.getQuads()), [&](int64_t quad) {
          return loadQuad(b, block, quad, 0, kRows, !isNarrow());
        });
    quads.push_back(loadScales(block, 0, kRows));
    for (auto [i, quad] : llvm::enumerate(quads))
      (to + PanelLayout::getWordOffset(static_cast<int64_t>(i)))
          .storeBytes(quad);
  }

  void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                    Expr firstGroup, Expr groups,
                    ArrayRef<Pointer> sums) const override {
    auto tokens = static_cast<int64_t>(sums.size());
    int64_t lanes = ByteDot(b).getLanes();
    Pointer records = tile + firstGroup * (tokens * getActivationBytes());
    b.loop(0, groups, 1, [&](Expr group) {
      Pointer block = unpacked + group * getUnpackedBlockBytes();
      auto load = [&](Type type, int64_t word, int64_t row) {
        return (block + (PanelLayout::getWordOffset(word) + row * 4))
            .loadAs(type, lanes);
      };
      // The f32 sums stay in memory, which leaves the registers to the i16
      // ones.
      multiplyGroup(
          b, records + group * (tokens * getActivationBytes()), tokens,
          [&](int64_t quad, int64_t row) {
            return load(b.getI32Type(), quad, row);
          },
          [&](int64_t row) {
            return load(b.getF32Type(), layout.getQuads(), row);
          },
          [&](int64_t token, int64_t row, Expr dot, Expr scale) {
            Pointer sum = sums[token] + row;
            sum.store(multiplyAdd(dot, scale, sum.load(lanes)));
          });
    });
  }

  void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                   Pointer sums) const override {
    int64_t lanes = ByteDot(b).getLanes();
    auto addGroup = [&](Expr group, Exprs totals) {
      Pointer block = panel + group * layout.getBlockBytes();
      prefetchAhead(block, layout.getBlockBytes());
      multiplyGroup(
          b, tile + group * getActivationBytes(), 1,
          [&](int64_t quad, int64_t row) {
            return loadQuad(b, block, quad, row, lanes, !isNarrow());
          },
          [&](int64_t row) { return loadScales(block, row, lanes); },
          [&](int64_t, int64_t row, Expr dot, Expr scale) {
            totals[row / lanes] = multiplyAdd(dot, scale, totals[row / lanes]);
          });
      return totals;
    };
    Exprs totals = b.loop(0, layout.type.getGroupsPerRow(), 1,
                          Exprs(kRows / lanes, b.splat(0, lanes)), addGroup);
    for (auto [i, total] : llvm::enumerate(totals))
      (sums + i * lanes).store(total);
  }

private:
  /// Whether a whole group adds up in i16, two products a quad. Its codes then
  /// stay unsigned: the sums start from the zero point's term and may wrap on
  /// the way, since their final values fit. Wider codes are made signed.
  bool isNarrow() const {
    int64_t zero = layout.scheme.getZeroPoint();
    int64_t maxCode = layout.scheme.getMaxCode();
    int64_t largest = std::max(zero, maxCode - zero);
    return maxCode <= INT8_MAX &&
           layout.getQuads() * 2 * largest * kMaxActivation <= INT16_MAX;
  }

  /// Gives `addProduct` the two factors of each register of a group's product.
  void multiplyGroup(KernelBuilder &b, Pointer records, int64_t tokens,
                     function_ref<Expr(int64_t quad, int64_t row)> getQuad,
                     function_ref<Expr(int64_t row)> getScales,
                     function_ref<void(int64_t token, int64_t row, Expr, Expr)>
                         addProduct) const {
    ByteDot dot(b);
    int64_t lanes = dot.getLanes(), registers = kRows / lanes;
    auto broadcast = [&](Type type, int64_t token, int64_t offset) {
      Pointer word = records + (token * getActivationBytes() + offset);
      return b.splat(0, lanes).like(word.loadAs(type));
    };

    SmallVector<Exprs> sums;
    for (int64_t token = 0; token < tokens; ++token) {
      Expr start = broadcast(b.getI32Type(), token, getGroupSize());
      sums.emplace_back(registers, isNarrow() ? start.bitcast(b.getI16Type())
                                              : start.like(0));
    }
    for (int64_t quad = 0; quad < layout.getQuads(); ++quad) {
      Exprs codes = llvm::map_to_vector(llvm::seq(registers), [&](int64_t i) {
        return getQuad(quad, i * lanes);
      });
      for (int64_t token = 0; token < tokens; ++token) {
        Expr inputs = broadcast(b.getI32Type(), token, quad * 4);
        for (auto [sum, code] : llvm::zip_equal(sums[token], codes)) {
          Expr pairs = dot.multiplyPairs(code, !isNarrow(), inputs);
          sum = dot.accumulate(sum, isNarrow() ? pairs : dot.addPairs(pairs));
        }
      }
    }

    Exprs scales = llvm::map_to_vector(
        llvm::seq(registers), [&](int64_t i) { return getScales(i * lanes); });
    for (int64_t token = 0; token < tokens; ++token) {
      Expr inputScale = broadcast(b.getF32Type(), token, getGroupSize() + 4);
      for (int64_t i = 0; i < registers; ++i) {
        Expr sum = isNarrow() ? dot.addPairs(sums[token][i]) : sums[token][i];
        Expr product = sum.toF32();
        addProduct(token, i * lanes, product, inputScale * scales[i]);
      }
    }
  }
};
} // namespace

std::unique_ptr<PanelProduct> llm::createInt8Product(QuantizedType type) {
  return std::make_unique<ByteDotProduct>(type);
}
