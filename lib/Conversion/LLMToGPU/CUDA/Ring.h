//===- Ring.h - Stages that load while others are used ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_RING_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_RING_H

#include "Instructions.h"

namespace mlir::llm::cuda {

/// Slots of workgroup memory that numbered stages take in turn. All threads
/// fill each stage, up to `depth - 1` ahead of the one they use.
///
/// A `Lockstep` ring has the workgroup meet at every stage. The others have a
/// barrier for each slot, so that warpgroups may drift apart.
class Ring {
public:
  enum Kind : uint8_t {
    Lockstep,
    /// Each thread copies chunks.
    Chunked,
    /// Each warp gives the copy engine runs of bytes.
    Bulk
  };
  /// Bytes that a warp copies. Only the first `existing` are read, if that is
  /// set, which a `Bulk` ring does not allow; the others become zeros.
  struct Run {
    Expr to, from;
    int64_t bytes;
    Expr existing = {};
  };

  /// Must be the program's first workgroup memory, for the sake of alignment.
  Ring(ProgramBuilder &p, const Lanes &lanes, Kind kind, int64_t warps,
       int64_t depth, int64_t slotBytes);
  static int64_t getBytes(int64_t depth, int64_t slotBytes);

  Expr getSlot(Expr stage) const;
  /// Fills `stage` if it is below `end`: with the chunks that `copy` starts,
  /// or with `runs`. The stage `depth` before it must have been released, and
  /// the next one acquired.
  void fill(Expr stage, Expr end, function_ref<void()> copy);
  void fill(Expr stage, Expr end, ArrayRef<Run> runs);
  /// Waits for `stage`, and returns its slot.
  Expr acquire(Expr stage);
  void release(Expr stage);
  /// Lets later stages be filled as the first were.
  void restart();

private:
  MemoryBarrier getFull(Expr stage) const;
  MemoryBarrier getEmpty(Expr stage) const;

  ProgramBuilder &p;
  const Lanes &lanes;
  Kind kind;
  int64_t depth, slotBytes;
  Expr slots, barriers;
};

/// Has a warp's lanes start the chunks of `run`.
void copyChunks(ProgramBuilder &p, const Lanes &lanes, const Ring::Run &run);

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_RING_H
