//===- NeonTile.h - Activations and sums in Arm's registers -----*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONTILE_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONTILE_H

#include "NeonDot.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::llm::neon {

using Instruction = NeonDot::Instruction;
constexpr int64_t kWidth = NeonDot::kWidth;

inline Expr shuffleLanes(Expr first, Expr second, ArrayRef<int64_t> mask) {
  return first.apply<vector::ShuffleOp>(Value(second), mask);
}

/// A vector of `count` lanes, of which lane `i` is lane `getLane(i)` of `first`
/// followed by `second`.
inline Expr shuffleLanes(Expr first, Expr second, int64_t count,
                         function_ref<int64_t(int64_t)> getLane) {
  return shuffleLanes(first, second,
                      llvm::map_to_vector(llvm::seq(count), getLane));
}

/// A span of a tile of activations, which is the same for every instruction so
/// that variants share the code that packs it. Eight codes make an octet. Each
/// octet has a slot for each token; so do the f32 scales, each twice. Then
/// each token has a register of the value that its integer sums start from.
/// Last, if there are offsets, come slots of minus the activations' f32 sums.
struct Record {
  static constexpr int64_t kSlotBytes = 8;

  Pointer getCodes(int64_t octet, Expr::Operand token) const {
    return base + (tokens * octet + token) * kSlotBytes;
  }
  Pointer getScale(Expr::Operand token) const {
    return getCodes(octets, token);
  }
  Pointer getStart(Expr::Operand token) const {
    return getCodes(octets + 1, tokens.like(token) * 2);
  }
  Pointer getSum(Expr::Operand token) const {
    return getCodes(octets + 3, token);
  }

  Pointer base;
  Expr tokens;
  int64_t octets;
};

/// The registers that hold the sums of some rows by some tokens, in that order.
/// Each has one token by four rows, or for SMMLA two by two.
struct Tile {
  int64_t getTokensPerRegister() const {
    return instruction == Instruction::SMMLA ? 2 : 1;
  }
  int64_t getHeight() const { return tokens / getTokensPerRegister(); }
  int64_t getWidth() const { return rows * getTokensPerRegister() / kWidth; }

  /// The operand of a line of registers, made of its tokens' slots: of each
  /// slot's `word`, or for SMMLA of all. Two slots are loaded at a time.
  Expr spread(ArrayRef<Expr> slots, int64_t line, int64_t word) const {
    if (instruction == Instruction::SMMLA)
      return slots[line];
    Expr pair = slots[line / 2];
    return shuffleLanes(pair, pair, kWidth,
                        [&](int64_t) { return line % 2 * 2 + word; });
  }
  Exprs loadSlots(Pointer first, Type element) const {
    Exprs slots;
    for (int64_t token = 0; token < tokens; token += 2)
      slots.push_back(
          (first + token * Record::kSlotBytes).loadAs(element, kWidth));
    return slots;
  }

  Instruction instruction;
  int64_t firstToken, tokens, rows;
};

} // namespace mlir::llm::neon

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONTILE_H
