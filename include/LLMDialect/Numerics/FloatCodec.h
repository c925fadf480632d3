//===- FloatCodec.h - Narrow floats to and from f32 -------------*- C++ -*-===//
//
// Branch-free conversions on scalars or vectors, for any float type of at most
// 16 bits. They use only i32 and f32, and no float operation in them rounds or
// meets a subnormal, so a device's float modes cannot change a result.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_NUMERICS_FLOATCODEC_H
#define LLMDIALECT_NUMERICS_FLOATCODEC_H

#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// Whether `type` is a float that the codec converts.
inline bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 16;
}

/// The f32 that a code of `type` stands for. `bits` is that code as an i32,
/// with zeros above it.
Expr decodeFloat(Expr bits, FloatType type);

/// The code, as an i32, of the number of `type` that is nearest to the f32
/// `value`. As in `llvm::APFloat`, ties go to even, and an overflow gives
/// infinity, or else NaN, or else the largest number. A type without NaN gives
/// zero for one; a type without a sign gives NaN for a negative number.
Expr encodeFloat(Expr value, FloatType type);

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_FLOATCODEC_H
