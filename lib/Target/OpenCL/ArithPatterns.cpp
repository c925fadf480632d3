//===- ArithPatterns.cpp - Arithmetic in OpenCL C -------------------------===//

#include "Patterns.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::opencl;
using emitc::CmpPredicate;
using Operands = ArrayRef<Value>;

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

static Value buildFloat(SourceBuilder b, const APInt &bits) {
  APFloat value(APFloat::IEEEsingle(), bits);
  if (!value.isNormal() && !value.isZero())
    return b.reinterpret(b.number(bits.getZExtValue()), "float");
  SmallString<16> digits;
  value.toString(digits, /*FormatPrecision=*/0, /*FormatMaxPadding=*/0);
  return b.literal("float", value.isNegative() ? "(" + digits + "f)"
                                               : digits + Twine("f"));
}

/// `lanes` has the bits of each lane, or of all.
static Value buildConstant(SourceBuilder &b, Type type, ArrayRef<APInt> lanes) {
  Type held = getHeldType(type);
  return b.combine(
      held, llvm::map_to_vector(lanes, [&](const APInt &bits) -> Value {
        if (isF32(type))
          return buildFloat(b.withLanes(1), bits);
        if (held.isInteger(1))
          return b.create<emitc::LiteralOp>(held,
                                            bits.isOne() ? "true" : "false");
        if (getBits(type) == 1)
          return b.literal("int", bits.isOne() ? "-1" : "0");
        return b.number(bits.zextOrTrunc(getBits(type)).getZExtValue(),
                        getUnsignedName(type));
      }));
}

static APInt getBitsOf(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getValue().bitcastToAPInt();
  return cast<IntegerAttr>(number).getValue();
}

static std::optional<Values> lowerConstant(SourceBuilder &b,
                                           arith::ConstantOp op, Operands) {
  SmallVector<Attribute> numbers;
  if (isa<IntegerAttr, FloatAttr>(op.getValue()))
    numbers.push_back(op.getValue());
  else if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue()))
    llvm::append_range(numbers, dense.getValues<Attribute>());
  else
    return std::nullopt;
  if (llvm::all_equal(numbers))
    numbers.resize(1);
  return Values{
      buildConstant(b, op.getType(), llvm::map_to_vector(numbers, getBitsOf))};
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

namespace {
enum class Sign { Unsigned, Signed };
} // namespace

static Values readIntegers(SourceBuilder &b, Operation *op, Operands held,
                           Sign sign) {
  Type type = op->getOperand(0).getType();
  return llvm::map_to_vector<2>(held, [&](Value value) {
    return sign == Sign::Signed ? b.toSigned(value, type)
                                : b.toUnsigned(value, type);
  });
}

/// Lowers `OpTy` to the low bits of a formula of its operands' numbers.
template <typename OpTy, typename FormulaTy>
static void addInteger(Lowerings &lowerings, Sign sign, FormulaTy formula) {
  lowerings.add<OpTy>([=](SourceBuilder &b, OpTy op, Operands x) {
    return b.wrap(formula(b, op, readIntegers(b, op, x, sign)), op.getType());
  });
}

template <typename OpTy, typename OperatorTy>
static void addIntegerOperator(Lowerings &lowerings,
                               Sign sign = Sign::Unsigned) {
  addInteger<OpTy>(lowerings, sign, [](SourceBuilder &b, OpTy, Operands x) {
    return b.apply<OperatorTy>(x[0], x[1]);
  });
}

template <typename OpTy>
static void addIntegerCall(Lowerings &lowerings, StringRef function,
                           Sign sign = Sign::Unsigned) {
  addInteger<OpTy>(lowerings, sign, [=](SourceBuilder &b, OpTy, Operands x) {
    return b.call(function, x);
  });
}

template <typename OpTy>
static void addIntegerCast(Lowerings &lowerings, Sign sign) {
  lowerings.add<OpTy>([=](SourceBuilder &b, OpTy op, Operands x) {
    if (getBits(op.getType()) == getBits(op.getIn().getType()))
      return x[0];
    return b.wrap(readIntegers(b, op, x, sign)[0], op.getType());
  });
}

/// Lowers `OpTy` to an operator on its operands as they are held.
template <typename OpTy, typename OperatorTy>
static void addOperator(Lowerings &lowerings) {
  lowerings.add<OpTy>([](SourceBuilder &b, OpTy, Operands x) {
    return b.apply<OperatorTy>(x[0], x[1]);
  });
}

static Value lowerCmpI(SourceBuilder &b, arith::CmpIOp op, Operands held) {
  // Drivers warn of a variable that is compared with itself.
  if (held[0] == held[1]) {
    APInt any(1, 0);
    bool holds = arith::applyCmpPredicate(op.getPredicate(), any, any);
    return buildConstant(b, op.getType(), APInt(1, holds));
  }
  auto compare = [&](CmpPredicate predicate, Sign sign) {
    Values x = readIntegers(b, op, held, sign);
    return b.compare(predicate, x[0], x[1]);
  };
  using enum arith::CmpIPredicate;
  switch (op.getPredicate()) {
  case eq:
    return compare(CmpPredicate::eq, Sign::Unsigned);
  case ne:
    return compare(CmpPredicate::ne, Sign::Unsigned);
  case slt:
    return compare(CmpPredicate::lt, Sign::Signed);
  case sle:
    return compare(CmpPredicate::le, Sign::Signed);
  case sgt:
    return compare(CmpPredicate::gt, Sign::Signed);
  case sge:
    return compare(CmpPredicate::ge, Sign::Signed);
  case ult:
    return compare(CmpPredicate::lt, Sign::Unsigned);
  case ule:
    return compare(CmpPredicate::le, Sign::Unsigned);
  case ugt:
    return compare(CmpPredicate::gt, Sign::Unsigned);
  case uge:
    return compare(CmpPredicate::ge, Sign::Unsigned);
  }
  llvm_unreachable("unknown predicate");
}

static Values multiplyExtended(SourceBuilder &b, Operation *op, Operands held,
                               Sign sign) {
  Type type = op->getOperand(0).getType();
  StringRef scalar = getUnsignedName(type);
  Values x = readIntegers(b, op, held, sign);
  Value low = b.apply<emitc::MulOp>(b.reinterpret(x[0], scalar),
                                    b.reinterpret(x[1], scalar));
  Value high = b.reinterpret(b.call("mul_hi", x), scalar);
  if (unsigned bits = getBits(type); bits % 32)
    high = b.apply<emitc::BitwiseOrOp>(
        b.apply<emitc::BitwiseRightShiftOp>(low, b.number(bits, scalar)),
        b.apply<emitc::BitwiseLeftShiftOp>(high,
                                           b.number(32 - bits % 32, scalar)));
  return {b.wrap(low, type), b.wrap(high, type)};
}

static Values lowerAddExtended(SourceBuilder &b, arith::AddUIExtendedOp op,
                               Operands held) {
  Type type = op.getSum().getType();
  Values x = readIntegers(b, op, held, Sign::Unsigned);
  Value sum = b.wrap(b.apply<emitc::AddOp>(x[0], x[1]), type);
  return {sum, b.compare(CmpPredicate::lt, b.toUnsigned(sum, type), x[0])};
}

static void addBitCounts(Lowerings &lowerings) {
  addIntegerCall<math::CtPopOp>(lowerings, "popcount");
  addInteger<math::CountLeadingZerosOp>(
      lowerings, Sign::Unsigned, [](SourceBuilder &b, auto op, Operands x) {
        Value padding = b.number(-getBits(op.getType()) % 32,
                                 getUnsignedName(op.getType()));
        return b.apply<emitc::SubOp>(b.call("clz", x), padding);
      });
  // OpenCL C 1.2 has no ctz, so count the ones below the lowest one.
  addInteger<math::CountTrailingZerosOp>(
      lowerings, Sign::Unsigned, [](SourceBuilder &b, auto op, Operands x) {
        Type type = op.getType();
        Value less =
            b.apply<emitc::SubOp>(x[0], b.number(1, getUnsignedName(type)));
        Value below = b.apply<emitc::BitwiseAndOp>(
            less, b.apply<emitc::BitwiseNotOp>(x[0]));
        return b.call("popcount", b.toUnsigned(b.wrap(below, type), type));
      });
}

static void addIntegers(Lowerings &lowerings) {
  using enum Sign;
  addOperator<arith::AndIOp, emitc::BitwiseAndOp>(lowerings);
  addOperator<arith::OrIOp, emitc::BitwiseOrOp>(lowerings);
  addOperator<arith::XOrIOp, emitc::BitwiseXorOp>(lowerings);
  addIntegerOperator<arith::AddIOp, emitc::AddOp>(lowerings);
  addIntegerOperator<arith::SubIOp, emitc::SubOp>(lowerings);
  addIntegerOperator<arith::MulIOp, emitc::MulOp>(lowerings);
  addIntegerOperator<arith::DivUIOp, emitc::DivOp>(lowerings);
  addIntegerOperator<arith::RemUIOp, emitc::RemOp>(lowerings);
  addIntegerOperator<arith::DivSIOp, emitc::DivOp>(lowerings, Signed);
  addIntegerOperator<arith::RemSIOp, emitc::RemOp>(lowerings, Signed);
  // Unlike C, OpenCL C defines every count, and shifts a sign in.
  addIntegerOperator<arith::ShLIOp, emitc::BitwiseLeftShiftOp>(lowerings);
  addIntegerOperator<arith::ShRUIOp, emitc::BitwiseRightShiftOp>(lowerings);
  addIntegerOperator<arith::ShRSIOp, emitc::BitwiseRightShiftOp>(lowerings,
                                                                 Signed);
  addIntegerCall<arith::MinUIOp>(lowerings, "min");
  addIntegerCall<arith::MaxUIOp>(lowerings, "max");
  addIntegerCall<arith::MinSIOp>(lowerings, "min", Signed);
  addIntegerCall<arith::MaxSIOp>(lowerings, "max", Signed);
  addInteger<math::AbsIOp>(
      lowerings, Signed, [](SourceBuilder &b, auto op, Operands x) {
        return b.call("abs", b.getType(getUnsignedName(op.getType())), x);
      });
  addIntegerCast<arith::TruncIOp>(lowerings, Unsigned);
  addIntegerCast<arith::ExtUIOp>(lowerings, Unsigned);
  addIntegerCast<arith::ExtSIOp>(lowerings, Signed);
  addIntegerCast<arith::IndexCastUIOp>(lowerings, Unsigned);
  addIntegerCast<arith::IndexCastOp>(lowerings, Signed);
  addBitCounts(lowerings);
  lowerings.add<arith::CmpIOp>(lowerCmpI);
  lowerings.add<arith::AddUIExtendedOp>(lowerAddExtended);
  lowerings.add<arith::MulUIExtendedOp>(
      [](SourceBuilder &b, Operation *op, Operands x) {
        return multiplyExtended(b, op, x, Unsigned);
      });
  lowerings.add<arith::MulSIExtendedOp>(
      [](SourceBuilder &b, Operation *op, Operands x) {
        return multiplyExtended(b, op, x, Signed);
      });
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

template <typename OpTy>
static void addCall(Lowerings &lowerings, StringRef function) {
  lowerings.add<OpTy>(
      [=](SourceBuilder &b, OpTy, Operands x) { return b.call(function, x); });
}

static Value lowerCmpF(SourceBuilder &b, arith::CmpFOp op, Operands x) {
  auto compare = [&](CmpPredicate predicate) {
    return b.compare(predicate, x[0], x[1]);
  };
  using enum arith::CmpFPredicate;
  switch (op.getPredicate()) {
  case AlwaysFalse:
  case AlwaysTrue:
    return buildConstant(b, op.getType(),
                         APInt(1, op.getPredicate() == AlwaysTrue));
  case OEQ:
    return compare(CmpPredicate::eq);
  case OGT:
    return compare(CmpPredicate::gt);
  case OGE:
    return compare(CmpPredicate::ge);
  case OLT:
    return compare(CmpPredicate::lt);
  case OLE:
    return compare(CmpPredicate::le);
  case ONE:
    return b.test("islessgreater", x);
  case ORD:
    return b.test("isordered", x);
  case UEQ:
    return b.negate(b.test("islessgreater", x));
  case UGT:
    return b.negate(compare(CmpPredicate::le));
  case UGE:
    return b.negate(compare(CmpPredicate::lt));
  case ULT:
    return b.negate(compare(CmpPredicate::ge));
  case ULE:
    return b.negate(compare(CmpPredicate::gt));
  case UNE:
    return compare(CmpPredicate::ne);
  case UNO:
    return b.test("isunordered", x);
  }
  llvm_unreachable("unknown predicate");
}

/// `function` ignores a NaN and takes either zero. `OperatorTy` on the bits of
/// equal numbers gives the right zero.
template <typename OpTy, typename OperatorTy>
static void addExtremum(Lowerings &lowerings, StringRef function) {
  lowerings.add<OpTy>([=](SourceBuilder &b, OpTy, Operands x) {
    Value lhs = b.reinterpret(x[0], "uint"), rhs = b.reinterpret(x[1], "uint");
    Value tied = b.reinterpret(b.apply<OperatorTy>(lhs, rhs), "float");
    Value ties = b.compare(CmpPredicate::eq, x[0], x[1]);
    Value ordered = b.select(ties, tied, b.call(function, x));
    Value nan = b.apply<emitc::AddOp>(x[0], x[1]);
    return b.select(b.test("isunordered", x), nan, ordered);
  });
}

static void addFloats(Lowerings &lowerings) {
  addOperator<arith::AddFOp, emitc::AddOp>(lowerings);
  addOperator<arith::SubFOp, emitc::SubOp>(lowerings);
  addOperator<arith::MulFOp, emitc::MulOp>(lowerings);
  addOperator<arith::DivFOp, emitc::DivOp>(lowerings);
  addExtremum<arith::MaximumFOp, emitc::BitwiseAndOp>(lowerings, "fmax");
  addExtremum<arith::MinimumFOp, emitc::BitwiseOrOp>(lowerings, "fmin");
  addCall<arith::MaxNumFOp>(lowerings, "fmax");
  addCall<arith::MinNumFOp>(lowerings, "fmin");
  addCall<arith::RemFOp>(lowerings, "fmod");
  addCall<math::AbsFOp>(lowerings, "fabs");
  addCall<math::CeilOp>(lowerings, "ceil");
  addCall<math::CopySignOp>(lowerings, "copysign");
  addCall<math::ExpOp>(lowerings, "exp");
  addCall<math::FloorOp>(lowerings, "floor");
  addCall<math::RoundEvenOp>(lowerings, "rint");
  addCall<math::RsqrtOp>(lowerings, "rsqrt");
  addCall<math::SqrtOp>(lowerings, "sqrt");
  lowerings.add<arith::CmpFOp>(lowerCmpF);
  lowerings.add<arith::NegFOp>([](SourceBuilder &b, auto, Operands x) {
    return b.apply<emitc::UnaryMinusOp>(x[0]);
  });
  lowerings.add<math::IsNaNOp>(
      [](SourceBuilder &b, auto, Operands x) { return b.test("isnan", x); });
  // A GPU without a fused instruction emulates `fma` slowly.
  lowerings.add<math::FmaOp>([](SourceBuilder &b, auto op, Operands x) {
    bool isFree =
        bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::contract);
    return b.call(isFree ? "mad" : "fma", x);
  });

  lowerings.add<arith::SIToFPOp>([](SourceBuilder &b, auto op, Operands x) {
    return b.convert(b.toSigned(x[0], op.getIn().getType()), "float");
  });
  lowerings.add<arith::UIToFPOp>([](SourceBuilder &b, auto op, Operands x) {
    return b.convert(b.toUnsigned(x[0], op.getIn().getType()), "float");
  });
  lowerings.add<arith::FPToSIOp>([](SourceBuilder &b, auto op, Operands x) {
    return b.wrap(b.convert(x[0], getSignedName(op.getType())), op.getType());
  });
  lowerings.add<arith::FPToUIOp>([](SourceBuilder &b, auto op, Operands x) {
    return b.wrap(b.convert(x[0], getUnsignedName(op.getType())), op.getType());
  });
}

void opencl::addArithLowerings(Lowerings &lowerings) {
  addIntegers(lowerings);
  addFloats(lowerings);
  lowerings.add<arith::ConstantOp>(lowerConstant);
  lowerings.add<ub::PoisonOp>([](SourceBuilder &b, auto op, Operands) {
    return buildConstant(b, op.getType(), APInt(getBits(op.getType()), 0));
  });
  lowerings.add<arith::BitcastOp>([](SourceBuilder &b, auto op, Operands x) {
    return b.reinterpret(x[0], getScalarName(getHeldType(op.getType())));
  });
  lowerings.add<arith::SelectOp>([](SourceBuilder &b, auto, Operands x) {
    return b.select(x[0], x[1], x[2]);
  });
}
