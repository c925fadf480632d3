//===- NeonDot.cpp - Dot products of bytes on Arm -------------------------===//

#include "NeonDot.h"

#include "Instructions.h"

using namespace mlir;
using namespace mlir::llm;

NeonDot::NeonDot(Instruction instruction, std::function<Expr()> getStart,
                 int64_t maxProduct)
    : instruction(instruction), getStart(std::move(getStart)),
      maxProduct(maxProduct) {
  // SMLAL needs the register for its i16 first.
  if (instruction != Instruction::SMLAL)
    total = getTotal();
}

void NeonDot::add(Expr codes, Expr inputs) {
  Builder &b = codes.getBuilder();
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

  halves.resize(2);
  for (int64_t half = 0; half < 2; ++half) {
    Expr left = sliceLanes(codes, half * 8, 8);
    Expr right = sliceLanes(inputs, half * 8, 8);
    Expr product =
        callIntrinsic("llvm.aarch64.neon.smull",
                      left.getTypeWith(b.getI16Type()), {left, right});
    halves[half] = pin(terms ? halves[half] + product : product, kNeonRegister);
  }
  // `finish` adds neighbours as i16 too, and the next term must fit.
  ++terms;
  if (2 * (terms + 1) * maxProduct > INT16_MAX)
    finish();
}

Expr NeonDot::finish() {
  if (std::exchange(terms, 0) == 0)
    return total;
  total = getTotal();
  Expr pairs =
      callIntrinsic("llvm.aarch64.neon.addp", halves[0].getType(), halves);
  Expr quads =
      callIntrinsic("llvm.aarch64.neon.saddlp", total.getType(), pairs);
  return total = pin(total + quads, kNeonRegister);
}
