//===- InlineMath.h - Library functions as inline code ----------*- C++ -*-===//
//
// Branch-free code on scalars or vectors, for what upstream expands inexactly
// or not at all.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_NUMERICS_INLINEMATH_H
#define LLMDIALECT_NUMERICS_INLINEMATH_H

#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// Round f32 or f64 to a whole number without a rounding instruction.
Expr roundToEven(Expr value);
Expr roundDown(Expr value);
Expr roundUp(Expr value);
Expr roundTowardsZero(Expr value);
Expr roundHalfAway(Expr value);

/// On f32. Accurate up to 2^30 at least, since rope's angles grow with the
/// position. The code is shorter where it may use 64-bit types.
Expr computeSin(Expr angle, bool hasF64);
Expr computeCos(Expr angle, bool hasF64);
Expr computeTan(Expr angle, bool hasF64);

/// On f32, in terms of the exponentials and logarithms of `math`.
Expr computeSinh(Expr x);
Expr computeCosh(Expr x);
Expr computeAsinh(Expr x);
Expr computeAcosh(Expr x);
Expr computeAtanh(Expr x);
Expr computeCbrt(Expr x);
Expr computeExp2(Expr x);
Expr computeLog10(Expr x);
/// Has the special cases of C's `pow`.
Expr computePower(Expr base, Expr exponent);

/// The exponential of an f32 that is not positive, in half the instructions of
/// the general one. Below -88 it is exactly zero.
Expr computeExpOfNegative(Expr x);

/// On integers of up to 32 bits, or of 64.
Expr countOnes(Expr x);
Expr countLeadingZeros(Expr x);
Expr countTrailingZeros(Expr x);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_INLINEMATH_H
