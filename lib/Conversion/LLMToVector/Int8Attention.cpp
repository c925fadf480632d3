//===- Int8Attention.cpp - Attention's products over an int8 cache --------===//
//
// Queries and keys are multiplied as bytes, and a whole span adds up in 16
// bits. Weights range too widely for bytes, so they meet the values as i16.
//
//===----------------------------------------------------------------------===//

#include "AttentionRows.h"
#include "ByteDot.h"
#include "Int8Heads.h"

using namespace mlir;
using namespace mlir::llm;

/// The products of this many weights and values fit an i32.
static constexpr int64_t kMaxBlockKeys = 512;
/// The share of the time that scores take.
static constexpr double kScoresShare = 0.375;

namespace {
class Int8Rows : public AttentionRows {
public:
  Int8Rows(KernelBuilder &b, AttentionOp op, const AttentionTiles &tiles,
           const Run &run);

private:
  void loadQueries(Expr rows) override;
  void computeScores(const Tile &tile) override;
  void addValues(const Tile &tile) override;
  void roundQuery(Expr row, Int8Head head);
  Exprs multiplySpan(const Tile &tile, Expr key, Expr span, int64_t elements);
  void roundWeights(const Tile &tile);
  int64_t getColumns(const Tile &tile) const;

  Int8Page page;
  ByteDot dot;
  int64_t lanes, spans;
  /// Whether keys are multiplied as they are stored, so that the sums must
  /// start from the opposite of what their offset adds.
  bool keepsOffset;
  /// Whether scores add up as i32 at once, rather than as two i16.
  bool hasQuads;
  /// For each row: words of four codes, the word that each span's sums start
  /// from, and the scale.
  Pointer queries, starts, queryScales;
  /// For the current tile: words of two weights, and the scale of each row.
  Pointer weights, weightScales, inverses, valueScales;
};
} // namespace

Int8Rows::Int8Rows(KernelBuilder &b, AttentionOp op,
                   const AttentionTiles &tiles, const Run &run)
    : AttentionRows(b, op, tiles, run), page{layout.type}, dot(b),
      lanes(dot.getLanes()), spans(page.getGroups() / 2),
      keepsOffset(b.getCPU().hasFeature("avx2")),
      hasQuads(ByteDot::hasQuads(b.getCPU())) {
  Type i32 = b.getI32Type(), f32 = b.getF32Type();
  queries = b.allocateLocal(i32, maxRows * size / 4);
  starts = b.allocateLocal(i32, maxRows * spans);
  queryScales = b.allocateLocal(f32, maxRows);
  weights = b.allocateLocal(i32, tileRows * blockKeys / 2);
  weightScales = b.allocateLocal(f32, tileRows);
  inverses = b.allocateLocal(f32, tileRows);
  valueScales = b.allocateLocal(f32, blockKeys);
}

/// The registers of sums in each row of a tile. Each needs one for an operand.
int64_t Int8Rows::getColumns(const Tile &tile) const {
  int64_t room = (getRegisterCount(b.getCPU()) - 2) / (tile.rows + 1);
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(room), 1,
                             kKeyStep / lanes);
}

/// Each step is one long chain for a row, so its rows had better overlap.
void Int8Rows::loadQueries(Expr rows) {
  b.loop(0, rows, 1, [&](Expr row) {
    Pointer query = getQuery(row);
    rotateHead(b, page, query, weighted + row * size);
  });
  b.loop(0, rows, 1, [&](Expr row) {
    Expr range = findRotatedRange(b, page, weighted + row * size);
    (queryScales + row).store(range);
  });
  b.loop(0, rows, 1, [&](Expr row) {
    roundQuery(row, {weighted + row * size, (queryScales + row).load()});
  });
}

void Int8Rows::roundQuery(Expr row, Int8Head head) {
  Type i32 = b.getI32Type();
  Exprs totals = sumGroups(b, page, [&](Expr first) {
    Expr codes = head.getCodes(first);
    Pointer words = queries + (row * size + first) / 4;
    words.store(codes.to(b.getI8Type()).bitcast(i32));
    return codes;
  });
  for (auto [span, total] : llvm::enumerate(totals)) {
    Expr start = total * (keepsOffset ? -Int8Page::kMaxCode : 0);
    Pointer word = starts + row * spans + span;
    word.store(hasQuads ? sumLanes(start)
                        : start.to(b.getI16Type()).bitcast(i32));
  }
  Expr scale = head.getScale() / page.getRotationSize();
  // A score without a cap is linear, so the scale can carry its factor.
  (queryScales + row).store(op.getSoftCap() ? scale : computeScore(op, scale));
}

/// The i32 products of some `elements` of a span, row by row.
Exprs Int8Rows::multiplySpan(const Tile &tile, Expr key, Expr span,
                             int64_t elements) {
  int64_t columns = getColumns(tile);
  auto broadcast = [&](Pointer word) {
    return b.splat(0, lanes).like(word.load());
  };
  Exprs sums;
  for (int64_t row = 0; row < tile.rows; ++row)
    sums.append(columns,
                broadcast(starts + tile.firstRow * spans + span + row * spans)
                    .bitcast(hasQuads ? b.getI32Type() : b.getI16Type()));

  Expr first = span * Int8Page::kSpan;
  Expr start = page.getKeyIndex(layout.getSlot(key), first);
  Pointer keys = getKeys(key) + start;
  Pointer words = queries + (tile.firstRow * size + first) / 4;
  auto addQuad = [&](Expr quad, Exprs sums) {
    Expr offset = quad * (4 * layout.type.getPageSize());
    Exprs codes = llvm::map_to_vector(llvm::seq(columns), [&](int64_t column) {
      Expr bytes = (keys + offset + column * 4 * lanes).load(4 * lanes);
      return keepsOffset ? bytes : bytes - Int8Page::kMaxCode;
    });
    for (int64_t row = 0; row < tile.rows; ++row) {
      Expr query = broadcast(words + quad + row * size / 4);
      for (int64_t column = 0; column < columns; ++column) {
        Expr &sum = sums[row * columns + column];
        sum = hasQuads
                  ? dot.addQuads(sum, codes[column], query)
                  : dot.accumulate(sum, dot.multiplyPairs(codes[column],
                                                          !keepsOffset, query));
      }
    }
    return sums;
  };
  Expr done = (key - tile.origin) * size;
  done = done + first * (columns * lanes);
  sums = runSteps(tile, {0, kScoresShare, done, 4 * columns * lanes}, 0,
                  elements / 4, sums, addQuad);
  if (hasQuads)
    return sums;
  return llvm::map_to_vector(sums, [&](Expr sum) { return dot.addPairs(sum); });
}

void Int8Rows::computeScores(const Tile &tile) {
  int64_t columns = getColumns(tile);
  b.loop(0, tile.count, columns * lanes, [&](Expr i) {
    Expr key = tile.origin + i;
    Expr scaleIndex = page.getScaleIndex(layout.getSlot(key));
    // Registers hold only one span's sums, so the earlier ones wait in memory.
    auto addSpan = [&](Expr span, int64_t elements,
                       function_ref<Expr(Expr, int64_t, int64_t)> finish) {
      Exprs dots = multiplySpan(tile, key, span, elements);
      for (int64_t row = 0; row < tile.rows; ++row)
        for (int64_t column = 0; column < columns; ++column) {
          Pointer at = getScores(row) + i + column * lanes;
          Expr sum = dots[row * columns + column].toF32();
          Expr total = sum + at.load(lanes);
          at.store(finish(select(span > 0, total, sum), row, column));
        }
    };
    b.loop(0, spans - 1, 1, [&](Expr span) {
      addSpan(span, Int8Page::kSpan,
              [](Expr sum, int64_t, int64_t) { return sum; });
    });
    Pointer keyScales = getKeys(key) + scaleIndex;
    int64_t rest = size - (spans - 1) * Int8Page::kSpan;
    addSpan(
        b.index(spans - 1), rest, [&](Expr sum, int64_t row, int64_t column) {
          Pointer scales = keyScales + column * lanes * Int8Page::kScaleBytes;
          sum = sum * scales.loadAs(b.getF32Type(), lanes);
          sum = sum * (queryScales + tile.firstRow + row).load();
          return op.getSoftCap() ? computeScore(op, sum) : sum;
        });
  });
}

/// Rounds each weight times its value's scale, relative to the row's largest.
void Int8Rows::roundWeights(const Tile &tile) {
  Type i32 = b.getI32Type();
  // The codes of a slot that is not the tile's do no harm, but a NaN scale
  // would.
  b.loop(0, tile.count, kLanes, [&](Expr i) {
    Expr key = tile.origin + i;
    Pointer scales = getValues(key);
    scales = scales + page.getScaleIndex(layout.getSlot(key));
    Expr keys = countLanes(key.to(i32), kLanes);
    Expr isOwn = keys >= tile.begin.to(i32);
    isOwn = isOwn & (keys < tile.end.to(i32));
    Expr own = select(isOwn, scales.loadAs(b.getF32Type(), kLanes), 0);
    (valueScales + i).store(own);
  });
  auto scale = [&](Expr row, Expr i, int64_t count) {
    Pointer at = getScores(row) + i;
    Expr weight = at.load(count);
    weight = weight * (valueScales + i).load(count);
    at.store(weight);
    return weight;
  };
  Expr max = reduceRows(tile, 0, computeLarger, scale);
  // The least normal scale has an inverse, and a NaN stays.
  Expr scales =
      maximum(std::numeric_limits<float>::min(), max * (1.0 / INT16_MAX));
  weightScales.store(scales);
  inverses.store(1 / scales);

  b.loop(0, tile.rows, 1, [&](Expr row) {
    Expr inverse = (inverses + row).load();
    b.loop(0, tile.count, kKeyStep, [&](Expr i) {
      // Adding 2^23 leaves the nearest integer in the low bits.
      Expr shifted =
          multiplyAdd((getScores(row) + i).load(kKeyStep), inverse, 0x1p23);
      Pointer words = weights + (row * blockKeys + i) / 2;
      words.store(shifted.bitcast(i32).to(b.getI16Type()).bitcast(i32));
    });
  });
}

void Int8Rows::addValues(const Tile &tile) {
  roundWeights(tile);
  Type i32 = b.getI32Type();
  int64_t width = getColumns(tile) * lanes;
  b.forVectors(size, width, [&](Expr element, int64_t count) {
    int64_t columns = count / lanes;
    auto addKeys = [&](Expr i, Exprs totals) {
      Expr key = tile.origin + i;
      Expr start = page.getValueIndex(layout.getSlot(key), element);
      Pointer values = getValues(key) + start;
      Pointer words = weights + i / 2;
      auto addPair = [&](Expr pair, Exprs totals) {
        Pointer strips = values + pair * (2 * Int8Page::kStrip);
        Exprs codes =
            llvm::map_to_vector(llvm::seq(columns), [&](int64_t column) {
              Expr zero = b.index(0);
              Pointer at =
                  strips + page.getValueIndex(zero, b.index(column * lanes));
              return at.load(2 * lanes).to(b.getI16Type());
            });
        for (int64_t row = 0; row < tile.rows; ++row) {
          Pointer word = words + pair + row * blockKeys / 2;
          Expr factors = totals[0].like(word.load());
          for (int64_t column = 0; column < columns; ++column) {
            Expr &sum = totals[row * columns + column];
            sum = dot.accumulate(sum, dot.addPairs(codes[column], factors));
          }
        }
        return totals;
      };
      Expr done = element * blockKeys;
      done = done + i * count;
      return runSteps(tile, {kScoresShare, 1, done, 2 * count}, 0, kKeyStep / 2,
                      std::move(totals), addPair);
    };
    Expr zero = Expr::constant(b, VectorType::get(lanes, i32), 0);
    Exprs totals = b.loop(0, tile.count, kKeyStep,
                          Exprs(tile.rows * columns, zero), addKeys);

    for (int64_t row = 0; row < tile.rows; ++row)
      for (int64_t column = 0; column < columns; ++column) {
        Pointer at = getWeighted(tile, row) + element + column * lanes;
        Expr old = at.load(lanes);
        old = old * (corrections + row).load();
        Expr total = totals[row * columns + column].toF32();
        at.store(multiplyAdd(total, (weightScales + row).load(), old));
      }
  });
}

std::unique_ptr<AttentionRows> llm::createInt8Rows(KernelBuilder &b,
                                                   AttentionOp op,
                                                   AttentionTiles tiles,
                                                   const Run &run) {
  tiles.blockKeys = std::min(tiles.blockKeys, kMaxBlockKeys);
  return std::make_unique<Int8Rows>(b, op, tiles, run);
}
