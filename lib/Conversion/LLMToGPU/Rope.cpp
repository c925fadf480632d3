//===- Rope.cpp - Ropes, and keys and values in a cache -------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

/// Gives the place of an element of a head.
using Locator = function_ref<Pointer(Expr element)>;

/// A rope has an item for each pair, and for each element that is in none.
static int64_t countItemsPerHead(RopeOp op) {
  return op.getType().getDimSize(2) - std::ssize(op.getPairFrequencies());
}

static void rotate(ProgramBuilder &p, RopeOp op, Expr row, Expr head, Expr pair,
                   Locator locate) {
  SmallVector<float> frequencies = op.getPairFrequencies();
  int64_t pairs = std::ssize(frequencies);
  Pointer from = p.getView(op.getInput()).at({row, head});
  auto store = [&](Expr element, Expr value) {
    locate(element).store(value.to(op.getType().getElementType()));
  };
  auto rotatePair = [&] {
    Expr frequency =
        selectAmong(pair, llvm::map_to_vector(frequencies, [&](float value) {
                      return p.splat(value, kScalar);
                    }));
    Expr first = op.getInterleaved() ? pair * 2 : pair;
    Expr second = first + (op.getInterleaved() ? 1 : pairs);
    Expr low = (from + first).load().toF32();
    Expr high = (from + second).load().toF32();
    Rotation rotation(p.getView(op.getPositions()).at(row).load(), frequency);
    auto [x, y] = rotation.apply(low, high);
    store(first, x);
    store(second, y);
  };
  p.branch(pair < pairs, rotatePair, [&] {
    Expr element = pair + pairs;
    store(element, (from + element).load());
  });
}

template <typename OpTy>
static void addCache(Launch &launch, OpTy op, Value cache, bool writes) {
  launch.add(cache, Extent::Table, writes);
  for (Value indices : {Value(op.getPageTable()), Value(op.getSequences()),
                        Value(op.getPositions())})
    launch.read(indices);
}

/// Runs `body` with the places of a head's key and value, if they are in this
/// window of the cache.
template <typename OpTy>
static void visitCache(ProgramBuilder &p, OpTy op, Value cache, Expr row,
                       Expr head, function_ref<void(Locator, Locator)> body) {
  PageLayout layout{op.getCache().getType()};
  Expr sequence = p.getView(op.getSequences()).at(row).load().toIndex();
  Expr position = p.getView(op.getPositions()).at(row).load().toIndex();
  Expr page = p.getView(op.getPageTable())
                  .at({sequence, layout.getColumn(position)})
                  .load()
                  .toIndex();
  p.branch(p.getTable().contains(page), [&] {
    Expr slot = layout.getSlot(position);
    Pointer keys = p.getView(cache).at({page, head, p.index(0)});
    Pointer values = p.getView(cache).at({page, head, p.index(1)});
    body([&](Expr i) { return keys + layout.getKeyIndex(slot, i); },
         [&](Expr i) { return values + layout.getValueIndex(slot, i); });
  });
}

void llm::launchRead(Host host, KVReadOp op) {
  KVCacheType type = op.getCache().getType();
  Launch launch(host, "kv_read");
  addCache(launch, op, op.getCache(), /*writes=*/false);
  launch.write(op.getKey(), Extent::Rows);
  launch.write(op.getValue(), Extent::Rows);
  launch.runThreads(
      host.b.getView(op.getKey()).sizes[0],
      type.getNumHeads() * type.getHeadSize(),
      [&](ProgramBuilder &p, Expr row, Expr item) {
        Exprs at{row, item / type.getHeadSize(), item % type.getHeadSize()};
        visitCache(p, op, op.getCache(), row, at[1],
                   [&](Locator key, Locator value) {
                     p.getView(op.getKey()).at(at).store(key(at[2]).load());
                     p.getView(op.getValue()).at(at).store(value(at[2]).load());
                   });
      });
}

namespace {
/// A part of a program, with `perHead` threads for each head of a token.
struct Job {
  int64_t heads, perHead;
  std::function<void(ProgramBuilder &, Expr row, Expr head, Expr item)> emit;
};
} // namespace

static Job addRope(Launch &launch, RopeOp op) {
  launch.write(op, Extent::Rows);
  return {op.getType().getDimSize(1), countItemsPerHead(op),
          [op](ProgramBuilder &p, Expr row, Expr head, Expr item) mutable {
            rotate(p, op, row, head, item, [&](Expr element) {
              return p.getView(op).at({row, head, element});
            });
          }};
}

/// Stores the key or the value. If `rope` is set, it is yet to give the key.
static Job addStore(Launch &launch, KVAppendOp op, bool isKey, RopeOp rope) {
  KVCacheType type = op.getCache().getType();
  Value source = isKey ? op.getKey() : op.getValue();
  if (!rope)
    launch.read(source, Extent::Rows);
  return {type.getNumHeads(),
          rope ? countItemsPerHead(rope) : type.getHeadSize(),
          [=](ProgramBuilder &p, Expr row, Expr head, Expr item) mutable {
            Expr plain;
            if (!rope)
              plain = p.getView(source).at({row, head, item}).load();
            visitCache(p, op, op, row, head, [&](Locator key, Locator value) {
              if (rope)
                rotate(p, rope, row, head, item, key);
              else
                (isKey ? key : value)(item).store(plain);
            });
          }};
}

void llm::launchRopes(Host host, ArrayRef<RopeOp> ropes, KVAppendOp append,
                      Expr rows) {
  Launch launch(host, append ? "kv_append" : "rope");
  if (append)
    addCache(launch, append, append, /*writes=*/true);
  SmallVector<Job, 3> jobs;
  RopeOp keyRope;
  for (RopeOp rope : ropes) {
    launch.read(rope.getInput(), Extent::Rows);
    launch.read(rope.getPositions());
    if (host.b.isBound(rope))
      jobs.push_back(addRope(launch, rope));
    if (append && append.getKey() == rope.getResult())
      keyRope = rope;
  }
  if (append) {
    jobs.push_back(addStore(launch, append, /*isKey=*/true, keyRope));
    jobs.push_back(addStore(launch, append, /*isKey=*/false, nullptr));
  }

  auto countItems = [](const Job &job) { return job.heads * job.perHead; };
  launch.runThreads(rows, llvm::sum_of(llvm::map_range(jobs, countItems)),
                    [&](ProgramBuilder &p, Expr row, Expr item) {
                      for (const Job &job : jobs) {
                        Expr isPast = item >= 0;
                        p.branch(isPast & (item < countItems(job)), [&] {
                          Expr head = item / job.perHead;
                          job.emit(p, row, head, item % job.perHead);
                        });
                        item = item - countItems(job);
                      }
                    });
}
