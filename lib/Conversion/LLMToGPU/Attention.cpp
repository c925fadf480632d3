//===- Attention.cpp - Flash attention with split keys --------------------===//
//
// A workgroup takes some rows, each a head of a query, that share one KV head,
// and a share of the keys. For each block of keys, a thread scores one key for
// all rows, a team of threads updates each row's softmax, and a thread adds up
// one element of the values. It leaves a partial result, and a second program
// merges those of all shares and of all windows of the cache.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

/// Up to this many tokens, the keys are split to make enough workgroups.
static constexpr int64_t kMaxSplitTokens = 4;
static constexpr int64_t kMaxSplits = 16, kKeysPerSplit = 2 * kThreads;
static constexpr int64_t kMaxRows = 16;
/// The threads that share the softmax of a row.
static constexpr int64_t kTeam = kThreads / kMaxRows;

namespace {
class AttentionProgram {
public:
  AttentionProgram(ProgramBuilder &p, AttentionOp op, int64_t rows,
                   Expr splits);
  void build(const View &parts);

  static int64_t getSharedBytes(int64_t rows, int64_t size) {
    return 4 * (rows * (size + kThreads + 1) + 2 * kThreads);
  }

private:
  /// A thread's part of the running softmax: the maximum of its team's row, its
  /// share of that row's sum, and then its weighted sums.
  enum State : uint8_t { Max, Sum, Weighted };

  /// The last row repeats to fill the last tile.
  Expr getRow(Expr::Operand row) { return minimum(firstRow + row, lastRow); }
  Expr getToken(Expr::Operand row) { return getRow(row) / group; }
  Expr getHead(Expr::Operand row) { return head * group + getRow(row) % group; }
  Expr loadIndex(Value tensor, Expr::Operand row) {
    return p.getView(tensor).at(getToken(row)).load().toIndex();
  }
  Expr getTeamRow() { return thread / kTeam; }
  /// Calls `body` for each of the thread's weighted sums.
  void
  forWeighted(function_ref<void(size_t slot, Expr row, Expr element)> body);

  Exprs attendSequence(Expr leader, const Exprs &state);
  /// Rows of other sequences stand at -1, where they see nothing.
  Expr loadPosition(Expr row, Expr sequence);
  Expr isVisible(Expr row, Expr sequence, Expr key);
  void computeScores(Expr key, Expr sequence);
  void updateSoftmax(Exprs &state);
  void addValues(Expr block, Expr end, Exprs &state);

  ProgramBuilder &p;
  AttentionOp op;
  PageLayout layout;
  int64_t rows, group, size, across;
  Expr thread, splits, split, head, firstRow, lastRow;
  Pointer queries, scores, corrections, teamValues, pages;
};
} // namespace

AttentionProgram::AttentionProgram(ProgramBuilder &p, AttentionOp op,
                                   int64_t rows, Expr splits)
    : p(p), op(op), layout{op.getCache().getType()}, rows(rows),
      group(op.getType().getDimSize(1) / op.getNumKVHeads()),
      size(layout.type.getHeadSize()),
      across(std::min<int64_t>(llvm::PowerOf2Ceil(size), kThreads)),
      thread(p.getThread()), splits(splits),
      queries(p.allocateInGroup(p.getF32Type(), rows * size)),
      scores(p.allocateInGroup(p.getF32Type(), rows * kThreads)),
      corrections(p.allocateInGroup(p.getF32Type(), rows)),
      teamValues(p.allocateInGroup(p.getF32Type(), kThreads)),
      pages(p.allocateInGroup(p.getI32Type(), kThreads)) {
  Window tokens = p.getRows();
  Expr item = p.getGroup();
  split = item % splits;
  item = item / splits;
  head = item % op.getNumKVHeads();
  firstRow = tokens.first * group;
  firstRow = firstRow + item / op.getNumKVHeads() * rows;
  lastRow = (tokens.first + tokens.count) * group - 1;
}

void AttentionProgram::forWeighted(
    function_ref<void(size_t, Expr, Expr)> body) {
  size_t slot = Weighted;
  for (int64_t element = 0; element < size; element += across) {
    for (int64_t row = 0; row < rows; row += kThreads / across) {
      Expr ownRow = thread / across + row;
      body(slot++, ownRow, thread % across + element);
    }
  }
}

void AttentionProgram::build(const View &parts) {
  p.loop(thread, rows * size, kThreads, [&](Expr i) {
    Expr row = i / size;
    Expr value = p.getView(op.getQuery())
                     .at({getToken(row), getHead(row), i % size})
                     .load();
    (queries + i).store(value);
  });
  p.barrier();

  Exprs state{p.splat(kInitialMaxScore, kScalar), p.splat(0, kScalar)};
  forWeighted(
      [&](size_t, Expr, Expr) { state.push_back(p.splat(0, kScalar)); });
  state = p.loop(0, rows, 1, state, [&](Expr leader, const Exprs &state) {
    return attendSequence(leader, state);
  });

  Expr part = p.getTableWindowNumber() * splits + split;
  auto store = [&](Expr row, Expr condition, Expr element,
                   function_ref<Expr()> getValue) {
    Expr exists = minimum(lastRow - firstRow, rows - 1) >= row;
    p.branch(exists & condition, [&] {
      Expr value = getValue();
      parts.at({getToken(row), getHead(row), part, element}).store(value);
    });
  };
  forWeighted([&](size_t slot, Expr row, Expr element) {
    store(row, element < size, element, [&] { return state[slot]; });
  });
  (teamValues + thread).store(state[Sum]);
  p.barrier();
  Expr row = getTeamRow(), leads = equal(thread % kTeam, 0);
  store(row, leads, p.index(size), [&] { return state[Max]; });
  store(row, leads, p.index(size + 1), [&] {
    return p.loop(1, kTeam, 1, state[Sum], [&](Expr i, Exprs sum) -> Exprs {
      return {sum[0] + (teamValues + thread + i).load()};
    })[0];
  });
}

/// Attends the rows of the sequence of row `leader`, if that is their first.
Exprs AttentionProgram::attendSequence(Expr leader, const Exprs &state) {
  Expr sequence = loadIndex(op.getSequences(), leader);
  // The first row of the sequence, and the range of keys that its rows see.
  Exprs bounds{leader, p.index(INT32_MAX / 2), p.index(0)};
  bounds = p.loop(0, rows, 1, bounds, [&](Expr row, Exprs bounds) -> Exprs {
    Expr position = loadPosition(row, sequence), sees = position >= 0;
    Expr begin = minimum(getFirstVisibleKey(op, position), bounds[1]);
    return {select(sees, minimum(bounds[0], row), bounds[0]),
            select(sees, begin, bounds[1]), maximum(position + 1, bounds[2])};
  });
  Expr leads = loadPosition(leader, sequence) >= 0;
  Expr begin = bounds[1],
       end = select(leads & equal(bounds[0], leader), bounds[2], 0);

  Expr start = (begin / kThreads + split) * kThreads;
  return p.loop(start, end, splits * kThreads, state,
                [&](Expr block, Exprs state) {
                  computeScores(block + thread, sequence);
                  p.barrier();
                  updateSoftmax(state);
                  p.barrier();
                  addValues(block, end, state);
                  p.barrier();
                  return state;
                });
}

Expr AttentionProgram::loadPosition(Expr row, Expr sequence) {
  Expr isMember = equal(loadIndex(op.getSequences(), row), sequence);
  return select(isMember, loadIndex(op.getPositions(), row), -1);
}

Expr AttentionProgram::isVisible(Expr row, Expr sequence, Expr key) {
  Expr visible = isKeyVisible(op, loadPosition(row, sequence), key);
  if (!op.getMask())
    return visible;
  return visible & p.getView(op.getMask())
                       .at({getToken(row), select(visible, key, 0)})
                       .load();
}

/// Also records the key's page, or -1 if no row sees the key in this window of
/// the cache. Its entry in the page table and its slot may then hold anything.
void AttentionProgram::computeScores(Expr key, Expr sequence) {
  // A bit for each row that sees the key.
  Expr seeing =
      p.loop(0, rows, 1, p.index(0), [&](Expr row, Exprs bits) -> Exprs {
        Expr visible = isVisible(row, sequence, key);
        return {select(visible, bits[0] | (1 << row), bits[0])};
      })[0];
  Expr column = select(seeing > 0, layout.getColumn(key), 0);
  Expr page =
      p.getView(op.getPageTable()).at({sequence, column}).load().toIndex();
  seeing = select(p.getTable().contains(page), seeing, 0);
  Expr isSeen = seeing > 0;
  (pages + thread).store(select(isSeen, page, -1));

  Pointer keys = p.getView(op.getCache()).at({page, head, p.index(0)});
  Expr slot = layout.getSlot(key);
  auto addElement = [&](Expr i, Exprs dots) {
    return addOuterProduct(
        std::move(dots), (keys + layout.getKeyIndex(slot, i)).load().toF32(),
        [&](int64_t row) { return (queries + i + row * size).load(); });
  };
  Exprs dots = p.loop(0, select(isSeen, p.index(size), 0), 1,
                      Exprs(rows, p.splat(0, kScalar)), addElement);
  p.loop(0, rows, 1, [&](Expr row) {
    Expr visible = equal((seeing >> row) & 1, 1);
    Expr score =
        select(visible, computeScore(op, selectAmong(row, dots)), kHiddenScore);
    (scores + thread + row * kThreads).store(score);
  });
}

/// Turns the scores into weights.
void AttentionProgram::updateSoftmax(Exprs &state) {
  // A team without a row has no keys to go through.
  Expr hasRow = getTeamRow() < rows;
  Expr keys = select(hasRow, p.index(kThreads), 0), member = thread % kTeam;
  Pointer row = scores + getTeamRow() * kThreads;
  Expr own = p.loop(member, keys, kTeam, state[Max],
                    [&](Expr key, Exprs max) -> Exprs {
                      return {maximum((row + key).load(), max[0])};
                    })[0];
  (teamValues + thread).store(own);
  p.barrier();

  Pointer team = teamValues + (thread - member);
  Expr max = p.loop(0, kTeam, 1, own, [&](Expr i, Exprs max) -> Exprs {
    return {maximum((team + i).load(), max[0])};
  })[0];
  Expr correction = computeSoftmaxWeight(state[Max], max);
  state[Max] = max;
  state[Sum] = p.loop(member, keys, kTeam, state[Sum] * correction,
                      [&](Expr key, Exprs sum) -> Exprs {
                        Expr weight =
                            computeSoftmaxWeight((row + key).load(), max);
                        (row + key).store(weight);
                        return {sum[0] + weight};
                      })[0];
  p.branch(hasRow & equal(member, 0),
           [&] { (corrections + getTeamRow()).store(correction); });
}

void AttentionProgram::addValues(Expr block, Expr end, Exprs &state) {
  forWeighted([&](size_t slot, Expr row, Expr) {
    state[slot] = state[slot] * (corrections + minimum(row, rows - 1)).load();
  });
  Expr firstPage = p.getTable().first;
  state = p.loop(
      0, minimum(end - block, kThreads), 1, state, [&](Expr key, Exprs state) {
        Expr page = (pages + key).load().toIndex();
        Expr isSeen = page >= 0, inPage = layout.getSlot(block + key);
        Pointer values = p.getView(op.getCache())
                             .at({maximum(page, firstPage), head, p.index(1)});
        forWeighted([&](size_t slot, Expr row, Expr element) {
          Expr index = layout.getValueIndex(inPage, minimum(element, size - 1));
          Expr value = select(isSeen, (values + index).load().toF32(), 0);
          Expr weight =
              (scores + key + minimum(row, rows - 1) * kThreads).load();
          state[slot] = multiplyAdd(weight, value, state[slot]);
        });
        return state;
      });
}

View llm::allocateParts(KernelBuilder &b, AttentionOp op, Expr count) {
  View result = b.getView(op);
  return allocateTemporary(
      b, b.getF32Type(),
      {result.sizes[0], result.sizes[1], count, result.sizes[2] + 2});
}

void llm::launchMerge(Host host, AttentionOp op, const View &partsView) {
  // The loads of a batch of parts are under way together.
  int64_t batch = host.gpu.getApi() == "cuda" ? kMaxSplits : 1;
  int64_t size = op.getType().getDimSize(2);
  Launch launch(host, "attention_merge");
  size_t buffer = launch.add(partsView, Extent::Rows, false);
  launch.write(op, Extent::Rows);
  launch.runThreads(
      partsView.sizes[0], op.getType().getDimSize(1) * size,
      [&](ProgramBuilder &p, Expr token, Expr item) {
        Expr head = item / size, element = item % size,
             count = p.import(partsView.sizes[2]);
        auto addBatch = [&](Expr first, const Exprs &state) -> Exprs {
          auto load = [&](int64_t part, Expr::Operand i) {
            Expr existing = minimum(first + part, count - 1);
            return p.getBuffer(buffer)
                .at({token, head, existing, p.index(i)})
                .load();
          };
          Exprs maxima;
          Expr max = state[0];
          for (int64_t i = 0; i < batch; ++i) {
            Expr own = load(i, size);
            maxima.push_back(select(first + i < count, own, kHiddenScore));
            max = maximum(own, max);
          }
          Expr correction = computeSoftmaxWeight(state[0], max);
          Expr weighted = state[1] * correction, sum = state[2] * correction;
          for (int64_t i = 0; i < batch; ++i) {
            Expr weight = computeSoftmaxWeight(maxima[i], max);
            weighted = multiplyAdd(weight, load(i, element), weighted);
            sum = multiplyAdd(weight, load(i, size + 1), sum);
          }
          return {max, weighted, sum};
        };
        Expr zero = p.splat(0, kScalar);
        Exprs state =
            p.loop(0, count, batch, {zero.like(kInitialMaxScore), zero, zero},
                   addBatch);
        Expr value = finishSoftmax(state[1], state[2]);
        p.getView(op).at({token, head, element}).store(value);
      });
}

static void launchParts(Host host, AttentionOp op, int64_t rows, Expr splits,
                        const View &partsView) {
  Launch launch(host, "attention");
  launch.read(op.getCache(), Extent::Table);
  launch.read(op.getQuery(), Extent::Rows);
  size_t parts = launch.add(partsView, Extent::Rows, true);
  if (op.getMask())
    launch.read(op.getMask(), Extent::Rows);
  for (Value indices : {Value(op.getPageTable()), Value(op.getSequences()),
                        Value(op.getPositions())})
    launch.read(indices);

  int64_t kvHeads = op.getNumKVHeads(),
          group = op.getType().getDimSize(1) / kvHeads;
  launch.run(
      host.b.getView(op).sizes[0],
      [&](Expr tokens, Expr) {
        return ceilDiv(tokens * group, rows) * kvHeads * splits;
      },
      [&](ProgramBuilder &p) {
        AttentionProgram(p, op, rows, p.import(splits))
            .build(p.getBuffer(parts));
      });
}

void llm::launchAttention(Host host, AttentionOp op) {
  if (succeeded(launchAttentionOnTensorCores(host, op)))
    return;
  KernelBuilder &b = host.b;
  int64_t heads = op.getType().getDimSize(1), size = op.getType().getDimSize(2);
  int64_t rows = kMaxRows;
  while (rows > 1 && AttentionProgram::getSharedBytes(rows, size) >
                         host.gpu.getMaxSharedBytes())
    rows /= 2;

  // Positions are the device's to read, so the page table's width stands for
  // the number of keys.
  Expr tokens = b.getView(op).sizes[0];
  Expr isSplit = tokens <= kMaxSplitTokens;
  Expr keys = b.getView(op.getPageTable()).sizes[1] *
              op.getCache().getType().getPageSize();
  Expr splits = select(isSplit, clamp(keys / kKeysPerSplit, 1, kMaxSplits), 1);

  // The cache is the first buffer of a launch, so it has a binding of its own.
  Launch probe(host, "");
  probe.read(op.getCache(), Extent::Table);
  View parts = allocateParts(b, op, probe.countTableWindows() * splits);
  b.branch(
      isSplit,
      [&] {
        launchParts(host, op, std::min(rows, heads / op.getNumKVHeads()),
                    splits, parts);
      },
      [&] { launchParts(host, op, rows, b.index(1), parts); });
  launchMerge(host, op, parts);
}
