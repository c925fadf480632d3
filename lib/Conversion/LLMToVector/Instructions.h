//===- Instructions.h - Asking LLVM for particular code ---------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INSTRUCTIONS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INSTRUCTIONS_H

#include "../Schedule/KernelBuilder.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::llm {

inline Expr callIntrinsic(StringRef name, Type result,
                          ArrayRef<Expr> operands) {
  ImplicitLocOpBuilder &b = operands.front().getBuilder();
  return {b, LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                           llvm::to_vector_of<Value>(operands))
                 .getResults()};
}

/// Inline assembly that has no instruction, and that no load moves across.
inline LLVM::InlineAsmOp emitEmptyAssembly(ImplicitLocOpBuilder &b,
                                           ValueRange values,
                                           StringRef constraints) {
  return LLVM::InlineAsmOp::create(
      b, values.getTypes(), values, "", constraints, /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
}

/// Keeps later loads from merging with earlier ones, or moving before them.
inline void keepLoadsApart(ImplicitLocOpBuilder &b) {
  emitEmptyAssembly(b, {}, "");
}

constexpr StringLiteral kAVXRegister = "=v,0", kNeonRegister = "=w,0";

/// `value`, which fills one register, computed at this place. LLVM would
/// otherwise compute all the terms of a sum first and spill them.
inline Expr pin(Expr value, StringRef constraints) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  return {b, emitEmptyAssembly(b, Value(value), constraints).getRes()};
}

/// `index`, from which LLVM can move no constant into the loads that use it.
inline Expr hideIndex(Expr index) {
  return pin(index.to(index.getBuilder().getI64Type()), "=r,0").toIndex();
}

/// Extends the above to loads from a buffer on the stack, which LLVM otherwise
/// knows that no assembly touches.
inline void expose(Pointer local) {
  ImplicitLocOpBuilder &b = local.offset.getBuilder();
  hideIndex(
      {b, memref::ExtractAlignedPointerAsIndexOp::create(b, local.buffer)});
}

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INSTRUCTIONS_H
