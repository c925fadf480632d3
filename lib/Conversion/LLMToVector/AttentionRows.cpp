//===- AttentionRows.cpp - The online softmax of one task -----------------===//

#include "AttentionRows.h"

#include "LLMDialect/Numerics/InlineMath.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::llm;

/// The bits after the point in a share of the prefetches.
static constexpr int64_t kShareBits = 24;

AttentionRows::AttentionRows(KernelBuilder &b, AttentionOp op,
                             const AttentionTiles &tiles, const Run &run)
    : b(b), op(op), layout{op.getCache().getType()},
      size(layout.type.getHeadSize()), blockKeys(tiles.blockKeys),
      tileRows(tiles.registerRows), run(run),
      group(op.getType().getDimSize(1) / op.getNumKVHeads()),
      tokenTileRows(getTokenTileRows(group, tileRows)) {
  maxRows = static_cast<int64_t>(llvm::alignTo(
      tiles.taskTokens * group, tokenTileRows == 1 ? tileRows : tokenTileRows));
  Type f32 = b.getF32Type();
  weighted = b.allocateLocal(f32, maxRows * size);
  maxima = b.allocateLocal(f32, maxRows);
  sums = b.allocateLocal(f32, maxRows);
  scores = b.allocateLocal(f32, tileRows * blockKeys);
  partials = b.allocateLocal(f32, tileRows * kLanes);
  corrections = b.allocateLocal(f32, tileRows);

  Expr sequence = b.getView(op.getSequences()).at(run.firstToken).load();
  pages = b.getView(op.getPageTable()).at(sequence.toIndex());
  last = getPosition(run.tokens * group);
}

/// The last token repeats to fill the last tile.
Expr AttentionRows::getToken(Expr row) const {
  Expr token = row / group;
  return run.firstToken + minimum(token, run.tokens - 1);
}

Expr AttentionRows::getPosition(Expr row) const {
  return b.getView(AttentionOp(op).getPositions())
      .at(getToken(row))
      .load()
      .toIndex();
}

Expr AttentionRows::getHeadIndex(Expr row) const {
  Expr first = (getToken(row) * layout.type.getNumHeads() + run.head) * group;
  return first + row % group;
}

Pointer AttentionRows::getPage(Expr key, int64_t half) const {
  Expr page = (pages + layout.getColumn(key)).load().toIndex();
  return b.getView(AttentionOp(op).getCache())
      .at({page, run.head, b.index(half)});
}

Pointer AttentionRows::getQuery(Expr row) const {
  return b.getView(AttentionOp(op).getQuery()).base + getHeadIndex(row) * size;
}

int64_t AttentionRows::getLineSize() const {
  constexpr int64_t kCacheLineBits = 512;
  return kCacheLineBits / layout.getStorageType().getElementTypeBitWidth();
}

Exprs AttentionRows::runSteps(const Tile &tile, const Steps &steps,
                              Expr::Operand begin, Expr::Operand end,
                              Exprs sums,
                              function_ref<Exprs(Expr, Exprs)> step) {
  constexpr int64_t kUnroll = 4;
  // Each row's work fetches an equal share of every page. These are the
  // elements that it would fetch if it were the only row.
  auto perRow = static_cast<double>(2 * getHalfSize());
  double perElement =
      perRow * (steps.to - steps.from) / static_cast<double>(blockKeys * size);
  double perLoop = perElement * static_cast<double>(kUnroll * steps.elements);

  auto rows = static_cast<double>(tile.rows);
  Expr start = tile.firstRow * perRow + rows * steps.from * perRow;
  Expr pace = rowShare * (rows * perElement * 256) >> 8;
  Expr done = steps.done + b.index(begin) * steps.elements;
  done = done * pace;
  sums.push_back(start * rowShare + done);

  Expr split = end - (b.index(end) - begin) % kUnroll;
  sums = b.loop(begin, split, kUnroll, sums, [&](Expr first, Exprs sums) {
    Expr fetched = sums.pop_back_val(), offset = fetched >> kShareBits;
    for (int64_t i = 0; i < std::llround(std::ceil(perLoop));
         i += getLineSize())
      for (const Pointer &page : tile.ahead)
        (page + offset + i).prefetch();
    for (int64_t i = 0; i < kUnroll; ++i)
      sums = step(first + i, sums);
    sums.push_back(fetched + pace * (kUnroll * steps.elements));
    return sums;
  });
  sums.pop_back();
  return b.loop(split, end, 1, sums, step);
}

void AttentionRows::attend(Expr begin, Expr end) {
  Expr rows = ceilDiv(run.tokens * group, tokenTileRows) * tokenTileRows;
  // Single rows are so slow that a tile which is over half full beats them.
  if (tokenTileRows == 1)
    rows = maximum(rows, (rows + (tileRows - 1) / 2) / tileRows * tileRows);
  rowShare = (1 << kShareBits) / rows;
  // No block comes before the first, so it is fetched while queries load.
  b.loop(begin, minimum(begin + blockKeys, end), layout.type.getPageSize(),
         [&](Expr key) {
           Pointer keys = getKeys(key);
           b.loop(0, getHalfSize(), getLineSize(), [&](Expr i) {
             (keys + i).prefetch();
             (keys + i + getHalfSize()).prefetch();
           });
         });
  loadQueries(rows);
  b.loop(0, rows, 1, [&](Expr row) {
    b.forVectors(size, kLanes, [&](Expr i, int64_t lanes) {
      (weighted + row * size + i).store(b.splat(0, lanes));
    });
    (maxima + row).store(b.splat(kInitialMaxScore, kScalar));
    (sums + row).store(b.splat(0, kScalar));
  });

  // What full tiles leave over goes in those of one token, which need no
  // padding.
  bool hasTwoSizes = tileRows != tokenTileRows;
  Expr fullRows = hasTwoSizes ? rows - rows % std::lcm(tileRows, tokenTileRows)
                              : b.index(0);
  b.loop(begin, end, blockKeys, [&](Expr block) {
    if (hasTwoSizes)
      b.loop(0, fullRows, tileRows,
             [&](Expr row) { attendTile(row, tileRows, block, end); });
    b.loop(fullRows, rows, tokenTileRows,
           [&](Expr row) { attendTile(row, tokenTileRows, block, end); });
  });
}

void AttentionRows::attendTile(Expr firstRow, int64_t rows, Expr block,
                               Expr end) {
  Expr from = maximum(block, getFirstVisibleKey(op, getPosition(firstRow)));
  Expr to = minimum(block + blockKeys, end);
  to = minimum(to, getPosition(firstRow + (rows - 1)) + 1);
  b.branch(from < to, [&] {
    Expr origin = from & -kKeyStep;
    Expr count = (to - origin + (kKeyStep - 1)) & -kKeyStep;
    Tile tile{firstRow, rows, from, to, origin, count, {}};
    // Several streams at once come faster than one after another.
    constexpr int64_t kMaxStreams = 8;
    int64_t pageSize = layout.type.getPageSize();
    for (int64_t key = 0; key < std::min(blockKeys, kMaxStreams * pageSize);
         key += pageSize)
      tile.ahead.push_back(getKeys(minimum(block + (blockKeys + key), last)));
    computeScores(tile);
    Expr hasHidden = origin + count > getPosition(firstRow) + 1;
    if (op.getMask() || op.getWindow())
      hasHidden = hasHidden.like(1);
    b.branch(hasHidden, [&] {
      b.loop(0, rows, 1, [&](Expr row) { hideKeys(tile, row); });
    });
    updateSoftmax(tile);
    addValues(tile);
  });
}

/// Without a mask, only the two ends of a row have anything to hide.
void AttentionRows::hideKeys(const Tile &tile, Expr row) {
  Expr token = getToken(tile.firstRow + row);
  Expr position = getPosition(tile.firstRow + row);
  auto hide = [&](Expr::Operand begin, Expr end) {
    b.loop(begin, end, kLanes, [&](Expr i) {
      Expr key = tile.origin + i;
      Expr keys = countLanes(key.to(b.getI32Type()), kLanes);
      Expr visible = isKeyVisible(op, position.to(b.getI32Type()), keys);
      if (op.getMask()) {
        View mask = b.getView(op.getMask());
        visible = visible & gatherLanes(kLanes, [&](int64_t lane) {
                    Expr column = key + lane;
                    column = minimum(column, mask.sizes[1] - 1);
                    return mask.at({token, column}).load();
                  });
      }
      Pointer at = getScores(row) + i;
      at.store(select(visible, at.load(kLanes), kHiddenScore));
    });
  };
  if (op.getMask())
    return hide(0, tile.count);
  if (op.getWindow())
    hide(0,
         minimum(getFirstVisibleKey(op, position) - tile.origin, tile.count));
  hide(maximum(position + 1 - tile.origin, 0) & -kLanes, tile.count);
}

Expr AttentionRows::reduceRows(const Tile &tile, double initial,
                               function_ref<Expr(Expr, Expr)> combine,
                               function_ref<Expr(Expr, Expr, int64_t)> update) {
  // A step has enough registers to hide the latency of each.
  int64_t registerLanes = getRegisterLanes(b.getCPU());
  int64_t lanes = std::min(4 * registerLanes, kKeyStep);
  b.loop(0, tile.rows, 1, [&](Expr row) {
    auto add = [&](Expr i, Exprs total) -> Exprs {
      Expr term = foldLanes(update(row, i, lanes), registerLanes, combine);
      return {combine(term, total[0])};
    };
    Expr total =
        b.loop(0, tile.count, lanes, b.splat(initial, registerLanes), add)[0];
    (partials + row * kLanes).store(total);
  });
  return gatherLanes(tile.rows, [&](int64_t row) {
    Expr total = (partials + row * kLanes).load(registerLanes);
    return extractLane(foldLanes(total, 1, combine), 0);
  });
}

/// Turns the tile's scores into weights.
void AttentionRows::updateSoftmax(const Tile &tile) {
  Pointer tileMaxima = maxima + tile.firstRow, tileSums = sums + tile.firstRow;
  Expr max = reduceRows(
      tile, kHiddenScore, [](Expr lhs, Expr rhs) { return maximum(lhs, rhs); },
      [&](Expr row, Expr i, int64_t lanes) {
        return (getScores(row) + i).load(lanes);
      });
  Expr oldMax = tileMaxima.load(tile.rows);
  max = maximum(max, oldMax);
  tileMaxima.store(max);
  Expr correction = computeExpOfNegative(oldMax - max);
  corrections.store(correction);

  Expr sum = reduceRows(
      tile, 0, std::plus<Expr>(), [&](Expr row, Expr i, int64_t lanes) {
        Pointer at = getScores(row) + i;
        Expr score = at.load(lanes);
        Expr weight = computeExpOfNegative(score - (tileMaxima + row).load());
        at.store(weight);
        return weight;
      });
  tileSums.store(multiplyAdd(tileSums.load(tile.rows), correction, sum));
}
