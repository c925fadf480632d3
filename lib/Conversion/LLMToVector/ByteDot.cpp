//===- ByteDot.cpp - Dot products of bytes on each CPU --------------------===//

#include "ByteDot.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::llm;

ByteDot::ByteDot(KernelBuilder &b)
    : b(b), isAVX2(b.getCPU().hasFeature("avx2")) {}

Expr ByteDot::callIntrinsic(StringRef name, Type element, Expr lhs,
                            Expr rhs) const {
  auto type = VectorType::get(256 / element.getIntOrFloatBitWidth(), element);
  return b.wrap(LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name),
                                              ValueRange{lhs, rhs})
                    .getResults());
}

/// The signed low and high half of each lane.
static std::pair<Expr, Expr> splitHalves(Expr value) {
  Value half = value.like(value.getElementType().getIntOrFloatBitWidth() / 2);
  Expr low = value.apply<arith::ShLIOp>(half).apply<arith::ShRSIOp>(half);
  return {low, value.apply<arith::ShRSIOp>(half)};
}

Expr ByteDot::multiplyPairs(Expr codes, bool isSigned, Expr inputs) const {
  Type i8 = b.getI8Type(), i16 = b.getI16Type();
  if (!isAVX2) {
    auto [evenCodes, oddCodes] = splitHalves(codes.bitcast(i16));
    auto [evenInputs, oddInputs] = splitHalves(inputs.bitcast(i16));
    Expr even = evenCodes * evenInputs;
    return even + oddCodes * oddInputs;
  }
  codes = codes.bitcast(i8);
  inputs = inputs.bitcast(i8);
  // The instruction takes unsigned codes, so their signs move to the inputs.
  if (isSigned) {
    inputs = callIntrinsic("llvm.x86.avx2.psign.b", i8, inputs, codes);
    codes = magnitude(codes);
  }
  return callIntrinsic("llvm.x86.avx2.pmadd.ub.sw", i16, codes, inputs);
}

Expr ByteDot::addPairs(Expr pairs) const {
  if (isAVX2)
    return callIntrinsic("llvm.x86.avx2.pmadd.wd", b.getI32Type(), pairs,
                         pairs.like(1));
  auto [low, high] = splitHalves(pairs.bitcast(b.getI32Type()));
  return low + high;
}

Expr ByteDot::accumulate(Expr sum, Expr term) const {
  Value total = sum + term;
  if (!isAVX2)
    return b.wrap(total);
  // LLVM would otherwise compute all the terms first and spill them.
  return b.wrap(LLVM::InlineAsmOp::create(b, total.getType(), total, "", "=x,0",
                                          /*has_side_effects=*/true,
                                          /*is_align_stack=*/false,
                                          LLVM::TailCallKind::None,
                                          LLVM::AsmDialectAttr(), ArrayAttr())
                    .getRes());
}
