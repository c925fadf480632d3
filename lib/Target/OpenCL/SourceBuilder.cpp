//===- SourceBuilder.cpp - OpenCL C's values in EmitC ---------------------===//

#include "SourceBuilder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::opencl;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

unsigned opencl::getBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 32 : element.getIntOrFloatBitWidth();
}

int64_t opencl::getLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

bool opencl::isF32(Type type) { return getElementTypeOrSelf(type).isF32(); }

StringRef opencl::getUnsignedName(Type type) {
  return getBits(type) > 32 ? "ulong" : "uint";
}

StringRef opencl::getSignedName(Type type) {
  return getUnsignedName(type).drop_front();
}

StringRef opencl::getStoredName(Type type) {
  if (isF32(type))
    return "float";
  if (getBits(type) > 16)
    return getUnsignedName(type);
  return getBits(type) > 8 ? "ushort" : "uchar";
}

int64_t opencl::getStoredBytes(StringRef name) {
  return llvm::StringSwitch<int64_t>(name)
      .EndsWith("char", 1)
      .EndsWith("short", 2)
      .EndsWith("long", 8)
      .Default(4);
}

static std::string getName(StringRef scalar, int64_t lanes) {
  return lanes == 1 ? scalar.str() : (scalar + Twine(lanes)).str();
}

Type opencl::getHeldType(Type type) {
  MLIRContext *context = type.getContext();
  StringRef scalar = isF32(type) ? "float" : getUnsignedName(type);
  if (getBits(type) == 1) {
    if (getLanes(type) == 1)
      return IntegerType::get(context, 1);
    scalar = "int";
  }
  return emitc::OpaqueType::get(context, getName(scalar, getLanes(type)));
}

Type opencl::getPointerType(MLIRContext *context, StringRef space,
                            StringRef scalar, int64_t lanes) {
  // EmitC takes no opaque type that ends in a star.
  return emitc::OpaqueType::get(
      context, (space + " " + getName(scalar, lanes) + " *const").str());
}

StringRef opencl::getScalarName(Type type) {
  auto opaque = dyn_cast<emitc::OpaqueType>(type);
  return opaque ? opaque.getValue().rtrim("0123456789") : "bool";
}

Type SourceBuilder::getType(StringRef scalar) const {
  return builder.getType<emitc::OpaqueType>(getName(scalar, lanes));
}

Type SourceBuilder::getConditionType() const {
  return lanes == 1 ? builder.getI1Type() : getType("int");
}

//===----------------------------------------------------------------------===//
// Expressions
//===----------------------------------------------------------------------===//

Value SourceBuilder::call(const Twine &function, Type result,
                          ValueRange arguments) {
  return create<emitc::CallOpaqueOp>(TypeRange{result}, function.str(),
                                     arguments)
      .getResult(0);
}

Value SourceBuilder::call(const Twine &function, ValueRange arguments) {
  return call(function, arguments[0].getType(), arguments);
}

Value SourceBuilder::literal(StringRef scalar, const Twine &text) {
  return create<emitc::LiteralOp>(withLanes(1).getType(scalar), text.str());
}

Value SourceBuilder::number(uint64_t value, StringRef scalar) {
  constexpr uint64_t kLargestDecimal = 9999;
  std::string digits = value > kLargestDecimal ? "0x" + llvm::utohexstr(value)
                                               : std::to_string(value);
  return literal(scalar, digits + (scalar.starts_with("u") ? "u" : "") +
                             (scalar.ends_with("long") ? "l" : ""));
}

Value SourceBuilder::combine(Type type, ValueRange elements) {
  if (lanes == 1)
    return elements[0];
  return call("(" + cast<emitc::OpaqueType>(type).getValue() + ")", type,
              elements);
}

Value SourceBuilder::convert(Value value, StringRef scalar) {
  StringRef from = getScalarName(value.getType());
  if (from == scalar)
    return value;
  // Only the function is defined for a float that is out of range.
  if (lanes == 1 && from != "float")
    return create<emitc::CastOp>(getType(scalar), value);
  return call("convert_" + getName(scalar, lanes), getType(scalar), value);
}

Value SourceBuilder::reinterpret(Value value, StringRef scalar) {
  if (getScalarName(value.getType()) == scalar)
    return value;
  return call("as_" + getName(scalar, lanes), getType(scalar), value);
}

Value SourceBuilder::toUnsigned(Value held, Type type) {
  if (getBits(type) != 1)
    return reinterpret(held, getUnsignedName(type));
  if (lanes == 1)
    return convert(held, "uint");
  return reinterpret(apply<emitc::UnaryMinusOp>(held), "uint");
}

Value SourceBuilder::toSigned(Value held, Type type) {
  Value value = toUnsigned(held, type);
  unsigned bits = getBits(type);
  if (bits % 32) {
    Value sign = number(uint64_t{1} << (bits - 1), getUnsignedName(type));
    value = apply<emitc::SubOp>(apply<emitc::BitwiseXorOp>(value, sign), sign);
  }
  return reinterpret(value, getSignedName(type));
}

Value SourceBuilder::wrap(Value value, Type type) {
  StringRef scalar = getUnsignedName(type);
  unsigned bits = getBits(type);
  bool isPadded = getScalarName(value.getType()).starts_with("u") &&
                  8 * getStoredBytes(getScalarName(value.getType())) <= bits;
  value = convert(value, scalar);
  if (bits % 32 && !isPadded)
    value = apply<emitc::BitwiseAndOp>(
        value, number(llvm::maskTrailingOnes<uint64_t>(bits), scalar));
  if (bits == 1)
    return compare(emitc::CmpPredicate::ne, value, number(0));
  return isF32(type) ? reinterpret(value, "float") : value;
}

Value SourceBuilder::compare(emitc::CmpPredicate predicate, Value lhs,
                             Value rhs) {
  // A vector's answer has lanes as wide as the operands'.
  if (lanes > 1 && getScalarName(lhs.getType()).ends_with("long"))
    return convert(create<emitc::CmpOp>(getType("long"), predicate, lhs, rhs),
                   "int");
  return create<emitc::CmpOp>(getConditionType(), predicate, lhs, rhs);
}

Value SourceBuilder::test(StringRef function, ValueRange floats) {
  return call(function, getConditionType(), floats);
}

Value SourceBuilder::negate(Value condition) {
  return lanes == 1 ? apply<emitc::LogicalNotOp>(condition)
                    : apply<emitc::BitwiseNotOp>(condition);
}

Value SourceBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  if (condition.getType().isInteger(1))
    return create<emitc::ConditionalOp>(ifTrue.getType(), condition, ifTrue,
                                        ifFalse);
  if (getScalarName(ifTrue.getType()).ends_with("long"))
    condition = convert(condition, "long");
  return call("select", {ifFalse, ifTrue, condition});
}
