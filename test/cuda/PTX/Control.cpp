// Branches, barriers and fences.

#include "PTX/Decoder.h"

using namespace fakecuda;

namespace {

void releaseIfFull(const Block &block, NamedBarrier &barrier) {
  unsigned expected = barrier.expected;
  if (!expected)
    for (const Warp &warp : block.warps)
      expected += warp.live ? warpSize : 0;
  if (barrier.arrived >= expected)
    barrier = {0, barrier.generation + 1};
}

void arrive(Block &block, NamedBarrier &barrier, unsigned threads) {
  if (threads % warpSize)
    fail(Result::LaunchFailed, "a barrier cannot count %u threads", threads);
  if (barrier.arrived && barrier.expected != threads)
    fail(Result::LaunchFailed, "the warps at a barrier differ in its count");
  barrier.expected = threads;
  barrier.arrived += warpSize;
  block.progressed = true;
  releaseIfFull(block, barrier);
}

Operation decodeBarrier(Decoder &d) {
  if (d.take("warp")) {
    d.expect({"sync"});
    return [members = d.getRegister(0)](Warp &warp) {
      return warp.hasGathered(warp.get(members)) ? Flow::Next : Flow::Wait;
    };
  }
  d.take("cta");
  d.take("aligned");
  bool waits = !d.take("arrive");
  if (waits)
    d.expect({"sync"});
  Register id = d.getRegister(0);
  Register count =
      waits && d.getOperandCount() == 1 ? d.getConstant(0) : d.getRegister(1);
  return [=](Warp &warp) {
    if (!warp.hasGathered())
      return Flow::Wait;
    Block &block = *warp.block;
    uint32_t index = warp.getUniform(id);
    if (index >= block.namedBarriers.size())
      fail(Result::LaunchFailed, "there is no barrier %u", index);
    NamedBarrier &barrier = block.namedBarriers[index];
    if (!warp.barrierGeneration) {
      if (waits)
        warp.barrierGeneration = barrier.generation;
      arrive(block, barrier, warp.getUniform(count));
      // The last to arrive waits too, or it would always be the first to go on.
      return waits ? Flow::Wait : Flow::Next;
    }
    // The warps that it waits for may have exited.
    if (barrier.generation == *warp.barrierGeneration)
      releaseIfFull(block, barrier);
    if (barrier.generation == *warp.barrierGeneration)
      return Flow::Wait;
    warp.barrierGeneration.reset();
    warp.ordered |= block.ordered;
    block.progressed = true;
    return Flow::Next;
  };
}

Operation decodeIndexedBranch(Decoder &d) {
  d.expect({"idx"});
  d.take("uni");
  return [index = d.getRegister(0), targets = d.getTargets(1)](Warp &warp) {
    warp.forEachLane([&] {
      if (warp[index][warp.lane] >= targets.size())
        fail(Result::LaunchFailed, "the index is beyond the branch's targets");
      warp.addPath(targets[warp[index][warp.lane]], 1u << warp.lane);
    });
    return Flow::Jump;
  };
}

Operation decodeFence(Decoder &d) {
  if (d.take("proxy")) {
    d.expect({"async"});
    d.require(90, 80);
    if (d.takeSpace() == Space::Global)
      return doNothing;
    return [](Warp &warp) {
      ++warp.block->proxyEpoch;
      return Flow::Next;
    };
  }
  if (d.take("mbarrier_init"))
    d.require(90, 80);
  d.takeAny({"sc", "gl"});
  d.takeOrdering();
  return doNothing;
}

Operation decodeGridDependency(Decoder &d) {
  d.require(90, 78);
  if (d.take("launch_dependents"))
    return doNothing;
  d.expect({"wait"});
  return [](Warp &warp) {
    warp.ordered = warp.block->ordered = true;
    return Flow::Next;
  };
}

} // namespace

Operation fakecuda::decodeControl(Decoder &d) {
  if (d.name == "bra") {
    d.take("uni");
    return [target = d.getLabel(0)](Warp &warp) {
      warp.addPath(target, warp.active);
      return Flow::Jump;
    };
  }
  if (d.name == "brx")
    return decodeIndexedBranch(d);
  if (d.name == "ret" || d.name == "exit")
    return [](Warp &) { return Flow::Exit; };
  if (d.name == "trap")
    return [](Warp &) -> Flow { fail(Result::LaunchFailed, "trap"); };
  if (d.name == "bar" || d.name == "barrier")
    return decodeBarrier(d);
  if (d.name == "fence" || d.name == "membar")
    return decodeFence(d);
  if (d.name == "griddepcontrol")
    return decodeGridDependency(d);
  if (d.name == "nanosleep" && d.take("u32"))
    return doNothing;
  if (d.name == "setmaxnreg") {
    d.requireSM90a();
    d.takeAny({"inc", "dec"});
    d.expect({"sync", "aligned", "u32"});
    return doNothing;
  }
  return {};
}
