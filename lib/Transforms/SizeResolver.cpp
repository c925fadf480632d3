//===- SizeResolver.cpp - Traces sizes to where they come from ------------===//

#include "SizeResolver.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

using namespace mlir;
using namespace mlir::llm;

OpFoldResult SizeResolver::getSize(Value tensor, int64_t axis) {
  auto type = cast<ShapedType>(tensor.getType());
  if (type.hasRank() && !type.isDynamicDim(axis))
    return getAsIndexOpFoldResult(type.getContext(), type.getDimSize(axis));
  if (OpFoldResult known = sizes.lookup({tensor, axis}))
    return known;
  OpFoldResult size = trace(tensor, axis);
  sizes[{tensor, axis}] = size;
  return size;
}

OpFoldResult SizeResolver::trace(Value tensor, int64_t axis) {
  OpBuilder builder(tensor.getContext(), listener);
  builder.setInsertionPointAfterValue(tensor);
  if (auto result = dyn_cast<OpResult>(tensor)) {
    Operation *op = result.getOwner();
    if (auto destination = dyn_cast<DestinationStyleOpInterface>(op))
      return getSize(destination.getTiedOpOperand(result)->get(), axis);
    if (auto castOp = dyn_cast<tensor::CastOp>(op);
        castOp && castOp.getSource().getType().hasRank())
      return getSize(castOp.getSource(), axis);
    ReifiedRankedShapedTypeDims shapes;
    if (succeeded(reifyResultShapes(builder, op, shapes)))
      return simplify(shapes[result.getResultNumber()][axis]);
  }
  return builder.createOrFold<tensor::DimOp>(tensor.getLoc(), tensor, axis);
}

OpFoldResult SizeResolver::simplify(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return getAsIndexOpFoldResult(size.getContext(), *constant);
  auto value = cast<Value>(size);
  if (auto dim = value.getDefiningOp<tensor::DimOp>()) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    if (axis && type && *axis >= 0 && *axis < type.getRank())
      return getSize(dim.getSource(), *axis);
  }
  // Reshapes reify an axis that they keep as an identity map.
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>();
      apply && apply->getNumOperands() == 1 &&
      isa<AffineDimExpr, AffineSymbolExpr>(apply.getMap().getResult(0)))
    return simplify(apply->getOperand(0));
  return size;
}
