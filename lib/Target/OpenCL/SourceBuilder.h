//===- SourceBuilder.h - OpenCL C's values in EmitC -------------*- C++ -*-===//
//
// How a value of each type is held:
//
//   f32            float
//   i1             bool; in a vector an int that is 0 or -1, as from `<`
//   i33 to i64     ulong, with zeros above its bits
//   anything else  uint, with zeros above its bits
//
// Integers are unsigned so that they wrap, and never narrower than `int`, to
// which C would promote them.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_TARGET_OPENCL_SOURCEBUILDER_H
#define LLMDIALECT_LIB_TARGET_OPENCL_SOURCEBUILDER_H

#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/IR/Builders.h"

namespace mlir::llm::opencl {

/// These take a scalar, a vector or a memref.
unsigned getBits(Type type);
int64_t getLanes(Type type);
bool isF32(Type type);

/// The scalar types in which an integer of `type` is computed.
StringRef getUnsignedName(Type type);
StringRef getSignedName(Type type);

/// The scalar type in which memory holds an element of `type`, and its size.
StringRef getStoredName(Type type);
int64_t getStoredBytes(StringRef name);

/// The type that holds a scalar or a vector of `type`.
Type getHeldType(Type type);

/// A pointer to `lanes` of `scalar` in the address space `space`. It is opaque,
/// as a value loaded through `!emitc.ptr` would be declared in that space too.
Type getPointerType(MLIRContext *context, StringRef space, StringRef scalar,
                    int64_t lanes = 1);

/// Builds expressions on values that all have the same number of lanes.
class SourceBuilder {
public:
  SourceBuilder(OpBuilder &builder, Location loc, int64_t lanes = 1)
      : builder(builder), loc(loc), lanes(lanes) {}

  SourceBuilder withLanes(int64_t count) const { return {builder, loc, count}; }
  int64_t getLanes() const { return lanes; }
  Type getType(StringRef scalar) const;

  template <typename OpTy, typename... Args>
  OpTy create(Args &&...args) {
    return OpTy::create(builder, loc, std::forward<Args>(args)...);
  }
  /// An operator whose result has the type of its first operand.
  template <typename OpTy, typename... Values>
  Value apply(Value first, Values... others) {
    return create<OpTy>(first.getType(), first, others...);
  }
  Value call(const Twine &function, Type result, ValueRange arguments);
  /// A function whose result has the type of its first argument.
  Value call(const Twine &function, ValueRange arguments);

  /// These two give scalars, which operators take beside vectors.
  Value literal(StringRef scalar, const Twine &text);
  Value number(uint64_t value, StringRef scalar = "uint");
  /// A vector of one element for each lane, or of the same one in all.
  Value combine(Type type, ValueRange elements);

  /// The same number, and the same bits, in lanes of `scalar`.
  Value convert(Value value, StringRef scalar);
  Value reinterpret(Value value, StringRef scalar);

  /// A value of `type` as a number of `getUnsignedName` or `getSignedName`.
  Value toUnsigned(Value held, Type type);
  Value toSigned(Value held, Type type);
  /// The low bits of the integer `value` as a value of `type`.
  Value wrap(Value value, Type type);

  /// These give and take conditions as an i1 is held.
  Value compare(emitc::CmpPredicate predicate, Value lhs, Value rhs);
  Value test(StringRef function, ValueRange floats);
  Value negate(Value condition);
  Value select(Value condition, Value ifTrue, Value ifFalse);

private:
  Type getConditionType() const;

  OpBuilder &builder;
  Location loc;
  int64_t lanes;
};

/// The scalar type of which `type` is a vector, or its own name.
StringRef getScalarName(Type type);

/// Starts the element type of an array in workgroup memory.
inline constexpr StringLiteral kLocalPrefix = "__local ";

/// The size of all such arrays in `module`.
int64_t getLocalBytes(Operation *module);

} // namespace mlir::llm::opencl

#endif // LLMDIALECT_LIB_TARGET_OPENCL_SOURCEBUILDER_H
