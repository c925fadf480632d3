//===- ByteDot.cpp - Dot products of bytes on each CPU --------------------===//

#include "ByteDot.h"

#include "Instructions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;

ByteDot::ByteDot(KernelBuilder &b)
    : b(b), isAVX2(b.getCPU().hasFeature("avx2")) {}

static Expr callAVX2(StringRef name, Type element, Expr lhs, Expr rhs) {
  auto type = VectorType::get(256 / element.getIntOrFloatBitWidth(), element);
  return callIntrinsic(name, type, {lhs, rhs});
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
    inputs = callAVX2("llvm.x86.avx2.psign.b", i8, inputs, codes);
    codes = magnitude(codes);
  }
  return callAVX2("llvm.x86.avx2.pmadd.ub.sw", i16, codes, inputs);
}

Expr ByteDot::addPairs(Expr pairs, Expr factors) const {
  if (isAVX2)
    return callAVX2("llvm.x86.avx2.pmadd.wd", b.getI32Type(), pairs,
                    factors ? factors.bitcast(b.getI16Type()) : pairs.like(1));
  auto [low, high] = splitHalves(pairs.bitcast(b.getI32Type()));
  if (!factors)
    return low + high;
  auto [lowFactor, highFactor] = splitHalves(factors);
  low = low * lowFactor;
  return low + high * highFactor;
}

Expr ByteDot::accumulate(Expr sum, Expr term) const {
  sum = sum ? sum + term : term;
  return isAVX2 ? pin(sum, kAVXRegister) : sum;
}
