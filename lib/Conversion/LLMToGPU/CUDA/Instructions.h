//===- Instructions.h - NVIDIA's instructions, on Exprs ---------*- C++ -*-===//
//
// An address is an i64 in the device's memory, or an index in a workgroup's.
// A register is an i32 that holds two f16.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INSTRUCTIONS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INSTRUCTIONS_H

#include "../Launch.h"

namespace mlir::llm::cuda {

constexpr int64_t kWarp = 32;
/// The bytes of an asynchronous copy, and of the widest load.
constexpr int64_t kChunk = 16;

/// What the schedules ask about a GPU.
struct Chip {
  explicit Chip(Host host);

  /// Only speed depends on it.
  int64_t multiprocessors;
  int64_t sharedBytes;
  bool hasFloat8, hasDependentLaunch, hasWarpgroups;
};

/// A thread's place. Tensor cores see a warp as 8 quads of 4 members.
struct Lanes {
  explicit Lanes(ProgramBuilder &p);
  Expr thread, warp, lane, quad, member;
};

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Expr getAddress(Pointer pointer);
/// The address of new workgroup memory.
Expr allocateBytes(ProgramBuilder &p, int64_t bytes);
/// `address + count * stride`, without overflow in the device's memory.
Expr advance(Expr address, Expr::Operand count, int64_t stride = 1);
/// These need `address` to be a multiple of the value's size.
Expr load(Expr address, Type element, int64_t lanes = kScalar);
void store(Expr address, Expr value);
/// Promises as much of the program's other vector loads and stores.
void alignVectors(ProgramBuilder &p);
void prefetch(Expr address);

/// Starts to copy a chunk, or zeros unless `exists`, to workgroup memory.
void copyAsync(Expr to, Expr from, Expr exists = {});
void commitCopies(KernelBuilder &b);
/// Waits until no more than `pending` committed groups are under way.
void waitForCopies(KernelBuilder &b, int64_t pending);

//===----------------------------------------------------------------------===//
// Synchronization
//===----------------------------------------------------------------------===//

void syncWarp(KernelBuilder &b);
/// True in one lane.
Expr elect(KernelBuilder &b);
/// Waits for, or only counts towards, `threads` at barrier `id`.
void syncAt(Expr id, int64_t threads);
void arriveAt(Expr id, int64_t threads);

/// An 8-byte barrier in workgroup memory that counts arrivals and bytes.
struct MemoryBarrier {
  void initialize(int64_t arrivals) const;
  void arrive() const;
  /// Arrives once this thread's asynchronous copies have landed.
  void arriveAfterCopies() const;
  /// Arrives, and has the phase last until `bytes` have come by `copy`.
  void expect(int64_t bytes) const;
  void copy(Expr to, Expr from, int64_t bytes) const;
  void wait(Expr parity) const;

  Expr address;
};
/// Shows what threads wrote to the copy engine and to warpgroup products.
void fenceAsyncProxy(KernelBuilder &b);

/// A program may start before the one before it ends. Until it waits, it must
/// write nothing, and read only what no program wrote.
void waitForPrevious(KernelBuilder &b, const Chip &chip);
void startNext(KernelBuilder &b, const Chip &chip);

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

Expr toRegister(Expr halves);
Expr toHalves(Expr word);
Expr packHalves(Expr low, Expr high);
/// Nibble `i` of `selector` chooses byte `i` from those of `low` and `high`.
Expr permuteBytes(Expr low, Expr::Operand high, Expr::Operand selector);
/// `(word & mask) | bits`
Expr maskAndSet(Expr word, uint32_t mask, uint32_t bits);
/// The two e4m3 in the low half of `word`, as halves.
Expr decodeE4M3(Expr word);
/// Rounds two f32 to e4m3, in the low half of an i32.
Expr encodeE4M3(Expr low, Expr high);
/// Ignores a NaN.
Expr larger(Expr lhs, Expr rhs);
Expr approximateExp2(Expr power);

/// Tells ptxas that a warp's lanes agree on `value`.
Expr makeUniform(Expr value);
Expr exchange(Expr value, int64_t laneMask);
/// Combines `value` over each aligned run of `lanes` lanes.
Expr reduceLanes(Expr value, int64_t lanes,
                 function_ref<Expr(Expr, Expr)> combine);

/// Builds a PTX statement that NVVM has no op for. Its operands are `updated`,
/// whose new values it returns, and then `inputs`. Unless `readsUpdated`, only
/// their types matter.
Exprs emitPTX(ImplicitLocOpBuilder &b, const Twine &text,
              ArrayRef<Expr> updated, ArrayRef<Expr> inputs, bool readsUpdated,
              bool hasEffects);
Value toPointer(Expr address);

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INSTRUCTIONS_H
