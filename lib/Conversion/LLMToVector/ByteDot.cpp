//===- ByteDot.cpp - Dot products of bytes on each CPU --------------------===//

#include "ByteDot.h"

#include "Instructions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

ByteDot::ByteDot(KernelBuilder &b)
    : b(b), isAVX2(b.getCPU().hasFeature("avx2")) {}

int64_t ByteDot::getLanes(MachineAttr cpu) {
  if (cpu.hasFeature("avx512bw"))
    return 16;
  return cpu.hasFeature("avx2") ? 8 : 4;
}

bool ByteDot::hasQuads(MachineAttr cpu) {
  return getLanes(cpu) == 16 ? cpu.hasFeature("avx512vnni")
                             : cpu.hasFeature("avxvnni");
}

/// Calls the intrinsic for the registers' width.
Expr ByteDot::call(StringRef avx2, StringRef avx512, Type element, Expr lhs,
                   Expr rhs) const {
  auto type = VectorType::get(getLanes() * 32 / element.getIntOrFloatBitWidth(),
                              element);
  return callIntrinsic(getLanes() == 16 ? avx512 : avx2, type, {lhs, rhs});
}

Expr ByteDot::keep(Expr value) const {
  return isAVX2 ? pin(value, kAVXRegister) : value;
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
    // AVX-512 has masks in the place of an instruction for that.
    inputs = getLanes() == 16
                 ? select(codes < 0, -inputs, inputs)
                 : callIntrinsic("llvm.x86.avx2.psign.b", inputs.getType(),
                                 {inputs, codes});
    codes = magnitude(codes);
  }
  return call("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx512.pmaddubs.w.512",
              i16, codes, inputs);
}

Expr ByteDot::addPairs(Expr pairs, Expr factors) const {
  if (isAVX2)
    return call("llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512",
                b.getI32Type(), pairs,
                factors ? factors.bitcast(b.getI16Type()) : pairs.like(1));
  auto [low, high] = splitHalves(pairs.bitcast(b.getI32Type()));
  if (!factors)
    return low + high;
  auto [lowFactor, highFactor] = splitHalves(factors);
  low = low * lowFactor;
  return low + high * highFactor;
}

Expr ByteDot::addQuads(Expr sum, Expr codes, Expr inputs) const {
  Type i8 = b.getI8Type();
  StringRef name = getLanes() == 16 ? "llvm.x86.avx512.vpdpbusd.512"
                                    : "llvm.x86.avx512.vpdpbusd.256";
  return keep(callIntrinsic(name, sum.getType(),
                            {sum, codes.bitcast(i8), inputs.bitcast(i8)}));
}

Expr ByteDot::accumulate(Expr sum, Expr term) const {
  return keep(sum ? sum + term : term);
}

Expr llm::lookUpBytes(KernelBuilder &b, Expr bytes,
                      function_ref<Expr(Expr)> formula) {
  int64_t width = ByteDot::getLanes(b.getCPU()) * 4;
  StringRef name;
  if (b.getCPU().hasFeature("neon"))
    name = "llvm.aarch64.neon.tbl1";
  else if (width == 64)
    name = "llvm.x86.avx512.pshuf.b.512";
  else if (width == 32)
    name = "llvm.x86.avx2.pshuf.b";
  else
    return formula(bytes);

  // Each 16 bytes of a register have a table of their own.
  Expr table = formula(gatherLanes(width, [&](int64_t lane) {
    return Expr::constant(b, b.getI8Type(), static_cast<double>(lane % 16));
  }));
  Expr result = bytes;
  int64_t count = cast<VectorType>(bytes.getType()).getNumElements();
  for (int64_t first = 0; first < count; first += width) {
    Expr part = callIntrinsic(name, table.getType(),
                              {table, sliceLanes(bytes, first, width)});
    auto mask = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return i / width * width == first ? count + i - first : i;
    });
    result = result.apply<vector::ShuffleOp>(Value(part), ArrayRef(mask));
  }
  return result;
}
