//===- Verify.cpp - Find what is still illegal ----------------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

/// Whether `op` converts an element on its way into or out of an op that keeps
/// its types, or is a constant that such a conversion was folded into.
static bool isBridge(Operation *op, Type type) {
  if (isa<FloatType>(getScalarType(type)))
    return isa<arith::ConstantOp, arith::BitcastOp>(op);
  if (getScalarType(type).isInteger(64))
    return isa<arith::ConstantOp, vector::BitCastOp, vector::BroadcastOp,
               vector::ExtractOp, vector::FromElementsOp, vector::ShapeCastOp>(
        op);
  return isa<arith::ConstantOp, arith::ExtUIOp, arith::TruncIOp>(op);
}

static bool isLegal(Operation *op, Type type, const Limits &limits) {
  // The code that an llm op becomes is legalized in its turn, and an LLVM op is
  // an instruction that was chosen for the target.
  if (isBridge(op, type) ||
      llvm::is_contained({"llm", "llvm"}, op->getName().getDialectNamespace()))
    return true;
  if (limits.noValues.has(type) || limits.needsWords(type) ||
      limits.needsBytes(type))
    return false;
  if (!limits.noArithmetic.has(type))
    return true;
  if (isForeign(op))
    return false;
  if (isa<FloatType>(getScalarType(type)))
    return !isComputation(op) || (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
                                  !limits.noExtension.has(type));
  return isa<TensorType, BaseMemRefType>(type) || isElementAccess(op);
}

LogicalResult legalize::verifyLegal(const Scope &scope) {
  const Limits &limits = scope.limits;
  for (Operation *op :
       scope.findOps([&](Type type) { return limits.affects(type); }))
    if (Type type =
            findType(op, [&](Type part) { return !isLegal(op, part, limits); }))
      return op->emitOpError("uses ")
             << getScalarType(type) << ", which " << limits.name
             << " lacks and which cannot be emulated here";
  return success();
}
