//===- Expr.cpp - Arithmetic on values, written as formulas ---------------===//

#include "LLMDialect/Numerics/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using Operand = Expr::Operand;

Expr Expr::constant(ImplicitLocOpBuilder &builder, Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attr;
  if (isa<FloatType>(element))
    attr = builder.getFloatAttr(element, number);
  else
    attr = builder.getIntegerAttr(element, static_cast<int64_t>(number));
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, attr);
  return {builder, arith::ConstantOp::create(builder, attr)};
}

Type Expr::getTypeWith(Type element) const {
  auto vector = dyn_cast<VectorType>(getType());
  return vector ? vector.clone(element) : element;
}

Expr Expr::like(const Operand &operand) const {
  if (!operand.expr)
    return constant(*builder, getType(), operand.number);
  if (!isa<VectorType>(getType()) || isa<VectorType>(operand.expr.getType()))
    return operand.expr;
  return {*builder,
          builder->createOrFold<vector::BroadcastOp>(
              getTypeWith(operand.expr.getType()), operand.expr.value)};
}

template <typename OpTy>
static Expr convert(Expr operand, Type element) {
  ImplicitLocOpBuilder &b = operand.getBuilder();
  return {b,
          b.createOrFold<OpTy>(operand.getTypeWith(element), Value(operand))};
}

Expr Expr::to(Type element) const {
  Type from = getElementType();
  if (from == element)
    return *this;
  bool toFloat = isa<FloatType>(element);
  if (from.isIndex() && toFloat)
    return to(builder->getI32Type()).to(element);
  if (from.isIndex() || element.isIndex())
    return convert<arith::IndexCastOp>(*this, element);
  if (isFloat() != toFloat)
    return toFloat ? convert<arith::SIToFPOp>(*this, element)
                   : convert<arith::FPToSIOp>(*this, element);
  unsigned fromBits = from.getIntOrFloatBitWidth();
  unsigned toBits = element.getIntOrFloatBitWidth();
  if (!toFloat)
    return fromBits < toBits ? convert<arith::ExtSIOp>(*this, element)
                             : convert<arith::TruncIOp>(*this, element);
  if (fromBits == toBits)
    return toF32().to(element);
  return fromBits < toBits ? convert<arith::ExtFOp>(*this, element)
                           : convert<arith::TruncFOp>(*this, element);
}

Expr Expr::zeroExtend(Type element) const {
  if (getElementType() == element)
    return *this;
  return convert<arith::ExtUIOp>(*this, element);
}

Expr Expr::bitcast(Type element) const {
  int64_t fromBits = getElementType().getIntOrFloatBitWidth();
  int64_t toBits = element.getIntOrFloatBitWidth();
  if (fromBits == toBits)
    return convert<arith::BitcastOp>(*this, element);
  int64_t length = cast<VectorType>(getType()).getNumElements();
  auto type = VectorType::get(length * fromBits / toBits, element);
  return {*builder, builder->createOrFold<vector::BitCastOp>(type, value)};
}

/// Gives two operands, of which one at least is a value, the same type.
static std::pair<Expr, Expr> unify(const Operand &lhs, const Operand &rhs) {
  Expr left = rhs.expr ? rhs.expr.like(lhs) : lhs.expr;
  return {left, left.like(rhs)};
}

template <typename IntOp, typename FloatOp = IntOp>
static Expr binary(const Operand &lhs, const Operand &rhs) {
  auto [left, right] = unify(lhs, rhs);
  return left.isFloat() ? left.apply<FloatOp>(Value(right))
                        : left.apply<IntOp>(Value(right));
}

static Expr compare(const Operand &lhs, const Operand &rhs,
                    arith::CmpIPredicate ints, arith::CmpFPredicate floats) {
  auto [left, right] = unify(lhs, rhs);
  ImplicitLocOpBuilder &b = left.getBuilder();
  if (left.isFloat())
    return {b, b.createOrFold<arith::CmpFOp>(floats, left, right)};
  return {b, b.createOrFold<arith::CmpIOp>(ints, left, right)};
}

Expr llm::operator+(Operand lhs, Operand rhs) {
  return binary<arith::AddIOp, arith::AddFOp>(lhs, rhs);
}
Expr llm::operator-(Operand lhs, Operand rhs) {
  return binary<arith::SubIOp, arith::SubFOp>(lhs, rhs);
}
Expr llm::operator*(Operand lhs, Operand rhs) {
  return binary<arith::MulIOp, arith::MulFOp>(lhs, rhs);
}
Expr llm::operator/(Operand lhs, Operand rhs) {
  return binary<arith::DivUIOp, arith::DivFOp>(lhs, rhs);
}
Expr llm::operator%(Operand lhs, Operand rhs) {
  return binary<arith::RemUIOp>(lhs, rhs);
}
Expr llm::operator&(Operand lhs, Operand rhs) {
  return binary<arith::AndIOp>(lhs, rhs);
}
Expr llm::operator|(Operand lhs, Operand rhs) {
  return binary<arith::OrIOp>(lhs, rhs);
}
Expr llm::operator^(Operand lhs, Operand rhs) {
  return binary<arith::XOrIOp>(lhs, rhs);
}
Expr llm::operator<<(Operand lhs, Operand rhs) {
  return binary<arith::ShLIOp>(lhs, rhs);
}
Expr llm::operator>>(Operand lhs, Operand rhs) {
  return binary<arith::ShRUIOp>(lhs, rhs);
}
Expr llm::operator-(Expr operand) {
  return operand.isFloat() ? operand.apply<arith::NegFOp>() : 0 - operand;
}

Expr llm::operator<(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::slt,
                 arith::CmpFPredicate::OLT);
}
Expr llm::operator<=(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::sle,
                 arith::CmpFPredicate::OLE);
}
Expr llm::operator>(Operand lhs, Operand rhs) {
  return llm::operator<(rhs, lhs);
}
Expr llm::operator>=(Operand lhs, Operand rhs) {
  return llm::operator<=(rhs, lhs);
}
Expr llm::equal(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}

Expr llm::select(Expr condition, Operand ifTrue, Operand ifFalse) {
  auto [left, right] = unify(ifTrue, ifFalse);
  return condition.apply<arith::SelectOp>(Value(condition.like(left)),
                                          Value(condition.like(right)));
}

Expr llm::minimum(Operand lhs, Operand rhs) {
  auto [left, right] = unify(lhs, rhs);
  return left.isFloat() ? select(left < right, left, right)
                        : left.apply<arith::MinSIOp>(Value(right));
}

Expr llm::maximum(Operand lhs, Operand rhs) {
  auto [left, right] = unify(lhs, rhs);
  return left.isFloat() ? select(left > right, left, right)
                        : left.apply<arith::MaxSIOp>(Value(right));
}

Expr llm::clamp(Expr operand, Operand low, Operand high) {
  return minimum(high, maximum(low, operand));
}

Expr llm::magnitude(Expr operand) {
  return operand.isFloat() ? operand.apply<math::AbsFOp>()
                           : operand.apply<math::AbsIOp>();
}

Expr llm::shiftRightSigned(Expr operand, int64_t bits) {
  return operand.apply<arith::ShRSIOp>(Value(operand.like(bits)));
}

Expr llm::shuffleLanes(Expr vector, int64_t count,
                       function_ref<int64_t(int64_t)> getSource) {
  auto mask = llvm::map_to_vector(llvm::seq(count), getSource);
  return vector.apply<vector::ShuffleOp>(Value(vector), ArrayRef(mask));
}

Expr llm::ceilDiv(Operand lhs, Operand rhs) {
  auto [left, right] = unify(lhs, rhs);
  return (left + (right - 1)) / right;
}

Expr llm::multiplyAdd(Operand lhs, Operand rhs, Operand addend) {
  auto [factor, other] = unify(lhs, rhs);
  auto [left, sum] = unify(factor, addend);
  ImplicitLocOpBuilder &b = left.getBuilder();
  auto contract = arith::FastMathFlags::contract;
  Value product = arith::MulFOp::create(b, left, left.like(other), contract);
  return {b, arith::AddFOp::create(b, product, sum, contract)};
}
