// Runs a grid one block at a time, and a block one warp at a time, each until
// it has to wait. Of a warp's diverged paths the one furthest behind runs, so
// paths join again where they meet.

#include "PTX/Machine.h"

#include <algorithm>
#include <cstring>
#include <random>

using namespace fakecuda;

namespace {

/// A warp yields after this many jumps, since it may be polling memory.
constexpr unsigned jumpsPerTurn = 1 << 12;
/// A block that takes more rounds over its warps counts as endless.
constexpr unsigned maxRounds = 1 << 17;

/// Runs `lanes` from `pc` until they reach `end` or do not just go on.
Flow runPath(Warp &warp, unsigned pc, unsigned end, Mask lanes) {
  const Instruction *code = warp.block->kernel.code.data();
  Flow flow = Flow::Next;
  for (; pc != end && flow == Flow::Next; ++pc) {
    const Instruction &instruction = code[pc];
    warp.pc = pc;
    warp.active = lanes;
    if (instruction.guard) {
      Mask holds = warp.test(*instruction.guard);
      warp.active &= instruction.guardNegated ? ~holds : holds;
      if (!warp.active)
        continue;
    }
    warp.lane = std::countr_zero(warp.active);
    flow = instruction.run(warp);
  }
  warp.addPath(pc, flow == Flow::Next ? lanes : lanes & ~warp.active);
  if (flow == Flow::Wait)
    warp.addPath(warp.pc, warp.active, /*waiting=*/true);
  else if (flow == Flow::Exit)
    warp.live &= ~warp.active;
  return flow;
}

void runTurn(Warp &warp) {
  for (Path &path : warp.paths)
    path.waiting = false;
  for (unsigned jumps = 0; jumps < jumpsPerTurn;) {
    auto next = std::ranges::find(warp.paths, false, &Path::waiting);
    if (next == warp.paths.end())
      return;
    Path path = *next;
    next = warp.paths.erase(next);
    unsigned end = next == warp.paths.end() ? ~0u : next->pc;
    Flow flow = runPath(warp, path.pc, end, path.lanes);
    jumps += flow == Flow::Jump;
    if (flow != Flow::Wait || warp.pc != path.pc)
      warp.block->progressed = true;
  }
}

unsigned getCount(Extents extents) {
  return extents[0] * extents[1] * extents[2];
}

Extents getPosition(unsigned index, Extents extents) {
  return {index % extents[0], index / extents[0] % extents[1],
          index / extents[0] / extents[1]};
}

class Grid {
public:
  Grid(const Kernel &kernel, const Launch &launch, DeviceMemory &memory,
       uint32_t chain)
      : block{kernel, launch, memory, chain}, random(chain) {
    unsigned warps = (getCount(launch.block) + warpSize - 1) / warpSize;
    size_t constantRows = 2 * kernel.constants.size();
    size_t rowsPerWarp = constantRows + kernel.rows;
    rows.resize(std::max(rows.size(), warps * rowsPerWarp));
    local.resize(size_t(warps) * warpSize * kernel.localBytes);
    block.shared.resize(kernel.staticSharedBytes + launch.dynamicSharedBytes);
    block.sharedEpochs.resize(block.shared.size() / granule + 1);
    block.warps.resize(warps);
    for (unsigned index = 0; index < warps; ++index) {
      Warp &warp = block.warps[index];
      warp.block = &block;
      warp.index = index;
      warp.rows = &rows[index * rowsPerWarp + constantRows];
      warp.local = local.data() + size_t(index) * warpSize * kernel.localBytes;
      setConstants(warp);
      order.push_back(&warp);
    }
  }

  void run() {
    bool ordered = false;
    // Last first, which code that relies on the order least expects.
    for (blockIndex = getCount(block.launch.grid); blockIndex--;) {
      startBlock();
      runBlock();
      checkNothingInFlight();
      ordered |= block.ordered;
    }
    if (!ordered)
      failInBlock("no thread of a dependent launch ran griddepcontrol.wait");
  }

private:
  /// Where each group of `specialRegisters` starts.
  enum {
    ThreadRow = 0,
    BlockSizeRow = 3,
    BlockRow = 6,
    GridRow = 9,
    LaneRow = 12
  };

  void setConstants(Warp &warp) {
    Row *row = warp.rows;
    for (uint64_t constant : block.kernel.constants) {
      (--row)->fill(constant >> 32);
      (--row)->fill(constant);
    }
    for (unsigned axis = 0; axis < 3; ++axis) {
      warp.rows[BlockSizeRow + axis].fill(block.launch.block[axis]);
      warp.rows[GridRow + axis].fill(block.launch.grid[axis]);
    }
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      Extents thread =
          getPosition(warp.index * warpSize + lane, block.launch.block);
      for (unsigned axis = 0; axis < 3; ++axis)
        warp.rows[ThreadRow + axis][lane] = thread[axis];
      warp.rows[LaneRow][lane] = lane;
    }
  }

  void startBlock() {
    std::ranges::fill(block.shared, poisonByte);
    std::ranges::fill(local, poisonByte);
    ++block.proxyEpoch;
    block.namedBarriers = {};
    block.memoryBarriers.clear();
    block.ordered = !block.launch.dependent;
    Extents position = getPosition(blockIndex, block.launch.grid);
    for (Warp &warp : block.warps) {
      constexpr unsigned first = std::size(specialRegisters);
      std::memset(warp.rows + first, poisonByte,
                  (block.kernel.rows - first) * sizeof(Row));
      for (unsigned axis = 0; axis < 3; ++axis)
        warp.rows[BlockRow + axis].fill(position[axis]);
      unsigned threads = getCount(block.launch.block) - warp.index * warpSize;
      warp.live = threads < warpSize ? (1u << threads) - 1 : allLanes;
      warp.paths = {{0, warp.live, false}};
      warp.ordered = block.ordered;
      warp.failedWait.reset();
      warp.warpGroup = {};
      for (CopyQueue &queue : warp.copyQueues) {
        queue.copies.clear();
        queue.groupEnds.clear();
      }
    }
  }

  void runBlock() {
    for (unsigned round = 0; std::ranges::any_of(block.warps, &Warp::live);
         ++round) {
      if (round == maxRounds)
        failInBlock("it does not end:" + describePaths());
      block.progressed = false;
      // A missing barrier shows only in some orders.
      std::ranges::shuffle(order, random);
      for (Warp *warp : order)
        runWarp(*warp);
      if (!block.progressed)
        failInBlock("deadlock:" + describePaths());
    }
  }

  void runWarp(Warp &warp) try { runTurn(warp); } catch (const Error &error) {
    fail(error.result, "kernel %s, PTX line %u, block %u, thread %u: %s",
         block.kernel.name.c_str(), block.kernel.code[warp.pc].line, blockIndex,
         warp.index * warpSize + warp.lane, error.message.c_str());
  }

  /// The next block gets the shared memory and the registers.
  void checkNothingInFlight() {
    for (auto &[place, barrier] : block.memoryBarriers)
      if (!barrier.copies.empty())
        failInBlock("it ends with a bulk copy that no thread waited for");
    for (Warp &warp : block.warps)
      if (!warp.warpGroup.products.empty())
        failInBlock("it ends with a wgmma that was not waited for");
  }

  std::string describePaths() {
    std::string text;
    for (Warp &warp : block.warps)
      for (Path path : warp.paths)
        text += " thread " +
                std::to_string(warp.index * warpSize +
                               std::countr_zero(path.lanes)) +
                " is at PTX line " +
                std::to_string(block.kernel.code[path.pc].line) + ",";
    text.pop_back();
    return text;
  }

  [[noreturn]] void failInBlock(const std::string &message) {
    std::string where =
        blockIndex == ~0u ? "" : ", block " + std::to_string(blockIndex);
    fail(Result::LaunchFailed, "kernel %s%s: %s", block.kernel.name.c_str(),
         where.c_str(), message.c_str());
  }

  /// Kept between launches, since fresh pages cost more than small kernels.
  static inline std::vector<Row> &rows = *new std::vector<Row>;
  std::vector<uint8_t> local;
  Block block;
  unsigned blockIndex = 0;
  std::vector<Warp *> order;
  std::minstd_rand random;
};

} // namespace

void fakecuda::runKernel(const Kernel &kernel, const Launch &launch,
                         DeviceMemory &memory, uint32_t chain) {
  Grid(kernel, launch, memory, chain).run();
}
