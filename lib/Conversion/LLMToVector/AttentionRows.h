//===- AttentionRows.h - The online softmax of one task ---------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_ATTENTIONROWS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_ATTENTIONROWS_H

#include "LLMDialect/Numerics/Formulas.h"
#include "Schedules.h"

#include <memory>

namespace mlir::llm {

/// Blocks and splits of keys start at multiples of this.
constexpr int64_t kKeyStep = 2 * kLanes;

/// Consecutive tokens of one sequence whose positions never fall or skip, and
/// one KV head. All the pages from the first token's window to the last one's
/// position are valid.
struct Run {
  Expr firstToken, tokens, head;
};

/// The rows of a run, each of which is one head of one query. They go through
/// the keys a block at a time, with a running maximum, sum and weighted sum in
/// the memory of a task. A subclass has the two products for a type of cache.
class AttentionRows {
public:
  AttentionRows(KernelBuilder &b, AttentionOp op, const AttentionTiles &tiles,
                const Run &run);
  virtual ~AttentionRows() = default;

  /// Attends to the visible keys in `[begin, end)`. Each bound is a multiple of
  /// `kKeyStep`, unless `end` follows the run's last position.
  void attend(Expr begin, Expr end);

  Expr getPosition(Expr row) const;
  /// The place of a row among the heads of all tokens.
  Expr getHeadIndex(Expr row) const;

  Pointer maxima, sums, weighted;

protected:
  /// As many rows as registers hold, and the keys of a block that any sees.
  struct Tile {
    Expr firstRow;
    int64_t rows;
    Expr begin, end;
    /// The range, widened to multiples of `kKeyStep`.
    Expr origin, count;
    /// The pages of the next block.
    SmallVector<Pointer> ahead;
  };

  /// A part of a product, for `runSteps`.
  struct Steps {
    /// The product's own part of the time that a tile takes, from 0 to 1.
    double from, to;
    /// How many elements of the block it has read before step 0, and reads in
    /// each step.
    Expr done;
    int64_t elements;
  };

  /// May use `weighted` as scratch memory.
  virtual void loadQueries(Expr rows) = 0;
  /// Writes the tile's `getScores`. Those of hidden keys may be anything.
  virtual void computeScores(const Tile &tile) = 0;
  /// Multiplies the weighted sums by `corrections`, and adds the values with
  /// the weights that have replaced the scores.
  virtual void addValues(const Tile &tile) = 0;

  /// Where a row of the current tile has the score of the key at its origin.
  Pointer getScores(Expr::Operand row) const {
    return scores + b.index(row) * blockKeys;
  }
  Pointer getWeighted(const Tile &tile, int64_t row) const {
    return weighted + tile.firstRow * size + row * size;
  }
  /// The page that holds `key`.
  Pointer getKeys(Expr key) const { return getPage(key, 0); }
  Pointer getValues(Expr key) const { return getPage(key, 1); }
  Pointer getQuery(Expr row) const;
  /// The innermost loop of a product. These loops also fetch the next block, at
  /// an even pace through all tiles, since a CPU drops a burst of prefetches.
  Exprs runSteps(const Tile &tile, const Steps &steps, Expr::Operand begin,
                 Expr::Operand end, Exprs sums,
                 function_ref<Exprs(Expr, Exprs)> step);

  /// Goes through the tile's scores, and combines for each row what `update`
  /// makes of them. The result has a lane for each row.
  Expr reduceRows(const Tile &tile, double initial,
                  function_ref<Expr(Expr, Expr)> combine,
                  function_ref<Expr(Expr row, Expr i, int64_t lanes)> update);

  KernelBuilder &b;
  AttentionOp op;
  PageLayout layout;
  int64_t size, blockKeys, tileRows, maxRows;
  Pointer corrections;

private:
  Expr getToken(Expr row) const;
  Pointer getPage(Expr key, int64_t half) const;
  /// The elements in the keys of one head of a page, and in a line of the CPU's
  /// cache.
  int64_t getHalfSize() const { return layout.getStorageType().getDimSize(3); }
  int64_t getLineSize() const;
  void attendTile(Expr firstRow, int64_t rows, Expr block, Expr end);
  void hideKeys(const Tile &tile, Expr row);
  void updateSoftmax(const Tile &tile);

  Run run;
  int64_t group, tokenTileRows;
  Pointer scores, partials, pages;
  Expr last;
  /// One over the number of rows, in fixed point.
  Expr rowShare;
};

std::unique_ptr<AttentionRows> createFloatRows(KernelBuilder &b, AttentionOp op,
                                               const AttentionTiles &tiles,
                                               const Run &run);
std::unique_ptr<AttentionRows> createInt8Rows(KernelBuilder &b, AttentionOp op,
                                              AttentionTiles tiles,
                                              const Run &run);

/// The rows of the equal tiles, of at most `limit`, that cover one token.
inline int64_t getTokenTileRows(int64_t group, int64_t limit) {
  return llvm::divideCeilSigned(group, llvm::divideCeilSigned(group, limit));
}

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_ATTENTIONROWS_H
