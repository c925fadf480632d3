//===- NativeFP8.cpp - FP8 casts as instructions --------------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Expr.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::llm {
#define GEN_PASS_DEF_USENATIVEFP8PASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// The name of a pair of `type` in PTX, or nothing.
static StringRef getPairName(Type type) {
  if (isa<Float8E4M3FNType>(type))
    return "e4m3x2";
  return isa<Float8E5M2Type>(type) ? "e5m2x2" : "";
}

static Expr callIntrinsic(ImplicitLocOpBuilder &b, const Twine &name, Type type,
                          ValueRange operands) {
  return {
      b, LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name), operands)
             .getResult(0)};
}

/// Converts the lanes of `value` two at a time, each pair to a vector of two.
static Expr mapPairs(Expr value, function_ref<Value(Value, Value)> convert) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  bool isVector = isa<VectorType>(value.getType());
  SmallVector<Value> lanes{value};
  if (isVector)
    lanes = llvm::to_vector_of<Value>(
        vector::ToElementsOp::create(b, Value(value)).getResults());
  for (size_t i = 0; i < lanes.size(); i += 2) {
    size_t next = std::min(i + 1, lanes.size() - 1);
    Value pair = convert(lanes[i], lanes[next]);
    lanes[next] = vector::ExtractOp::create(b, pair, 1);
    lanes[i] = vector::ExtractOp::create(b, pair, 0);
  }
  if (!isVector)
    return {b, lanes[0]};
  return {b, vector::FromElementsOp::create(
                 b, value.getTypeWith(lanes[0].getType()), lanes)};
}

/// Gives f16, which holds every number of both types.
static Expr extend(Expr value) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  StringRef name = getPairName(value.getElementType());
  return mapPairs(value.bitcast(b.getI8Type()), [&](Value low, Value high) {
    Value bytes = vector::FromElementsOp::create(
        b, VectorType::get(2, b.getI8Type()), ValueRange{low, high});
    Value pair = LLVM::BitcastOp::create(b, b.getI16Type(), bytes);
    return callIntrinsic(b, "llvm.nvvm." + name + ".to.f16x2.rn",
                         VectorType::get(2, b.getF16Type()), pair);
  });
}

/// The instruction saturates and has one NaN, which a cast must not.
static Expr truncate(Expr value, FloatType type) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  Expr code =
      mapPairs(value, [&](Value low, Value high) -> Value {
        Value pair =
            callIntrinsic(b, "llvm.nvvm.ff.to." + getPairName(type) + ".rn",
                          b.getI16Type(), {high, low});
        return LLVM::BitcastOp::create(b, VectorType::get(2, b.getI8Type()),
                                       pair);
      }).zeroExtend(b.getI32Type());

  // Halfway above the largest number, the tie goes to the even code.
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  APFloat largest = APFloat::getLargest(semantics), below = largest;
  below.next(/*nextDown=*/true);
  double top = largest.convertToDouble();
  double halfway = top + (top - below.convertToDouble()) / 2;
  uint64_t last = largest.bitcastToAPInt().getZExtValue();
  uint64_t nan = APFloat::getQNaN(semantics).bitcastToAPInt().getZExtValue();
  Expr size = magnitude(value);
  Expr fits = last % 2 == 0 ? size <= halfway : size < halfway;
  Expr beyond = select(equal(size, size), code.like(last + 1), nan);
  Expr sign = (value.bitcast(b.getI32Type()) >> 24) & 0x80;
  return select(fits, code, beyond | sign).to(b.getI8Type()).bitcast(type);
}

static void replaceCast(Operation *op) {
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Expr value(b, op->getOperand(0));
  Type from = value.getElementType();
  auto to = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  auto rounds = dyn_cast<arith::TruncFOp>(op);
  if (!rounds && !getPairName(from).empty() && to.isF16())
    value = extend(value);
  else if (!rounds && !getPairName(from).empty())
    value = extend(value).toF32().to(to);
  else if (rounds && !rounds.getRoundingmode() && !getPairName(to).empty() &&
           from.getIntOrFloatBitWidth() <= 32)
    value = truncate(value.toF32(), to);
  else
    return;
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

namespace {
struct UseNativeFP8 : llm::impl::UseNativeFP8PassBase<UseNativeFP8> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!hasNativeFP8(target->getGpu()))
      return;
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>())
      module.walk(replaceCast);
  }
};
} // namespace
