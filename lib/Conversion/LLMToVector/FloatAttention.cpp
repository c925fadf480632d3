//===- FloatAttention.cpp - Attention's products over a float cache -------===//
//
// Keys are stored transposed, so both are outer products with no horizontal
// sums.
//
//===----------------------------------------------------------------------===//

#include "AttentionRows.h"

using namespace mlir;
using namespace mlir::llm;

/// The share of the time that scores take.
static constexpr double kScoresShare = 0.5;

namespace {
class FloatRows : public AttentionRows {
public:
  FloatRows(KernelBuilder &b, AttentionOp op, const AttentionTiles &tiles,
            const Run &run)
      : AttentionRows(b, op, tiles, run),
        queries(b.allocateLocal(b.getF32Type(), maxRows * size)) {}

private:
  void loadQueries(Expr rows) override {
    b.loop(0, rows, 1, [&](Expr row) {
      Pointer query = getQuery(row);
      emitCopy(b, query, queries + row * size, size);
    });
  }
  void computeScores(const Tile &tile) override;
  void addValues(const Tile &tile) override;
  int64_t getTileLanes(const Tile &tile) const;

  Pointer queries;
};
} // namespace

/// Few rows need wider tiles to have enough independent sums.
int64_t FloatRows::getTileLanes(const Tile &tile) const {
  int64_t registers = 2 * kLanes / getRegisterLanes(b.getCPU()) * tile.rows;
  registers += b.getCPU().hasFeature("neon") ? 16 : 5;
  return registers <= getRegisterCount(b.getCPU()) ? 2 * kLanes : kLanes;
}

void FloatRows::computeScores(const Tile &tile) {
  int64_t lanes = std::min(getTileLanes(tile), layout.type.getPageSize());
  Pointer tileQueries = queries + tile.firstRow * size;
  b.loop(tile.begin & -lanes, tile.end, lanes, [&](Expr key) {
    Pointer keys = getKeys(key);
    Expr slot = layout.getSlot(key);
    auto addElement = [&](Expr i, Exprs dots) {
      Expr offset = layout.getKeyIndex(slot, i);
      return addOuterProduct(
          std::move(dots), (keys + offset).load(lanes).toF32(),
          [&](int64_t row) { return (tileQueries + i + row * size).load(); });
    };
    Expr column = key - tile.origin;
    Exprs dots =
        runSteps(tile, {0, kScoresShare, column * size, lanes}, 0, size,
                 Exprs(tile.rows, b.splat(0, lanes)), addElement);
    for (auto [row, dot] : llvm::enumerate(dots)) {
      Pointer at = getScores(row) + column;
      at.store(computeScore(op, dot));
    }
  });
}

/// Reads only the tile's own slots: the others may hold anything.
void FloatRows::addValues(const Tile &tile) {
  int64_t pageSize = layout.type.getPageSize();
  b.forVectors(size, getTileLanes(tile), [&](Expr element, int64_t lanes) {
    Exprs totals = llvm::map_to_vector(llvm::seq(tile.rows), [&](int64_t row) {
      Expr total = (getWeighted(tile, row) + element).load(lanes);
      return total * (corrections + row).load();
    });

    auto addPage = [&](Expr pageStart, Exprs totals) {
      Pointer values = getValues(pageStart);
      Expr column = pageStart - tile.origin;
      Pointer weights = getScores(0) + column;
      auto addSlot = [&](Expr slot, Exprs totals) {
        Expr offset = layout.getValueIndex(slot, element);
        return addOuterProduct(
            std::move(totals), (values + offset).load(lanes).toF32(),
            [&](int64_t row) {
              return (weights + slot + row * blockKeys).load();
            });
      };
      Expr first = maximum(tile.begin - pageStart, 0);
      Expr done = element * blockKeys;
      done = done + column * lanes;
      return runSteps(tile, {kScoresShare, 1, done, lanes}, first,
                      minimum(tile.end - pageStart, pageSize), totals, addSlot);
    };
    totals =
        b.loop(tile.begin & -pageSize, tile.end, pageSize, totals, addPage);
    for (int64_t row = 0; row < tile.rows; ++row)
      (getWeighted(tile, row) + element).store(totals[row]);
  });
}

std::unique_ptr<AttentionRows> llm::createFloatRows(KernelBuilder &b,
                                                    AttentionOp op,
                                                    const AttentionTiles &tiles,
                                                    const Run &run) {
  return std::make_unique<FloatRows>(b, op, tiles, run);
}
