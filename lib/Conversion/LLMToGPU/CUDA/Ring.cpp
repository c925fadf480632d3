//===- Ring.cpp - Stages that load while others are used ------------------===//

#include "Ring.h"

#include "TensorCores.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

static constexpr int64_t kBarrierBytes = 8;

static int64_t alignSlot(int64_t bytes) {
  return static_cast<int64_t>(llvm::alignTo(bytes, SharedTile::kAlignment));
}

int64_t Ring::getBytes(int64_t depth, int64_t slotBytes) {
  return depth * (alignSlot(slotBytes) + 2 * kBarrierBytes);
}

Ring::Ring(ProgramBuilder &p, const Lanes &lanes, Kind kind, int64_t warps,
           int64_t depth, int64_t bytes)
    : p(p), lanes(lanes), kind(kind), depth(depth), slotBytes(alignSlot(bytes)),
      slots(allocateBytes(p, getBytes(depth, bytes))),
      barriers(slots + depth * slotBytes) {
  if (kind == Lockstep)
    return;
  p.branch(lanes.thread < depth, [&] {
    getFull(lanes.thread).initialize(kind == Bulk ? warps : warps * kWarp);
    getEmpty(lanes.thread).initialize(warps);
    fenceAsyncProxy(p);
  });
  p.barrier();
}

Expr Ring::getSlot(Expr stage) const {
  return slots + stage % depth * slotBytes;
}

MemoryBarrier Ring::getFull(Expr stage) const {
  return {barriers + stage % depth * (2 * kBarrierBytes)};
}

MemoryBarrier Ring::getEmpty(Expr stage) const {
  return {getFull(stage).address + kBarrierBytes};
}

void Ring::fill(Expr stage, Expr end, function_ref<void()> copy) {
  p.branch(stage < end, [&] {
    // A new barrier counts as having ended the phase before its first.
    if (kind != Lockstep)
      getEmpty(stage).wait((stage / depth + 1) % 2);
    copy();
    if (kind == Chunked)
      getFull(stage).arriveAfterCopies();
  });
  if (kind == Lockstep)
    commitCopies(p);
}

void Ring::fill(Expr stage, Expr end, ArrayRef<Run> runs) {
  fill(stage, end, [&] {
    if (kind != Bulk) {
      for (const Run &run : runs)
        copyChunks(p, lanes, run);
      return;
    }
    p.branch(elect(p), [&] {
      MemoryBarrier full = getFull(stage);
      full.expect(llvm::sum_of(
          llvm::map_range(runs, [](const Run &run) { return run.bytes; })));
      for (const Run &run : runs)
        full.copy(run.to, run.from, run.bytes);
    });
  });
}

Expr Ring::acquire(Expr stage) {
  if (kind == Lockstep) {
    waitForCopies(p, depth - 2);
    p.barrier();
  } else {
    getFull(stage).wait(stage / depth % 2);
    if (kind == Chunked)
      fenceAsyncProxy(p);
  }
  return getSlot(stage);
}

void Ring::release(Expr stage) {
  if (kind == Lockstep)
    return;
  syncWarp(p);
  p.branch(equal(lanes.lane, 0), [&] { getEmpty(stage).arrive(); });
}

void Ring::restart() {
  if (kind == Lockstep)
    p.barrier();
}

void cuda::copyChunks(ProgramBuilder &p, const Lanes &lanes,
                      const Ring::Run &run) {
  Expr own = lanes.lane * kChunk;
  Expr to = run.to + own, from = advance(run.from, own);
  for (int64_t first = 0; first < run.bytes; first += kWarp * kChunk) {
    auto copy = [&] {
      Expr exists = run.existing ? own + first < run.existing : Expr();
      copyAsync(to + first, from + first, exists);
    };
    if (run.bytes - first >= kWarp * kChunk)
      copy();
    else
      p.branch(own < run.bytes - first, copy);
  }
}
