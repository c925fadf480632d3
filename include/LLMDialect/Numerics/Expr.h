//===- Expr.h - Arithmetic on values, written as formulas -------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_EXPR_H
#define LLMDIALECT_NUMERICS_EXPR_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"

#include <concepts>

namespace mlir::llm {

/// A scalar or vector value together with the builder that operations on it
/// use, so that one formula serves every element type and every back end.
///
/// A scalar that meets a vector is broadcast, and a C++ number takes the type
/// of the other operand. Integers are signed, except that `>>` is logical and
/// that `/` and `%` take operands that are not negative.
class Expr {
public:
  class Operand;

  Expr() = default;
  Expr(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  /// A constant of `type`, which may be a vector.
  static Expr constant(ImplicitLocOpBuilder &builder, Type type, double number);

  operator Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  Type getType() const { return value.getType(); }
  Type getElementType() const { return getElementTypeOrSelf(value); }
  bool isFloat() const { return isa<FloatType>(getElementType()); }
  /// The type with this value's shape and `element`s.
  Type getTypeWith(Type element) const;

  /// `operand`, as a value of at least this one's shape.
  Expr like(const Operand &operand) const;
  /// Converts the number in each element, rounding towards zero from a float
  /// to an integer.
  Expr to(Type element) const;
  Expr toF32() const { return to(builder->getF32Type()); }
  Expr toIndex() const { return to(builder->getIndexType()); }
  /// Widens an unsigned integer.
  Expr zeroExtend(Type element) const;
  /// Reinterprets bits. A vector's length changes with the element's width.
  Expr bitcast(Type element) const;

  /// Builds `OpTy` on this value and `others`.
  template <typename OpTy, typename... Others>
  Expr apply(Others... others) const {
    return {*builder, builder->createOrFold<OpTy>(value, others...)};
  }

private:
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
};

/// An Expr, or a number that has no type yet.
class Expr::Operand {
public:
  Operand(Expr expr) : expr(expr) {}
  Operand(std::integral auto number) : number(static_cast<double>(number)) {}
  Operand(std::floating_point auto number) : number(number) {}

  Expr expr;
  double number = 0;
};

Expr operator+(Expr::Operand lhs, Expr::Operand rhs);
Expr operator-(Expr::Operand lhs, Expr::Operand rhs);
Expr operator*(Expr::Operand lhs, Expr::Operand rhs);
Expr operator/(Expr::Operand lhs, Expr::Operand rhs);
Expr operator%(Expr::Operand lhs, Expr::Operand rhs);
Expr operator&(Expr::Operand lhs, Expr::Operand rhs);
Expr operator|(Expr::Operand lhs, Expr::Operand rhs);
Expr operator^(Expr::Operand lhs, Expr::Operand rhs);
Expr operator<<(Expr::Operand lhs, Expr::Operand rhs);
Expr operator>>(Expr::Operand lhs, Expr::Operand rhs);
Expr operator-(Expr operand);

/// Comparisons with a NaN are false.
Expr operator<(Expr::Operand lhs, Expr::Operand rhs);
Expr operator<=(Expr::Operand lhs, Expr::Operand rhs);
Expr operator>(Expr::Operand lhs, Expr::Operand rhs);
Expr operator>=(Expr::Operand lhs, Expr::Operand rhs);
Expr equal(Expr::Operand lhs, Expr::Operand rhs);

Expr select(Expr condition, Expr::Operand ifTrue, Expr::Operand ifFalse);
/// These give `rhs` if either operand is NaN, as x86's instructions do.
Expr minimum(Expr::Operand lhs, Expr::Operand rhs);
Expr maximum(Expr::Operand lhs, Expr::Operand rhs);
/// Keeps a NaN.
Expr clamp(Expr operand, Expr::Operand low, Expr::Operand high);
Expr magnitude(Expr operand);
Expr ceilDiv(Expr::Operand lhs, Expr::Operand rhs);
/// Shifts right, keeping the sign.
Expr shiftRightSigned(Expr operand, int64_t bits);
/// A vector of `count` lanes, of which lane `i` is lane `getSource(i)`.
Expr shuffleLanes(Expr vector, int64_t count,
                  function_ref<int64_t(int64_t)> getSource);
/// `lhs * rhs + addend` on floats, fused where the target can.
Expr multiplyAdd(Expr::Operand lhs, Expr::Operand rhs, Expr::Operand addend);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_EXPR_H
