//===- Attention.cpp - Flash attention over the paged cache ---------------===//
//
// A task takes a run of tokens and the queries that share one KV head, so that
// each key is read once for all of them. With few runs the keys are split among
// tasks as well, and a second loop merges the parts. Tasks follow from the
// operands alone, so results do not depend on the number of threads.
//
//===----------------------------------------------------------------------===//

#include "AttentionRows.h"
#include "LLMDialect/Numerics/Int8Page.h"

using namespace mlir;
using namespace mlir::llm;

/// Fewer keys than this are not worth a task.
static constexpr int64_t kMinSplitKeys = 128;
/// Scores of fewer products than this are done before another thread can help.
static constexpr int64_t kMinParallelProducts = 49152;

namespace {
class AttentionSchedule {
public:
  AttentionSchedule(KernelBuilder &b, AttentionOp op, AttentionTiles tiles)
      : b(b), op(op), tiles(tiles), heads(op.getType().getDimSize(1)),
        size(op.getType().getDimSize(2)), partSize(size + kLanes),
        tokens(b.getView(op.getResult()).sizes[0]) {}

  void emit();

private:
  void findRuns();
  void emitTask(Expr task);
  void mergeParts(Expr head);

  Pointer getResult(Expr head) {
    return b.getView(op.getResult()).base + head * size;
  }
  /// What a split has for a head of a token: the weighted sum, the maximum and
  /// the sum.
  Pointer getPart(Expr head, Expr split) {
    return parts + (head * splits + split) * partSize;
  }

  KernelBuilder &b;
  AttentionOp op;
  AttentionTiles tiles;
  int64_t heads, size, partSize;
  Expr tokens, runs, splits;
  /// The most keys that a token sees.
  Expr maxKeys;
  /// The first token of each run, and then the number of tokens.
  Pointer runStarts;
  Pointer parts;
};
} // namespace

void AttentionSchedule::findRuns() {
  runStarts = b.allocateShared(b.getI64Type(), tokens + 1);
  auto addToken = [&](Expr token, Exprs state) -> Exprs {
    Expr count = state[0], room = state[1];
    auto getStep = [&](Value tensor) {
      View list = b.getView(tensor);
      Expr previous = list.at(maximum(token - 1, 0)).load();
      return list.at(token).load() - previous;
    };
    Expr continues = room > 0;
    continues = continues & equal(getStep(op.getSequences()), 0);
    continues = continues & equal(getStep(op.getPositions()) >> 1, 0);
    (runStarts + count).store(token);

    Expr position = b.getView(op.getPositions()).at(token).load().toIndex();
    Expr first = getFirstVisibleKey(op, position);
    return {select(continues, count, count + 1),
            select(continues, room, tiles.taskTokens) - 1,
            maximum(state[2], position + 1 - first)};
  };
  Exprs state = b.loop(0, tokens, 1, Exprs(3, b.index(0)), addToken);
  runs = state[0];
  maxKeys = state[2];
  (runStarts + runs).store(tokens);
}

void AttentionSchedule::emitTask(Expr task) {
  Expr split = task % splits, item = task / splits;
  // Later tokens see more keys, so they go first and the last tasks are short.
  Pointer bounds = runStarts + (runs - 1);
  bounds = bounds + -(item % runs);
  Expr firstToken = bounds.load().toIndex();
  Run run{firstToken, (bounds + 1).load().toIndex() - firstToken, item / runs};
  std::unique_ptr<AttentionRows> state =
      isInt8(op.getCache().getType()) ? createInt8Rows(b, op, tiles, run)
                                      : createFloatRows(b, op, tiles, run);

  Expr rows = run.tokens * (heads / op.getNumKVHeads());
  Expr first = getFirstVisibleKey(op, state->getPosition(b.index(0)));
  first = first & -kKeyStep;
  Expr end = state->getPosition(rows - 1) + 1;
  Expr keys = maximum(end - first, 0);
  Expr length = ceilDiv(keys, splits * kKeyStep) * kKeyStep;
  Expr begin = first + split * length;
  state->attend(begin, minimum(begin + length, end));

  b.loop(0, rows, 1, [&](Expr row) {
    Expr head = state->getHeadIndex(row);
    Pointer weighted = state->weighted + row * size;
    Expr sum = (state->sums + row).load();
    auto finish = [&] {
      b.forVectors(size, kLanes, [&](Expr i, int64_t lanes) {
        Expr result = finishSoftmax((weighted + i).load(lanes), sum);
        (getResult(head) + i).store(result);
      });
    };
    b.branch(equal(splits, 1), finish, [&] {
      Pointer part = getPart(head, split);
      emitCopy(b, weighted, part, size);
      Expr max = (state->maxima + row).load();
      (part + size).store(max);
      (part + (size + 1)).store(sum);
    });
  });
}

void AttentionSchedule::mergeParts(Expr head) {
  auto fold = [&](Expr initial, function_ref<Expr(Pointer, Expr)> combine) {
    return b.loop(0, splits, 1, initial, [&](Expr split, Exprs total) -> Exprs {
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
    Expr result = finishSoftmax(total, sum);
    (getResult(head) + i).store(result);
  });
}

void AttentionSchedule::emit() {
  findRuns();
  Expr maxSplits = ceilDiv(tiles.splits, maximum(runs, 1));
  splits = clamp(maxKeys / kMinSplitKeys, 1, maxSplits);
  Expr splitHeads = tokens * heads;
  splitHeads = select(equal(splits, 1), 0, splitHeads);
  parts = b.allocateShared(b.getF32Type(), splitHeads * splits * partSize);

  Expr tasks = runs * op.getNumKVHeads() * splits;
  Expr isSmall = tokens * maxKeys <= kMinParallelProducts / (heads * size);
  b.parallel(tasks, select(isSmall, tasks + 1, 1),
             [&](Expr task) { emitTask(task); });
  b.parallel(splitHeads, getRowsPerTask(splits * size),
             [&](Expr head) { mergeParts(head); });
}

LogicalResult llm::scheduleAttention(KernelBuilder &b, AttentionOp op) {
  if (!op.getCache())
    return op.emitOpError("has plain keys; run llm-normalize-ops first");
  FailureOr<AttentionTiles> tiles = AttentionTiles::get(op);
  if (failed(tiles))
    return failure();
  AttentionSchedule(b, op, *tiles).emit();
  return success();
}
