//===- Attention.cpp - Flash attention over the paged cache ---------------===//
//
// A task takes the queries that share one KV head, so that each key is read
// once for all of them. Their rows go through the keys a block at a time, with
// a running maximum, sum and weighted sum. With few tokens the keys are split
// among tasks as well, and a second loop merges the parts.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

/// Up to this many tokens, each has tasks of its own.
static constexpr int64_t kMaxSplitTokens = 2;
/// Fewer keys than this are not worth a task.
static constexpr int64_t kMinSplitKeys = 128;

namespace {
/// Consecutive tokens of one sequence whose positions never fall or skip. All
/// the pages from the first one's window to the last one's position are valid.
struct Run {
  Expr firstToken, tokens, head;
};

/// The online softmax of a run's rows, in the memory of a task.
class RowState {
public:
  RowState(KernelBuilder &b, AttentionOp op, int64_t tileRows,
           int64_t maxTokens, int64_t blockKeys);

  /// Attends to the visible keys in `[begin, end)`.
  void attend(const Run &run, Expr begin, Expr end);

  Expr getPosition(Expr token) {
    return b.getView(op.getPositions()).at(token).load().toIndex();
  }
  /// Where a row of `run` is in the query or the result.
  Pointer locate(Value tensor, const Run &run, Expr row) {
    return b.getView(tensor).at(
        {getToken(run, row), run.head * group + row % group});
  }

  Pointer maxima, sums, weighted;

private:
  /// The last token repeats to fill the last tile.
  Expr getToken(const Run &run, Expr row) {
    return run.firstToken + minimum(row / group, run.tokens - 1);
  }
  Pointer getPage(const Run &run, Expr key, bool values);
  void computeScores(const Run &run, Expr tile, Expr begin, Expr end);
  void updateSoftmax(Expr tile, Expr count);
  void addValues(const Run &run, Expr tile, Expr origin, Expr begin, Expr end,
                 Expr last);

  KernelBuilder &b;
  AttentionOp op;
  PageLayout layout;
  int64_t group, size, tileRows, blockKeys, lanes, keyLanes;
  Pointer queries, scores, corrections;
  /// With one tile nothing is read twice, so memory sets the pace.
  bool isStreaming;
};
} // namespace

RowState::RowState(KernelBuilder &b, AttentionOp op, int64_t tileRows,
                   int64_t maxTokens, int64_t blockKeys)
    : b(b), op(op), layout{op.getCache().getType()},
      group(op.getType().getDimSize(1) / op.getNumKVHeads()),
      size(layout.type.getHeadSize()), tileRows(tileRows), blockKeys(blockKeys),
      isStreaming(maxTokens == 1) {
  // Few rows need wider tiles to have enough independent sums.
  int64_t registers = 2 * kLanes / getRegisterLanes(b.getCPU()) * tileRows;
  registers += b.getCPU().hasFeature("neon") ? 16 : 4;
  lanes = registers <= getRegisterCount(b.getCPU()) ? 2 * kLanes : kLanes;
  keyLanes = std::min(lanes, layout.type.getPageSize());

  auto rows = static_cast<int64_t>(llvm::alignTo(maxTokens * group, tileRows));
  Type f32 = b.getF32Type();
  queries = b.allocateLocal(f32, rows * size);
  weighted = b.allocateLocal(f32, rows * size);
  maxima = b.allocateLocal(f32, rows);
  sums = b.allocateLocal(f32, rows);
  scores = b.allocateLocal(f32, tileRows * blockKeys);
  corrections = b.allocateLocal(f32, tileRows);
}

Pointer RowState::getPage(const Run &run, Expr key, bool values) {
  Expr sequence =
      b.getView(op.getSequences()).at(run.firstToken).load().toIndex();
  Expr page =
      b.getView(op.getPageTable()).at({sequence, layout.getColumn(key)}).load();
  return b.getView(op.getCache())
      .at({page.toIndex(), run.head, b.index(values)});
}

void RowState::attend(const Run &run, Expr begin, Expr end) {
  Expr rows = ceilDiv(run.tokens * group, tileRows) * tileRows;
  b.loop(0, rows, 1, [&](Expr row) {
    Pointer query = locate(op.getQuery(), run, row);
    b.forVectors(size, kLanes, [&](Expr i, int64_t lanes) {
      (queries + row * size + i).store((query + i).load(lanes));
      (weighted + row * size + i).store(b.splat(0, lanes));
    });
    (maxima + row).store(b.splat(kInitialMaxScore, kScalar));
    (sums + row).store(b.splat(0, kScalar));
  });

  b.loop(begin - begin % keyLanes, end, blockKeys, [&](Expr block) {
    b.loop(0, rows, tileRows, [&](Expr tile) {
      Expr first = getFirstVisibleKey(op, getPosition(getToken(run, tile)));
      Expr last = getPosition(getToken(run, tile + (tileRows - 1)));
      Expr from = maximum(block, first);
      Expr to = minimum(minimum(block + blockKeys, end), last + 1);
      b.branch(from < to, [&] {
        Expr origin = from - from % keyLanes;
        computeScores(run, tile, origin, to);
        updateSoftmax(tile, to - origin);
        addValues(run, tile, origin, from, to, last);
      });
    });
  });
}

void RowState::computeScores(const Run &run, Expr tile, Expr begin, Expr end) {
  Exprs tokens, positions;
  for (int64_t row = 0; row < tileRows; ++row) {
    tokens.push_back(getToken(run, tile + row));
    positions.push_back(getPosition(tokens.back()).to(b.getI32Type()));
  }
  Pointer tileQueries = queries + tile * size;

  b.loop(begin, end, keyLanes, [&](Expr key) {
    Pointer keys = getPage(run, key, /*values=*/false);
    Pointer values = getPage(run, key, /*values=*/true);
    Expr slot = layout.getSlot(key);
    auto addElement = [&](Expr i, Exprs dots) {
      Expr offset = layout.getKeyIndex(slot, i);
      if (isStreaming)
        (values + offset).prefetch();
      return addOuterProduct(
          std::move(dots), (keys + offset).load(keyLanes).toF32(),
          [&](int64_t row) { return (tileQueries + i + row * size).load(); });
    };
    Exprs dots = b.unrolledLoop(
        0, size, 1, Exprs(tileRows, b.splat(0, keyLanes)), addElement);

    Expr laneKeys = countLanes(key.to(b.getI32Type()), keyLanes);
    for (int64_t row = 0; row < tileRows; ++row) {
      Expr visible = isKeyVisible(op, positions[row], laneKeys);
      if (op.getMask()) {
        View mask = b.getView(op.getMask());
        visible = visible & gatherLanes(keyLanes, [&](int64_t lane) {
                    Expr column = minimum(key + lane, mask.sizes[1] - 1);
                    return mask.at({tokens[row], column}).load();
                  });
      }
      (scores + (key - begin) + row * blockKeys)
          .store(select(visible, computeScore(op, dots[row]), kHiddenScore));
    }
  });
}

/// Turns the tile's scores into weights.
void RowState::updateSoftmax(Expr tile, Expr count) {
  int64_t step = std::min(keyLanes, kLanes);
  b.loop(0, tileRows, 1, [&](Expr row) {
    Pointer rowScores = scores + row * blockKeys;
    Expr oldMax = (maxima + tile + row).load();
    Expr max =
        maxLanes(b.loop(0, count, step, b.splat(0, step).like(oldMax),
                        [&](Expr i, Exprs max) -> Exprs {
                          return {maximum((rowScores + i).load(step), max[0])};
                        })[0]);
    Expr sum = sumLanes(b.loop(
        0, count, step, b.splat(0, step), [&](Expr i, Exprs sum) -> Exprs {
          Expr weight = computeSoftmaxWeight((rowScores + i).load(step), max);
          (rowScores + i).store(weight);
          return {sum[0] + weight};
        })[0]);
    Expr correction = computeSoftmaxWeight(oldMax, max);
    (corrections + row).store(correction);
    (maxima + tile + row).store(max);
    (sums + tile + row).store((sums + tile + row).load() * correction + sum);
  });
}

/// Reads only the slots in `[begin, end)`: the others may hold anything.
void RowState::addValues(const Run &run, Expr tile, Expr origin, Expr begin,
                         Expr end, Expr last) {
  int64_t pageSize = layout.type.getPageSize();
  b.forVectors(size, lanes, [&](Expr element, int64_t width) {
    auto getTotal = [&](int64_t row) {
      return weighted + tile * size + element + row * size;
    };
    Exprs totals = llvm::map_to_vector(llvm::seq(tileRows), [&](int64_t row) {
      Expr total = getTotal(row).load(width);
      return total * (corrections + row).load();
    });

    auto addPage = [&](Expr pageStart, Exprs totals) {
      Pointer values = getPage(run, pageStart, /*values=*/true);
      Pointer nextKeys =
          getPage(run, minimum(pageStart + blockKeys, last), /*values=*/false);
      Pointer weights = scores + (pageStart - origin);
      auto addSlot = [&](Expr slot, Exprs totals) {
        Expr offset = layout.getValueIndex(slot, element);
        if (isStreaming)
          (nextKeys + offset).prefetch();
        return addOuterProduct(
            std::move(totals), (values + offset).load(width).toF32(),
            [&](int64_t row) {
              return (weights + slot + row * blockKeys).load();
            });
      };
      return b.unrolledLoop(maximum(begin - pageStart, 0),
                            minimum(end - pageStart, pageSize), 1, totals,
                            addSlot);
    };
    totals =
        b.loop(begin - layout.getSlot(begin), end, pageSize, totals, addPage);
    for (int64_t row = 0; row < tileRows; ++row)
      getTotal(row).store(totals[row]);
  });
}

/// The first token after `first`, up to `limit`, that does not continue its
/// run.
static Expr findRunEnd(KernelBuilder &b, AttentionOp op, Expr first,
                       Expr limit) {
  auto getStep = [&](Value tensor, Expr token) {
    Pointer at = b.getView(tensor).at(token);
    Expr previous = (at + -1).load();
    return at.load() - previous;
  };
  return b.loop(
      first + 1, limit, 1, first + 1, [&](Expr token, Exprs end) -> Exprs {
        Expr step = getStep(op.getPositions(), token);
        Expr continues = equal(getStep(op.getSequences(), token), 0);
        continues = continues & equal(step >> 1, 0);
        return {select(continues & equal(end[0], token), token + 1, end[0])};
      })[0];
}

static void emitTokenTiles(KernelBuilder &b, AttentionOp op,
                           const AttentionTiles &tiles, Expr tokens) {
  int64_t size = op.getType().getDimSize(2);
  int64_t group = op.getType().getDimSize(1) / op.getNumKVHeads();
  Expr tasksPerHead = ceilDiv(tokens, tiles.taskTokens);
  b.parallel(tasksPerHead * op.getNumKVHeads(), [&](Expr task) {
    RowState state(b, op, tiles.registerRows, tiles.taskTokens,
                   tiles.blockKeys);
    // Later tokens see more keys, so they go first and the last tasks are
    // short.
    Expr first = (tasksPerHead - 1 - task % tasksPerHead) * tiles.taskTokens;
    Expr limit = minimum(first + tiles.taskTokens, tokens);

    auto attendRun = [&](Expr token, Expr end) {
      Run run{token, end - token, task / tasksPerHead};
      Expr begin = getFirstVisibleKey(op, state.getPosition(token));
      state.attend(run, begin, state.getPosition(end - 1) + 1);
      b.loop(0, run.tokens * group, 1, [&](Expr row) {
        Pointer result = state.locate(op.getResult(), run, row);
        Expr sum = (state.sums + row).load();
        b.forVectors(size, kLanes, [&](Expr i, int64_t lanes) {
          (result + i)
              .store(finishSoftmax(
                  (state.weighted + row * size + i).load(lanes), sum));
        });
      });
    };
    b.loop(first, limit, 1, first, [&](Expr token, Exprs next) -> Exprs {
      Expr starts = equal(token, next[0]);
      Expr end = findRunEnd(b, op, token, select(starts, limit, token));
      b.branch(starts, [&] { attendRun(token, end); });
      return {maximum(end, next[0])};
    });
  });
}

static void emitKeySplits(KernelBuilder &b, AttentionOp op,
                          const AttentionTiles &tiles, Expr tokens) {
  int64_t heads = op.getType().getDimSize(1), size = op.getType().getDimSize(2);
  int64_t kvHeads = op.getNumKVHeads(), group = heads / kvHeads;
  int64_t tileRows = llvm::divideCeilSigned(
      group, llvm::divideCeilSigned(group, tiles.registerRows));

  // The splits follow from the length alone, so that results do not depend on
  // the number of threads.
  Expr position = b.getView(op.getPositions()).at(tokens - 1).load().toIndex();
  Expr splits = clamp(maximum(position, 0) / kMinSplitKeys, 1, tiles.splits);
  // For each token, head and split: the weighted sum, the maximum and the sum.
  int64_t partSize = size + kLanes;
  Pointer parts =
      b.allocateShared(b.getF32Type(), tokens * splits * (heads * partSize));
  auto getPart = [&](Expr head, Expr split) {
    return parts + (head * splits + split) * partSize;
  };

  b.parallel(tokens * kvHeads * splits, [&](Expr task) {
    RowState state(b, op, tileRows, 1, tiles.blockKeys);
    Expr split = task % splits, item = task / splits;
    Run run{item / kvHeads, b.index(1), item % kvHeads};
    Expr last = state.getPosition(run.firstToken);
    Expr first = getFirstVisibleKey(op, last) & -2 * kLanes;
    Expr length = ceilDiv(maximum(last + 1 - first, 0), splits * (2 * kLanes)) *
                  (2 * kLanes);
    Expr begin = first + split * length;
    state.attend(run, begin, minimum(begin + length, last + 1));

    b.loop(0, group, 1, [&](Expr row) {
      Pointer part = getPart(item * group + row, split);
      b.forVectors(size, kLanes, [&](Expr i, int64_t lanes) {
        (part + i).store((state.weighted + row * size + i).load(lanes));
      });
      (part + size).store((state.maxima + row).load());
      (part + (size + 1)).store((state.sums + row).load());
    });
  });

  b.loop(0, tokens * heads, 1, [&](Expr head) {
    auto fold = [&](Expr initial, function_ref<Expr(Pointer, Expr)> combine) {
      return b.loop(0, splits, 1, initial,
                    [&](Expr split, Exprs total) -> Exprs {
                      return {combine(getPart(head, split), total[0])};
                    })[0];
    };
    Expr max =
        fold(b.splat(kInitialMaxScore, kScalar), [&](Pointer part, Expr max) {
          return maximum((part + size).load(), max);
        });
    // Each part's weight takes the place of its maximum.
    Expr sum = fold(b.splat(0, kScalar), [&](Pointer part, Expr sum) {
      Expr weight = computeSoftmaxWeight((part + size).load(), max);
      (part + size).store(weight);
      return multiplyAdd(weight, (part + (size + 1)).load(), sum);
    });
    b.forVectors(size, 2 * kLanes, [&](Expr i, int64_t lanes) {
      Expr total = fold(b.splat(0, lanes), [&](Pointer part, Expr total) {
        Expr weight = (part + size).load();
        return multiplyAdd(weight, (part + i).load(lanes), total);
      });
      (b.getView(op.getResult()).base + head * size + i)
          .store(finishSoftmax(total, sum));
    });
  });
}

LogicalResult llm::scheduleAttention(KernelBuilder &b, AttentionOp op) {
  if (!op.getCache())
    return op.emitOpError("has plain keys; run llm-normalize-ops first");
  FailureOr<AttentionTiles> tiles = AttentionTiles::get(op);
  if (failed(tiles))
    return failure();
  Expr tokens = b.getView(op.getResult()).sizes[0];
  b.branch((tokens > 0) & (tokens <= kMaxSplitTokens),
           [&] { emitKeySplits(b, op, *tiles, tokens); },
           [&] { emitTokenTiles(b, op, *tiles, tokens); });
  return success();
}
