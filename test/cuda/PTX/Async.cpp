// Asynchronous copies and mbarriers. A copy is as late as it may be: it poisons
// its destination at once, and lands only when a thread waits for it.

#include "PTX/Decoder.h"

#include <cstring>

using namespace fakecuda;

namespace {

void issue(const Copy &copy) { std::memset(copy.to, poisonByte, copy.bytes); }

void land(const Copy &copy) {
  std::memset(copy.to, 0, copy.bytes);
  if (copy.sourceBytes)
    std::memcpy(copy.to, copy.from, copy.sourceBytes);
}

//===----------------------------------------------------------------------===//
// cp.async
//===----------------------------------------------------------------------===//

Operation decodeCopy(Decoder &d) {
  bool bypassesL1 = d.take("cg");
  if (!bypassesL1)
    d.expect({"ca"});
  d.expect({"global"});
  unsigned operands = d.getOperandCount() - d.takeCacheHints();
  unsigned bytes = d.getLiteral(2);
  if (d.takeSpace() != Space::Shared ||
      (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8))))
    d.failUnknown();
  Address to = d.getAddress(0), from = d.getAddress(1);
  Register size = d.getRegister(operands > 3 ? 3 : 2);
  bool ignores = operands > 3 && d.isPredicate(3);
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      uint32_t read = warp.get(size);
      if (ignores)
        read = read & 1 ? 0 : bytes;
      if (read > bytes)
        fail(Result::LaunchFailed, "it reads %u bytes to copy %u", read, bytes);
      Copy copy{
          warp.locate(Space::Shared, warp.get(to), bytes, bytes, Access::Write),
          read ? warp.locate(Space::Global, warp.get(from), read, bytes,
                             Access::Read)
               : nullptr,
          bytes, read};
      issue(copy);
      warp.copyQueues[warp.lane].copies.push_back(copy);
    });
  };
}

Flow commitCopies(Warp &warp) {
  return warp.forEachLane([&] {
    CopyQueue &queue = warp.copyQueues[warp.lane];
    queue.groupEnds.push_back(queue.getIssued());
  });
}

/// Lands what is left of the first `end` copies that a thread has issued.
void landUpTo(Block &block, CopyQueue &queue, unsigned end) {
  auto copy = queue.copies.begin();
  for (; queue.landed < end; ++queue.landed, ++copy) {
    land(*copy);
    block.getEpoch(copy->to) = block.proxyEpoch;
  }
  queue.copies.erase(queue.copies.begin(), copy);
}

/// Lands all groups but the `pending` latest.
Flow waitForCopies(Warp &warp, unsigned pending) {
  return warp.forEachLane([&] {
    CopyQueue &queue = warp.copyQueues[warp.lane];
    std::vector<unsigned> &ends = queue.groupEnds;
    if (ends.size() <= pending)
      return;
    landUpTo(*warp.block, queue, ends[ends.size() - pending - 1]);
    ends.erase(ends.begin(), ends.end() - pending);
  });
}

//===----------------------------------------------------------------------===//
// mbarrier
//===----------------------------------------------------------------------===//

/// The most arrivals, and the most bytes, that a phase can expect.
constexpr int maxCount = (1 << 20) - 1;

struct BarrierOperand {
  Space space;
  Address address;

  const uint8_t *locate(Warp &warp) const {
    return warp.locate(space, warp.get(address), 8, 8, Access::Read);
  }

  MemoryBarrier &find(Warp &warp) const {
    auto found = warp.block->memoryBarriers.find(locate(warp));
    if (found == warp.block->memoryBarriers.end())
      fail(Result::LaunchFailed, "the mbarrier is not initialized");
    return found->second;
  }
};

void update(MemoryBarrier &barrier, uint32_t arrivals, int64_t bytes) {
  if (arrivals > uint32_t(barrier.pending))
    fail(Result::LaunchFailed, "more arrivals than the mbarrier expects");
  barrier.pending -= arrivals;
  barrier.bytes += bytes;
  if (std::abs(barrier.bytes) > maxCount)
    fail(Result::LaunchFailed, "too many bytes for an mbarrier");
  if (!barrier.pending && !barrier.bytes) {
    barrier.pending = barrier.expected;
    ++barrier.phase;
  }
}

Operation decodeInit(Decoder &d, Space space) {
  BarrierOperand operand{space, d.getAddress(0)};
  return [operand, count = d.getRegister(1)](Warp &warp) {
    return warp.forEachLane([&] {
      int expected = warp.get(count);
      if (expected < 1 || expected > maxCount)
        fail(Result::LaunchFailed, "an mbarrier cannot count %d", expected);
      warp.block->memoryBarriers.insert_or_assign(
          operand.locate(warp), MemoryBarrier{expected, expected});
    });
  };
}

Operation decodeArrive(Decoder &d, Space space) {
  bool expects = d.take("expect_tx"), hasNumber = d.getOperandCount() > 2;
  if (hasNumber)
    d.require(90, 78);
  Register state = d.getRegister(0);
  BarrierOperand operand{space, d.getAddress(1)};
  Register count = hasNumber && !expects ? d.getRegister(2) : d.getConstant(1);
  Register bytes = expects ? d.getRegister(2) : d.getConstant(0);
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      MemoryBarrier &barrier = operand.find(warp);
      uint64_t phase = barrier.phase;
      update(barrier, warp.get(count), uint32_t(warp.get(bytes)));
      warp.set(state, phase);
    });
  };
}

Operation decodeLateArrive(Decoder &d) {
  d.expect({"arrive", "b64"});
  bool increments = !d.take("noinc");
  BarrierOperand operand{d.takeSpace(), d.getAddress(0)};
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      MemoryBarrier &barrier = operand.find(warp);
      CopyQueue &queue = warp.copyQueues[warp.lane];
      barrier.pending += increments;
      barrier.lateArrivals.emplace_back(&queue, queue.getIssued());
    });
  };
}

/// If only copies hold up the phase, lands no more of them than end it.
void landForPhase(Block &block, MemoryBarrier &barrier) {
  if (size_t(barrier.pending) > barrier.lateArrivals.size())
    return;
  uint64_t phase = barrier.phase;
  while (barrier.phase == phase && barrier.pending) {
    auto [queue, end] = barrier.lateArrivals.front();
    barrier.lateArrivals.pop_front();
    landUpTo(block, *queue, end);
    update(barrier, 1, 0);
  }
  while (barrier.phase == phase && !barrier.copies.empty()) {
    Copy copy = barrier.copies.front();
    barrier.copies.pop_front();
    land(copy);
    update(barrier, 0, -int64_t(copy.bytes));
  }
}

/// A wait that cannot succeed yet gives false once, as it may on a GPU. Tried
/// again, it blocks.
Operation decodeWait(Decoder &d, Space space) {
  bool byParity = d.take("parity");
  Register result = d.getRegister(0), state = d.getRegister(2);
  BarrierOperand operand{space, d.getAddress(1)};
  return [=](Warp &warp) {
    Row done = {};
    bool all = true;
    warp.forEachLane([&] {
      MemoryBarrier &barrier = operand.find(warp);
      uint32_t phase = warp.get(state);
      if (byParity && phase > 1)
        fail(Result::LaunchFailed, "%u is no parity", phase);
      auto isOver = [&] { return (barrier.phase ^ phase) & 1; };
      if (warp.failedWait == warp.pc && !isOver())
        landForPhase(*warp.block, barrier);
      all &= done[warp.lane] = isOver();
    });
    if (!all && warp.failedWait == warp.pc && done == Row{})
      return Flow::Wait;
    warp.failedWait = all ? std::nullopt : std::optional(warp.pc);
    warp.ordered |= all && warp.block->ordered;
    warp.write(result.row, done);
    return Flow::Next;
  };
}

Operation decodeBarrier(Decoder &d) {
  d.require(80, 70);
  d.expect({"b64"});
  d.takeOrdering();
  Space space = d.takeSpace();
  if (d.take("init"))
    return decodeInit(d, space);
  if (d.take("arrive"))
    return decodeArrive(d, space);
  if (d.take("test_wait"))
    return decodeWait(d, space);
  if (d.take("inval"))
    return [operand = BarrierOperand{space, d.getAddress(0)}](Warp &warp) {
      return warp.forEachLane(
          [&] { warp.block->memoryBarriers.erase(operand.locate(warp)); });
    };
  d.require(90, 78);
  if (d.take("try_wait"))
    return decodeWait(d, space);
  d.expect({"expect_tx"});
  BarrierOperand operand{space, d.getAddress(0)};
  return [operand, bytes = d.getRegister(1)](Warp &warp) {
    return warp.forEachLane(
        [&] { update(operand.find(warp), 0, uint32_t(warp.get(bytes))); });
  };
}

//===----------------------------------------------------------------------===//
// cp.async.bulk
//===----------------------------------------------------------------------===//

uint32_t getBulkSize(Warp &warp, Register size) {
  uint32_t bytes = warp.get(size);
  if (bytes % 16)
    fail(Result::LaunchFailed, "the size %u is no multiple of 16", bytes);
  return bytes;
}

Operation decodeBulk(Decoder &d) {
  d.require(90, 80);
  d.expect({"global"});
  d.takeCacheHints();
  if (d.take("prefetch")) {
    d.expect({"L2"});
    return [from = d.getAddress(0), size = d.getRegister(1)](Warp &warp) {
      return warp.forEachLane([&] {
        uint64_t address = warp.get(from);
        if (address % 16)
          failMisaligned(address, 16);
        if (uint32_t bytes = getBulkSize(warp, size))
          warp.block->memory.find(address, bytes, /*padded=*/true);
      });
    };
  }
  d.expect({"mbarrier::complete_tx::bytes"});
  if (d.take("shared::cta"))
    d.require(90, 86);
  else
    d.expect({"shared::cluster"});
  Address to = d.getAddress(0), from = d.getAddress(1);
  Register size = d.getRegister(2);
  BarrierOperand operand{Space::Shared, d.getAddress(3)};
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      uint32_t bytes = getBulkSize(warp, size);
      if (!bytes)
        return;
      // Not an ordinary write, which would need a proxy fence.
      Copy copy{
          warp.locate(Space::Shared, warp.get(to), bytes, 16, Access::Read),
          warp.locate(Space::Global, warp.get(from), bytes, 16, Access::Read),
          bytes, bytes};
      issue(copy);
      operand.find(warp).copies.push_back(copy);
    });
  };
}

} // namespace

Operation fakecuda::decodeAsync(Decoder &d) {
  if (d.name == "mbarrier")
    return decodeBarrier(d);
  if (d.name != "cp")
    return {};
  d.expect({"async"});
  d.require(80, 70);
  if (d.take("bulk"))
    return decodeBulk(d);
  if (d.take("mbarrier"))
    return decodeLateArrive(d);
  if (d.take("commit_group"))
    return commitCopies;
  if (d.take("wait_group"))
    return [pending = d.getLiteral(0)](Warp &warp) {
      return waitForCopies(warp, pending);
    };
  if (d.take("wait_all"))
    return [](Warp &warp) {
      commitCopies(warp);
      return waitForCopies(warp, 0);
    };
  return decodeCopy(d);
}
