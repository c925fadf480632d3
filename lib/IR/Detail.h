//===- Detail.h - What the dialect's sources share --------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IR_DETAIL_H
#define LLMDIALECT_LIB_IR_DETAIL_H

#include "LLMDialect/IR/Shapes.h"

namespace mlir::llm::detail {

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

/// A scheme's name or its fields, without the angle brackets.
SchemeAttr parseSchemeBody(AsmParser &parser);
void printSchemeBody(AsmPrinter &printer, SchemeAttr scheme);

/// Whether `type` is one of the floats that ops compute on.
inline bool isComputeFloat(Type type) {
  return isa_and_present<Float32Type, Float16Type, BFloat16Type>(type);
}

inline bool isPositiveAndFinite(FloatAttr attr) {
  return attr.getValue().isFinite() && attr.getValueAsDouble() > 0;
}

/// Verifies that `low <= value <= high`.
LogicalResult verifyRange(EmitErrorFn emitError, const Twine &what,
                          int64_t value, int64_t low, int64_t high);

/// Verifies that `llm.assemble` can make a `type` from operands with such
/// elements, and such blocks.
LogicalResult verifyParts(EmitErrorFn emitError, QuantizedType type,
                          ArrayRef<Type> elements, ArrayRef<int64_t> block);

/// Verifies that `llm.quantize` can make a `type`.
LogicalResult verifyHasRule(EmitErrorFn emitError, QuantizedType type);

/// Verifies that the tensors of `op` are within the limits, and that they agree
/// on the number of tokens.
LogicalResult verifyTensors(Operation *op);

/// Verifies that the sizes of `tensor` from `firstAxis` on are static and
/// positive.
LogicalResult verifyStaticSizes(Operation *op, NamedValue tensor,
                                int64_t firstAxis);

/// Verifies that the sizes of `tensor` from `firstAxis` on are `expected`.
LogicalResult verifySizes(Operation *op, NamedValue tensor, int64_t firstAxis,
                          ArrayRef<int64_t> expected);

/// Verifies that two sizes are equal, unless one is dynamic.
LogicalResult verifyCompatible(Operation *op, NamedValue lhs, int64_t lhsAxis,
                               NamedValue rhs, int64_t rhsAxis);

/// Reifies results whose only dynamic size is the number of tokens.
LogicalResult reifyTokenResults(Operation *op, OpBuilder &builder,
                                ReifiedRankedShapedTypeDims &shapes);

void addBytecodeInterface(LLMDialect &dialect);

} // namespace mlir::llm::detail

#endif // LLMDIALECT_LIB_IR_DETAIL_H
