//===- NeonDot.h - Dot products of bytes on Arm -----------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONDOT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONDOT_H

#include "../Schedule/KernelBuilder.h"

namespace mlir::llm {

/// Adds up products of signed bytes in a register of four i32. Both operands
/// are such registers too.
class NeonDot {
public:
  static constexpr int64_t kWidth = 4, kBytes = 16;

  enum class Instruction : uint8_t {
    /// Each lane takes the product of its own four bytes, by way of i16.
    SMLAL,
    /// The same at once.
    SDOT,
    /// Lane `2 * i + j` takes the product of half `i` of the inputs and half
    /// `j` of the codes.
    SMMLA
  };

  /// The sums begin as what `getStart` gives. Sums of 16 bits take as many
  /// products of two bytes as would fit if each were `maxProduct`.
  NeonDot(Instruction instruction, std::function<Expr()> getStart,
          int64_t maxProduct);

  void add(Expr codes, Expr inputs);
  Expr finish();

private:
  Expr getTotal() const { return total ? total : getStart(); }

  Instruction instruction;
  std::function<Expr()> getStart;
  Expr total;
  /// SMLAL's two registers of i16, and how many products each lane has taken.
  Exprs halves;
  int64_t terms = 0, maxProduct;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_NEONDOT_H
