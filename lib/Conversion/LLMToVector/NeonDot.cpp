//===- NeonDot.cpp - Dot products of bytes on Arm -------------------------===//

#include "NeonDot.h"

#include "Instructions.h"

using namespace mlir;
using namespace mlir::llm;

void NeonDot::add(Expr codes, Expr inputs) {
  Builder &b = total.getBuilder();
  codes = codes.bitcast(b.getI8Type());
  inputs = inputs.bitcast(b.getI8Type());
  if (instruction == Instruction::SDOT) {
    total = pin(callIntrinsic("llvm.aarch64.neon.sdot", total.getType(),
                              {total, codes, inputs}),
                kNeonRegister);
    return;
  }
  if (instruction == Instruction::SMMLA) {
    total = pin(callIntrinsic("llvm.aarch64.neon.smmla", total.getType(),
                              {total, inputs, codes}),
                kNeonRegister);
    return;
  }

  // `finish` adds neighbours as i16 too.
  if (2 * (terms + 1) * maxProduct > INT16_MAX)
    finish();
  halves.resize(2);
  for (int64_t half = 0; half < 2; ++half) {
    Expr left = sliceLanes(codes, half * 8, 8);
    Expr right = sliceLanes(inputs, half * 8, 8);
    Expr product =
        callIntrinsic("llvm.aarch64.neon.smull",
                      left.getTypeWith(b.getI16Type()), {left, right});
    halves[half] = pin(terms ? halves[half] + product : product, kNeonRegister);
  }
  ++terms;
}

Expr NeonDot::finish() {
  if (std::exchange(terms, 0) == 0)
    return total;
  Expr pairs =
      callIntrinsic("llvm.aarch64.neon.addp", halves[0].getType(), halves);
  Expr quads =
      callIntrinsic("llvm.aarch64.neon.saddlp", total.getType(), pairs);
  return total = pin(total + quads, kNeonRegister);
}
