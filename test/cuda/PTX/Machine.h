// The state of a running block and of its warps.

#ifndef LLM_TEST_CUDA_PTX_MACHINE_H
#define LLM_TEST_CUDA_PTX_MACHINE_H

#include "PTX/Kernel.h"

#include <bit>
#include <deque>
#include <map>

namespace fakecuda {

constexpr unsigned warpSize = 32;

/// A bit for each thread of a warp.
using Mask = uint32_t;
constexpr Mask allLanes = ~0u;

/// 32 bits of a register, for each thread of a warp. A narrower value leaves
/// the upper bits unspecified, and a predicate is bit 0.
struct alignas(64) Row : std::array<uint32_t, warpSize> {};

/// Where shared and local memory are among the generic addresses.
constexpr uint64_t sharedWindow = uint64_t(1) << 32;
constexpr uint64_t localWindow = uint64_t(2) << 32;

enum class Access : uint8_t { Read, Write };

/// An operand in brackets.
struct Address {
  Register base;
  int64_t offset;
};

/// An asynchronous copy to shared memory, which has not landed.
struct Copy {
  uint8_t *to;
  const uint8_t *from;
  /// What `bytes` has beyond `sourceBytes` is filled with zeros.
  unsigned bytes, sourceBytes;
};

/// The cp.async of one thread, oldest first.
struct CopyQueue {
  std::vector<Copy> copies;
  /// How many have landed, and so have left `copies`.
  unsigned landed = 0;
  /// How many had been issued at each commit.
  std::vector<unsigned> groupEnds;

  unsigned getIssued() const { return landed + copies.size(); }
};

/// A wgmma that has not been waited for.
struct Product {
  uint32_t serial;
  unsigned group, line;
  std::vector<Row> sums = {};
  /// What it was given, which must stay as it is until the wait.
  std::vector<std::pair<Register, Row>> registers = {};
  std::vector<Row> coreMatrices = {};
  /// Where each 16 bytes of `coreMatrices` came from.
  std::vector<const uint8_t *> chunks = {};
};

struct WarpGroupState {
  std::vector<Product> products;
  uint32_t issued = 0;
  unsigned committed = 0, waits = 0;
  bool fenced = false, waiting = false;
};

struct NamedBarrier {
  unsigned arrived = 0, generation = 0;
  /// In threads; 0 for all that have not exited.
  unsigned expected = 0;
};

struct MemoryBarrier {
  int expected, pending;
  int64_t bytes = 0;
  uint64_t phase = 0;
  /// Bulk copies, which land when a thread waits for the phase.
  std::deque<Copy> copies = {};
  /// Arrivals that each follow so many of a thread's cp.async, likewise.
  std::deque<std::pair<CopyQueue *, unsigned>> lateArrivals = {};
};

struct Block;

/// Threads of a warp that are at the same instruction.
struct Path {
  unsigned pc;
  Mask lanes;
  bool waiting;
};

struct Warp {
  Block *block = nullptr;
  unsigned index = 0;
  Row *rows = nullptr;
  uint8_t *local = nullptr;

  /// In ascending order of `pc`, which no two share.
  std::vector<Path> paths;
  /// The threads that have not exited, and those that run this instruction.
  Mask live = 0, active = 0;
  /// The instruction and the thread that an error names.
  unsigned pc = 0, lane = 0;

  /// The generation of the named barrier at which it stands.
  std::optional<unsigned> barrierGeneration;
  /// The mbarrier wait that has already given false once.
  std::optional<unsigned> failedWait;
  /// Whether the kernels in front of this one are known to have ended.
  bool ordered = false;
  std::array<CopyQueue, warpSize> copyQueues;
  WarpGroupState warpGroup;

  Row &operator[](Register reg) { return rows[reg.row]; }

  uint64_t get(Register reg) const {
    uint64_t high = reg.wide ? rows[reg.row + 1][lane] : 0;
    return high << 32 | rows[reg.row][lane];
  }
  uint64_t get(Address address) const {
    uint64_t sum = get(address.base) + address.offset;
    return address.base.wide ? sum : uint32_t(sum);
  }
  void set(Register reg, uint64_t value) {
    rows[reg.row][lane] = value;
    if (reg.wide)
      rows[reg.row + 1][lane] = value >> 32;
  }

  /// Calls `body` with `lane` set to each active thread.
  template <typename Body>
  Flow forEachLane(Body body) {
    for (Mask rest = active; rest; rest &= rest - 1) {
      lane = std::countr_zero(rest);
      body();
    }
    return Flow::Next;
  }

  /// Sends `lanes` to an instruction, where they join any that are there.
  void addPath(unsigned to, Mask lanes, bool waiting = false);

  /// Writes the active threads' part of a row.
  void write(int row, const Row &values);
  /// The threads whose predicate is true.
  Mask test(Register predicate) const;
  /// A value that all active threads must agree on.
  uint64_t getUniform(Register reg);

  /// Whether all live threads among `members` are at this instruction.
  bool hasGathered(Mask members = allLanes) const {
    return !(members & live & ~active);
  }
  /// The same for an instruction that needs all 32 threads.
  bool hasGatheredAll() const;

  /// Checks an access by the thread `lane`, and gives its place on the host.
  inline uint8_t *locate(Space space, uint64_t address, unsigned bytes,
                         unsigned alignment, Access access);
};

struct Block {
  const Kernel &kernel;
  const Launch &launch;
  DeviceMemory &memory;
  uint32_t chain;

  std::vector<Warp> warps = {};
  std::vector<uint8_t> shared = {};
  /// For each granule of `shared`, what `proxyEpoch` was at its last ordinary
  /// write. Each fence.proxy.async starts a new epoch.
  std::vector<uint32_t> sharedEpochs = {};
  uint32_t proxyEpoch = 0;
  std::array<NamedBarrier, 16> namedBarriers = {};
  std::map<const uint8_t *, MemoryBarrier> memoryBarriers = {};
  /// Whether any warp is `ordered`. A barrier passes that on.
  bool ordered = false;
  /// Whether anything has happened in this round over the warps.
  bool progressed = false;

  uint32_t &getEpoch(const uint8_t *place) {
    return sharedEpochs[(place - shared.data()) / granule];
  }
};

[[noreturn]] void failMisaligned(uint64_t address, unsigned alignment);
[[noreturn]] void failOutside(const char *space, uint64_t offset,
                              unsigned bytes, uint64_t size);
/// Checks an access to global memory before griddepcontrol.wait.
void checkEarlyAccess(const Block &block, uint64_t address, unsigned bytes,
                      Access access);

uint8_t *Warp::locate(Space space, uint64_t address, unsigned bytes,
                      unsigned alignment, Access access) {
  if (address & (alignment - 1))
    failMisaligned(address, alignment);
  if (space == Space::Generic) {
    uint64_t window = address >> 32 << 32;
    space = window == sharedWindow  ? Space::Shared
            : window == localWindow ? Space::Local
                                    : Space::Global;
  }
  auto within = [&](const char *name, const uint8_t *data, uint32_t offset,
                    uint64_t size) {
    if (uint64_t(offset) + bytes > size)
      failOutside(name, offset, bytes, size);
    return const_cast<uint8_t *>(data) + offset;
  };
  if (space == Space::Shared) {
    uint8_t *place = within("shared", block->shared.data(),
                            address - sharedStart, block->shared.size());
    if (access == Access::Write)
      block->getEpoch(place) = block->proxyEpoch;
    return place;
  }
  if (space == Space::Local) {
    size_t size = block->kernel.localBytes;
    return within("local", local + lane * size, address, size);
  }
  if (space == Space::Parameter) {
    const std::vector<uint8_t> &parameters = block->launch.parameters;
    return within("parameter", parameters.data(), address, parameters.size());
  }
  const Allocation &allocation =
      block->memory.find(address, bytes, access == Access::Read);
  if (!ordered)
    checkEarlyAccess(*block, address, bytes, access);
  uint64_t offset = DeviceMemory::getOffset(address);
  if (access == Access::Write)
    allocation.writers[offset / granule] = block->chain;
  return allocation.data + offset;
}

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_MACHINE_H
