//===- Floats.cpp - Emulate narrow floats ---------------------------------===//

#include "LLMDialect/Numerics/FloatCodec.h"
#include "LLMDialect/Numerics/MathPatterns.h"
#include "Legalize.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

// Rounding to f32 and then to a narrow float could round twice. It does not if
// the first step rounds to odd: towards zero, with the last bit set if anything
// was lost.

static Expr roundFloatToOdd(Expr value) {
  Builder &b = value.getBuilder();
  Expr nearest = value.toF32();
  Expr size = magnitude(value);
  Expr roundedSize = magnitude(nearest).to(value.getElementType());
  Expr bits = nearest.bitcast(b.getI32Type());
  Expr isAbove = roundedSize > size;
  Expr isInexact = isAbove | (roundedSize < size);
  bits = bits - isAbove.zeroExtend(b.getI32Type());
  return (bits | isInexact.zeroExtend(b.getI32Type())).bitcast(b.getF32Type());
}

static Expr roundIntegerToOdd(Expr value, bool isSigned, FloatType narrow) {
  // Each step leaves from 13 to 24 bits, which f32 holds exactly.
  constexpr int kExact = 24, kStep = 12;
  ImplicitLocOpBuilder &b = value.getBuilder();
  auto width = static_cast<int>(value.getElementType().getIntOrFloatBitWidth());
  if (APFloat::semanticsMaxExponent(narrow.getFloatSemantics()) >= kExact) {
    Expr size = isSigned ? maximum(value, value ^ -1) : value;
    for (int top = kExact; top < width; top += kStep) {
      Expr lost = (value.like(1) << (top - kStep)) - 1;
      Expr odd = (value | ((value & lost) + lost)) & (lost ^ -1);
      value = select(equal(size >> top, 0), value, odd);
    }
  }
  Type type = value.getTypeWith(b.getF32Type());
  return {b, isSigned ? b.createOrFold<arith::SIToFPOp>(type, Value(value))
                      : b.createOrFold<arith::UIToFPOp>(type, Value(value))};
}

static bool isCast(Operation *op) {
  return isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(
      op);
}

/// Makes a cast go through f32, by the codec unless the target converts.
static Expr expandCast(ImplicitLocOpBuilder &b, Operation *op,
                       const Limits &limits) {
  Expr value(b, op->getOperand(0));
  Type from = value.getElementType();
  auto to = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  bool decodes = isNarrowFloat(from) && limits.noExtension.has(from);
  bool encodes = isNarrowFloat(to) && limits.noTruncation.has(to);
  if (!decodes && !encodes && (from.isF32() || to.isF32()))
    return {};

  if (decodes) {
    Expr code = value.bitcast(b.getIntegerType(from.getIntOrFloatBitWidth()));
    value = decodeFloat(resize(code, 32), cast<FloatType>(from));
  } else if (from.isInteger()) {
    value = roundIntegerToOdd(value, isa<arith::SIToFPOp>(op), to);
  } else {
    value = from.getIntOrFloatBitWidth() > 32 ? roundFloatToOdd(value)
                                              : value.toF32();
  }
  return encodes ? resize(encodeFloat(value, to), to.getWidth()).bitcast(to)
                 : value.to(to);
}

LogicalResult legalize::emulateFloats(const Scope &scope) {
  const Limits &limits = scope.limits;
  Builder builder(scope.getContext());
  auto isComputedWide = [&](Type type) {
    return isNarrowFloat(getElementTypeOrSelf(type)) &&
           limits.noArithmetic.has(type);
  };
  for (Operation *op : scope.findOps(isComputedWide))
    if (isComputation(op) && !isCast(op))
      widen(op, builder.getF32Type());

  auto isConverted = [&](Type type) {
    return isComputedWide(type) || (isNarrowFloat(getElementTypeOrSelf(type)) &&
                                    limits.noTruncation.has(type));
  };
  for (Operation *op : scope.findOps(isConverted)) {
    auto truncate = dyn_cast<arith::TruncFOp>(op);
    auto mode = truncate ? truncate.getRoundingmode() : std::nullopt;
    if (mode && mode != arith::RoundingMode::to_nearest_even)
      return op->emitOpError("rounds to ")
             << truncate.getType() << " in the mode " << stringifyEnum(*mode)
             << ", but only to_nearest_even is emulated for " << limits.name;
    if (mode)
      truncate.removeRoundingmodeAttr();
  }
  scope.expand(isConverted, [&](ImplicitLocOpBuilder &b, Operation *op) {
    return isCast(op) ? expandCast(b, op, limits) : Expr();
  });

  auto convert = [&](Type type) -> Type {
    Type element = getElementTypeOrSelf(type);
    if (!isNarrowFloat(element) || !limits.noValues.has(element))
      return type;
    Type bits = builder.getIntegerType(element.getIntOrFloatBitWidth());
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped ? shaped.clone(bits) : bits;
  };
  auto bridge = [](Expr value, Type type) -> Value {
    return arith::BitcastOp::create(value.getBuilder(), type, Value(value));
  };
  return retype(scope, {convert, isForeign, bridge});
}
