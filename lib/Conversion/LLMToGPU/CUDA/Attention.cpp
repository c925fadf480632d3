//===- Attention.cpp - Flash attention on tensor cores --------------------===//
//
// A row is a head of a query, and a workgroup takes a tile of rows that share a
// KV head. In prefill its warps have different rows. In decode the tile is one
// token, the warps have different elements of the result, and the keys may be
// split among workgroups, whose parts a second program merges.
//
//===----------------------------------------------------------------------===//

#include "../Schedules.h"
#include "FlashRows.h"
#include "KeyBlocks.h"
#include "Ring.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

/// The most elements of the result that a warp holds for each row.
static constexpr int64_t kMaxColumns = 128;
static constexpr int64_t kMaxDepth = 3;

namespace {
struct Shape {
  Shape(AttentionOp op, const Chip &chip, bool isDecode);

  int64_t getRows() const { return warps / parts * kFragment; }
  int64_t getStageBytes() const { return KeyBlocks::getStageBytes(keys, size); }

  bool isDecode, isAsync;
  int64_t size, group, warps;
  /// How many warps share a row's elements.
  int64_t parts;
  /// The keys in a block, and the stages in the ring.
  int64_t keys, depth;
};

/// Tokens of one sequence, at adjacent or equal positions, which therefore see
/// one unbroken range of keys between them.
struct Run {
  Expr firstToken, endToken, firstPosition, lastPosition;
  KeyBlocks::Range range;
  Expr blocks;
};

class AttentionProgram {
public:
  AttentionProgram(ProgramBuilder &p, Host host, AttentionOp op,
                   const Shape &shape, Expr splits, std::optional<View> parts);
  void buildDecode();
  void buildPrefill();

private:
  Expr loadIndex(Value tensor, Expr token) {
    return p.getView(tensor).at(token).load().toIndex();
  }
  Expr getRow(int64_t half) {
    return firstRow + lanes.warp % (shape.warps / shape.parts) * kFragment +
           lanes.quad + 8 * half;
  }
  Expr getPart() { return lanes.warp / (shape.warps / shape.parts); }
  SmallVector<FlashRows::Row, 2> locateRows();
  Expr findRunEnd(Expr firstToken);
  Run locateRun(Expr firstToken, Expr endToken);
  void startRun(const Run &run, Expr firstStage);
  void attend(FlashRows &rows, const Run &run, Expr firstStage);
  void store(const FlashRows &rows, const Run &run,
             const FlashRows::State &state);

  ProgramBuilder &p;
  Host host;
  Chip chip;
  AttentionOp op;
  const Shape &shape;
  std::optional<View> parts;
  Lanes lanes;
  Ring ring;
  TensorCores cores;
  Expr splits, split, head, firstRow, lastRow;
  KeyBlocks blocks;
};
} // namespace

Shape::Shape(AttentionOp op, const Chip &chip, bool isDecode)
    : isDecode(isDecode), size(op.getType().getDimSize(2)),
      group(op.getType().getDimSize(1) / op.getNumKVHeads()) {
  bool divides = llvm::isPowerOf2_64(size);
  isAsync =
      !isDecode && chip.hasWarpgroups && divides && size >= SharedTile::kSlab;
  warps = isDecode ? 4 : 8;
  parts = llvm::divideCeilSigned(size, kMaxColumns);
  if (isDecode && divides)
    parts = std::min(warps, size / kFragment);
  keys = isAsync && size <= kMaxColumns ? 128 : 64;
  depth = std::min<int64_t>(
      chip.sharedBytes / Ring::getBytes(1, getStageBytes()), kMaxDepth);
}

AttentionProgram::AttentionProgram(ProgramBuilder &p, Host host, AttentionOp op,
                                   const Shape &shape, Expr splits,
                                   std::optional<View> parts)
    : p(p), host(host), chip(host), op(op), shape(shape),
      parts(std::move(parts)), lanes(p),
      ring(p, lanes, shape.isAsync ? Ring::Chunked : Ring::Lockstep,
           shape.warps, shape.depth, shape.getStageBytes()),
      cores(p, lanes, shape.isAsync), splits(splits),
      split(p.getGroup() / op.getNumKVHeads() % splits),
      head(p.getGroup() % op.getNumKVHeads()),
      blocks(p, op, lanes, shape.warps * kWarp, shape.keys, head) {
  Window tokens = p.getRows();
  Expr tile = p.getGroup() / op.getNumKVHeads() / splits;
  if (shape.isDecode) {
    int64_t tiles = llvm::divideCeilSigned(shape.group, shape.getRows());
    Expr first = (tokens.first + tile / tiles) * shape.group;
    firstRow = first + tile % tiles * shape.getRows();
    lastRow = first + (shape.group - 1);
  } else {
    // Later tokens see more keys, so they start first.
    Expr rows = tokens.count * shape.group;
    tile = ceilDiv(rows, shape.getRows()) - 1 - tile;
    firstRow = tokens.first * shape.group + tile * shape.getRows();
    lastRow = tokens.first * shape.group + rows - 1;
  }
  lastRow = minimum(lastRow, firstRow + (shape.getRows() - 1));
}

/// The last row repeats to fill the tile.
SmallVector<FlashRows::Row, 2> AttentionProgram::locateRows() {
  SmallVector<FlashRows::Row, 2> rows;
  for (int64_t half = 0; half < (shape.isDecode && shape.group <= 8 ? 1 : 2);
       ++half) {
    Expr row = minimum(getRow(half), lastRow), token = row / shape.group;
    rows.push_back({token, head * shape.group + row % shape.group,
                    loadIndex(op.getPositions(), token)});
  }
  return rows;
}

Expr AttentionProgram::findRunEnd(Expr firstToken) {
  Expr lastToken = lastRow / shape.group, end = lastToken + 1;
  int64_t tokens = llvm::divideCeilSigned(shape.getRows(), shape.group);
  for (int64_t first = 0; first < tokens; first += kWarp) {
    Expr before = minimum(firstToken + lanes.lane + first, lastToken);
    Expr token = minimum(before + 1, lastToken);
    auto getStep = [&](Value tensor) {
      Expr earlier = loadIndex(tensor, before);
      return loadIndex(tensor, token) - earlier;
    };
    Expr isSame = equal(getStep(op.getSequences()), 0);
    Expr continues = isSame & equal(getStep(op.getPositions()) >> 1, 0);
    end = select(continues, end, minimum(token, end));
  }
  return makeUniform(
      reduceLanes(end, kWarp, [](Expr a, Expr b) { return minimum(a, b); }));
}

Run AttentionProgram::locateRun(Expr firstToken, Expr endToken) {
  Run run{firstToken, endToken, loadIndex(op.getPositions(), firstToken),
          loadIndex(op.getPositions(), endToken - 1)};
  Expr begin = getFirstVisibleKey(op, run.firstPosition);
  Expr end = maximum(run.lastPosition + 1, begin);
  Expr first = begin / shape.keys, last = ceilDiv(end, shape.keys);
  Expr share = ceilDiv(last - first, splits);
  first = first + split * share;
  // Even without keys there is a block, all of it hidden.
  run.blocks = makeUniform(maximum(minimum(last - first, share), 1));
  Expr origin = first * shape.keys;
  run.range = {loadIndex(op.getSequences(), firstToken), maximum(begin, origin),
               minimum(end, origin + run.blocks * shape.keys), origin};
  return run;
}

/// Stages are numbered on from run to run.
void AttentionProgram::startRun(const Run &run, Expr firstStage) {
  SmallVector<KeyBlocks::Pages> pages;
  for (int64_t j = 0; j < shape.depth - 1; ++j)
    pages.push_back(blocks.findPages(run.range, p.index(j)));
  for (int64_t j = 0; j < shape.depth - 1; ++j)
    ring.fill(firstStage + j, firstStage + run.blocks + 1, [&] {
      blocks.copy(run.range, p.index(j), pages[j],
                  ring.getSlot(firstStage + j));
    });
}

void AttentionProgram::attend(FlashRows &rows, const Run &run,
                              Expr firstStage) {
  using State = FlashRows::State;
  int64_t columns = shape.size / shape.parts, threads = shape.warps * kWarp;
  // Two warpgroups take turns at the tensor cores, each doing its softmax while
  // the other multiplies.
  Expr warpgroup = lanes.warp / 4;

  auto step = [&](Expr j, State state, bool hasKeys) {
    Expr stage = firstStage + j, ahead = j + (shape.depth - 1);
    // A warpgroup's acquire has a fence, which would wait for these loads.
    Expr slot = shape.isAsync ? ring.acquire(stage) : Expr();
    KeyBlocks::Pages pages = blocks.findPages(run.range, ahead);
    auto refill = [&] {
      if (hasKeys)
        ring.fill(firstStage + ahead, firstStage + run.blocks + 1, [&] {
          blocks.copy(run.range, ahead, pages,
                      ring.getSlot(firstStage + ahead));
        });
    };
    if (!shape.isAsync) {
      slot = ring.acquire(stage);
      refill();
    }
    if (shape.isDecode && hasKeys)
      p.branch(ahead >= run.blocks, [&] { startNext(p, chip); });
    if (shape.isAsync)
      syncAt(1 + warpgroup, threads);

    Exprs dots;
    bool hasValues = !state.weights.empty();
    if (hasKeys) {
      cores.begin({});
      TensorCores::Right keys{blocks.getKeys(slot), /*isTransposed=*/true,
                              p.index(0), shape.keys};
      for (int64_t k = 0; k < shape.size; k += kFragment)
        cores.multiply(dots, ArrayRef(rows.queries).slice(k / 4, 4), keys, k);
      cores.commit();
    }
    if (hasValues) {
      cores.begin({});
      TensorCores::Right values{blocks.getValues(slot), /*isTransposed=*/true,
                                getPart() * columns, columns};
      for (int64_t k = 0; k < shape.keys; k += kFragment)
        cores.multiply(state.weighted, ArrayRef(state.weights).slice(k / 4, 4),
                       values, k);
      cores.commit();
    }
    if (shape.isAsync)
      arriveAt(2 - warpgroup, threads);

    Exprs corrections;
    if (hasKeys) {
      cores.wait(hasValues, dots);
      Expr firstKey = run.range.origin + j * shape.keys;
      Expr hidesLate = firstKey + (shape.keys - 1) > run.firstPosition;
      corrections = rows.weigh(
          state, dots, firstKey,
          hidesLate | (firstKey < getFirstVisibleKey(op, run.lastPosition)));
      cores.pin(dots);
    }
    // Its branches keep ptxas from waiting for the values before the softmax.
    if (shape.isAsync)
      refill();
    if (hasValues)
      cores.wait(0, state.weighted);
    ring.release(stage);

    if (hasKeys) {
      rows.update(state, corrections, dots);
      cores.pin(state.weights);
      cores.pin(state.weighted);
    }
    return state;
  };

  cores.pin(rows.queries);
  State state = step(p.index(0), rows.getInitialState(columns), true);
  state = state.withValues(p.loop(
      1, run.blocks, 1, state.flatten(), [&](Expr j, const Exprs &values) {
        return step(j, state.withValues(values), true).flatten();
      }));
  store(rows, run, step(run.blocks, state, false));
}

void AttentionProgram::store(const FlashRows &rows, const Run &run,
                             const FlashRows::State &state) {
  Expr firstElement = getPart() * (shape.size / shape.parts) + lanes.member * 2;
  for (auto [half, row] : llvm::enumerate(rows.rows)) {
    Expr sum = reduceLanes(state.sum[half], 4, std::plus<Expr>());
    auto storePairs = [&](Pointer to, function_ref<Expr(Expr)> finish) {
      for (size_t i = 2 * half; i < state.weighted.size(); i += 4)
        (to + firstElement + i / 4 * 8)
            .store(finish(gatherLanes(
                2, [&](int64_t odd) { return state.weighted[i + odd]; })));
    };
    auto storeResult = [&] {
      Expr factor = finishSoftmax(sum.like(1), sum);
      storePairs(p.getView(op).at({row.token, row.head}),
                 [&](Expr pair) { return pair * factor; });
    };
    auto storePart = [&] {
      Pointer to = parts->at({row.token, row.head, split});
      storePairs(to, [](Expr pair) { return pair; });
      p.branch(equal(firstElement, 0), [&] {
        (to + shape.size).store(state.max[half] * std::numbers::ln2);
        (to + shape.size + 1).store(sum);
      });
    };
    Expr isOwn = getRow(half) <= lastRow;
    isOwn = isOwn & (row.token >= run.firstToken);
    p.branch(isOwn & (row.token < run.endToken), [&] {
      if (parts)
        p.branch(splits > 1, storePart, storeResult);
      else
        storeResult();
    });
  }
}

void AttentionProgram::buildDecode() {
  bool startsEarly = host.isSettled(op.getPageTable()) &&
                     host.isSettled(op.getSequences()) &&
                     host.isSettled(op.getPositions());
  if (!startsEarly)
    waitForPrevious(p, chip);
  Expr token = firstRow / shape.group;
  Run run = locateRun(token, token + 1);
  auto own = locateRows();
  if (startsEarly && chip.hasDependentLaunch) {
    p.branch(run.blocks < shape.depth, [&] { startNext(p, chip); });
    p.loop(0, minimum(run.blocks + 1, shape.depth), 1,
           [&](Expr stage) { blocks.prefetch(run.range, stage); });
    waitForPrevious(p, chip);
  }
  startRun(run, p.index(0));
  FlashRows rows(p, op, lanes, own);
  attend(rows, run, p.index(0));
  alignVectors(p);
}

void AttentionProgram::buildPrefill() {
  // The first warpgroup has the first turn.
  if (shape.isAsync)
    p.branch(lanes.warp >= 4,
             [&] { arriveAt(p.index(1), shape.warps * kWarp); });
  p.repeatWhile(
      {firstRow / shape.group, p.index(0)},
      [&](const Exprs &at) { return at[0] <= lastRow / shape.group; },
      [&](const Exprs &at) -> Exprs {
        Run run = locateRun(at[0], findRunEnd(at[0]));
        startRun(run, at[1]);
        FlashRows rows(p, op, lanes, locateRows());
        attend(rows, run, at[1]);
        ring.restart();
        return {run.endToken, at[1] + run.blocks + 1};
      });
  alignVectors(p);
}

static void launch(Host host, AttentionOp op, const Shape &shape, Expr splits,
                   std::optional<View> parts) {
  Launch launch(host, shape.isDecode ? "attention_decode" : "attention_prefill",
                shape.warps * kWarp);
  launch.read(op.getCache(), Extent::Address);
  launch.read(op.getQuery(), Extent::Rows);
  launch.write(op, Extent::Rows);
  size_t buffer = parts ? launch.add(*parts, Extent::Rows, true) : 0;
  for (Value indices : {Value(op.getPageTable()), Value(op.getSequences()),
                        Value(op.getPositions())})
    launch.read(indices);
  launch.run(
      host.b.getView(op).sizes[0],
      [&](Expr tokens, Expr) {
        Expr tiles =
            shape.isDecode
                ? tokens * llvm::divideCeil(shape.group, shape.getRows())
                : ceilDiv(tokens * shape.group, shape.getRows());
        return tiles * op.getNumKVHeads() * splits;
      },
      [&](ProgramBuilder &p) {
        AttentionProgram program(p, host, op, shape, p.import(splits),
                                 parts ? std::optional(p.getBuffer(buffer))
                                       : std::nullopt);
        shape.isDecode ? program.buildDecode() : program.buildPrefill();
      });
}

LogicalResult llm::launchAttentionOnTensorCores(Host host, AttentionOp op) {
  KVCacheType cache = op.getCache().getType();
  int64_t size = cache.getHeadSize();
  if (!host.usesTensorCores(op) || op.getMask() ||
      !cache.getElementType().isF16() || cache.getPageSize() < 8 ||
      size % kFragment != 0 || (size > kMaxColumns && size != 2 * kMaxColumns))
    return failure();
  Chip chip(host);
  Shape decode(op, chip, /*isDecode=*/true), prefill(op, chip, false);
  if (decode.depth < 2 || prefill.depth < 2)
    return failure();

  // Positions are the device's to read, so the page table's size stands for
  // the numbers of sequences and keys.
  KernelBuilder &b = host.b;
  Expr tokens = b.getView(op).sizes[0];
  View table = b.getView(op.getPageTable());
  b.branch(
      tokens <= maximum(table.sizes[0] * 2, 16),
      [&] {
        Expr keys = table.sizes[1] * cache.getPageSize();
        if (std::optional<uint32_t> window = op.getWindow())
          keys = minimum(keys, *window);
        Expr spare =
            chip.multiprocessors / maximum(tokens * op.getNumKVHeads(), 1);
        Expr splits =
            select(keys > host.options.unsplitKeys,
                   clamp(ceilDiv(keys, decode.keys), 1, maximum(spare, 1)), 1);
        View parts = allocateParts(b, op, splits);
        launch(host, op, decode, splits, parts);
        b.branch(splits > 1, [&] { launchMerge(host, op, parts); });
      },
      [&] { launch(host, op, prefill, b.index(1), std::nullopt); });
  return success();
}
