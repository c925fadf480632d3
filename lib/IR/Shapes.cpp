//===- Shapes.cpp - Sizes in the llm dialect ------------------------------===//

#include "Detail.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;

SmallVector<NamedValue> llm::getTokenValues(Operation *op) {
  using Values = SmallVector<NamedValue>;
  Values values =
      llvm::TypeSwitch<Operation *, Values>(op)
          .Case<RmsNormOp, LayerNormOp>(
              [](auto op) { return Values{{"input", op.getInput()}}; })
          .Case([](RopeOp op) {
            return Values{{"input", op.getInput()},
                          {"positions", op.getPositions()}};
          })
          .Case([](QuantizedMatmulOp op) {
            return Values{{"input", op.getInput()}, {"result", op.getResult()}};
          })
          .Case([](EmbeddingOp op) {
            return Values{{"ids", op.getIds()}, {"result", op.getResult()}};
          })
          .Case([](AttentionOp op) {
            return Values{{"query", op.getQuery()},
                          {"sequences", op.getSequences()},
                          {"positions", op.getPositions()},
                          {"mask", op.getMask()}};
          })
          .Case<KVAppendOp, KVReadOp>([](auto op) {
            return Values{{"positions", op.getPositions()},
                          {"sequences", op.getSequences()},
                          {"key", op.getKey()},
                          {"value", op.getValue()}};
          })
          .Case([](RecurrenceOp op) {
            Values values{{"positions", op.getPositions()},
                          {"sequences", op.getSequences()}};
            for (Value input : op.getInputs())
              if (cast<ShapedType>(input.getType()).getRank() == 2)
                values.push_back({"an input", input});
            for (Value output : op.getOutputs())
              values.push_back({"an output", output});
            return values;
          })
          .Default(Values{});
  llvm::erase_if(values, [](NamedValue named) { return !named.value; });
  return values;
}

static ArrayRef<int64_t> getShape(NamedValue tensor) {
  return cast<RankedTensorType>(tensor.value.getType()).getShape();
}

LogicalResult llm::detail::verifyRange(EmitErrorFn emitError, const Twine &what,
                                       int64_t value, int64_t low,
                                       int64_t high) {
  if (value >= low && value <= high)
    return success();
  return emitError() << what << " must be from " << low << " to " << high
                     << ", but is " << value;
}

static LogicalResult verifyLimits(Operation *op, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  if (tensor.getEncoding())
    return op->emitOpError("takes no tensor with an encoding, but has ")
           << type;
  int64_t elements = 1;
  for (int64_t size : tensor.getShape()) {
    size = std::max<int64_t>(size, 1);
    if (size > kMaxSize || size > kMaxElements / elements)
      return op->emitOpError("allows sizes up to 2^24 and 2^40 elements, but "
                             "has ")
             << type;
    elements *= size;
  }
  return success();
}

LogicalResult llm::detail::verifyTensors(Operation *op) {
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (failed(verifyLimits(op, type)))
        return failure();
  SmallVector<NamedValue> values = getTokenValues(op);
  for (auto [index, value] : llvm::enumerate(values))
    for (NamedValue earlier : ArrayRef(values).take_front(index))
      if (failed(verifyCompatible(op, value, 0, earlier, 0)))
        return failure();
  return success();
}

LogicalResult llm::detail::verifyStaticSizes(Operation *op, NamedValue tensor,
                                             int64_t firstAxis) {
  for (auto [axis, size] :
       llvm::drop_begin(llvm::enumerate(getShape(tensor)), firstAxis))
    if (size <= 0)
      return op->emitOpError("axis ")
             << axis << " of " << tensor.name
             << " must have a static, positive size, but the type is "
             << tensor.value.getType();
  return success();
}

LogicalResult llm::detail::verifySizes(Operation *op, NamedValue tensor,
                                       int64_t firstAxis,
                                       ArrayRef<int64_t> expected) {
  for (auto [index, size] : llvm::enumerate(expected))
    if (getShape(tensor)[firstAxis + index] != size)
      return op->emitOpError("axis ")
             << firstAxis + index << " of " << tensor.name << " must have size "
             << size << ", but the type is " << tensor.value.getType();
  return success();
}

LogicalResult llm::detail::verifyCompatible(Operation *op, NamedValue lhs,
                                            int64_t lhsAxis, NamedValue rhs,
                                            int64_t rhsAxis) {
  int64_t left = getShape(lhs)[lhsAxis];
  int64_t right = getShape(rhs)[rhsAxis];
  if (left == right || ShapedType::isDynamic(left) ||
      ShapedType::isDynamic(right))
    return success();
  return op->emitOpError("axis ")
         << lhsAxis << " of " << lhs.name << " has size " << left
         << ", but axis " << rhsAxis << " of " << rhs.name << " has size "
         << right;
}

LogicalResult
llm::detail::reifyTokenResults(Operation *op, OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  Value tokens = getTokenValues(op).front().value;
  for (Type result : op->getResultTypes()) {
    SmallVector<OpFoldResult> &sizes = shapes.emplace_back();
    for (int64_t size : cast<RankedTensorType>(result).getShape()) {
      if (ShapedType::isDynamic(size))
        sizes.push_back(
            builder.createOrFold<tensor::DimOp>(op->getLoc(), tokens, 0));
      else
        sizes.push_back(builder.getIndexAttr(size));
    }
  }
  return success();
}
