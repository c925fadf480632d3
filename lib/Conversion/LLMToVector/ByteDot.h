//===- ByteDot.h - Dot products of bytes on each CPU ------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_BYTEDOT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_BYTEDOT_H

#include "../Schedule/KernelBuilder.h"

namespace mlir::llm {

/// The dot product of the four bytes in each i32 lane of two registers, in two
/// steps, so that several products can be added as i16 in between.
class ByteDot {
public:
  explicit ByteDot(KernelBuilder &b);

  /// The i32 lanes of the registers that `cpu` multiplies bytes in.
  static int64_t getLanes(MachineAttr cpu);
  /// Whether `cpu` has `addQuads`, which needs no i16 in between.
  static bool hasQuads(MachineAttr cpu);

  /// The i32 lanes of a register.
  int64_t getLanes() const { return getLanes(b.getCPU()); }

  /// Multiplies bytes and adds neighbours, giving i16. `inputs` are signed and
  /// so are `codes` if `isSigned`; all are within 127 of zero, or for a code
  /// -128.
  Expr multiplyPairs(Expr codes, bool isSigned, Expr inputs) const;
  /// Adds neighbouring i16, giving i32. Each is first multiplied by its i16 in
  /// the words of `factors`, if there are any.
  Expr addPairs(Expr pairs, Expr factors = {}) const;
  /// `sum` plus the dot products of unsigned `codes` with signed `inputs`.
  Expr addQuads(Expr sum, Expr codes, Expr inputs) const;
  /// `sum + term`, computed at this place and in this order. A null `sum` is
  /// zero.
  Expr accumulate(Expr sum, Expr term) const;

private:
  Expr call(StringRef avx2, StringRef avx512, Type element, Expr lhs,
            Expr rhs) const;
  Expr keep(Expr value) const;

  KernelBuilder &b;
  bool isAVX2;
};

/// `formula` of `bytes`, which are below 16. It is a table where the CPU has an
/// instruction for that.
Expr lookUpBytes(KernelBuilder &b, Expr bytes,
                 function_ref<Expr(Expr)> formula);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_BYTEDOT_H
