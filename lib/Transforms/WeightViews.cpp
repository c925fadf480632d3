//===- WeightViews.cpp - Views of data that is known when compiling -------===//

#include "LLMDialect/Transforms/Transforms.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::llm;

bool llm::isWeightView(Operation *op) {
  if (isa<tensor::ExtractSliceOp>(op)) {
    // Any other operand is a dynamic offset, size or stride.
    return op->getNumOperands() == 1 &&
           llvm::all_of(cast<tensor::ExtractSliceOp>(op).getStaticStrides(),
                        [](int64_t stride) { return stride > 0; });
  }
  return isa<linalg::TransposeOp, tensor::CollapseShapeOp,
             tensor::ExpandShapeOp>(op) &&
         op->getNumResults() == 1 &&
         cast<ShapedType>(op->getResult(0).getType()).hasStaticShape();
}

Value llm::skipWeightViews(Value value) {
  while (value.getDefiningOp() && isWeightView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool llm::isWeight(Value value) {
  return isa_and_present<WeightOp, arith::ConstantOp>(
      skipWeightViews(value).getDefiningOp());
}

OperandRange llm::getMatrixSources(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  if (quantize &&
      quantize.getType().getScheme().getRule() != QuantRule::TensorMax)
    if (auto balance = quantize.getInput().getDefiningOp<BalanceOp>())
      return balance.getOperands();
  return op->getOperands();
}

static StridedView applySlice(tensor::ExtractSliceOp slice,
                              const StridedView &view) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  StridedView result{{}, {}, view.offset};
  for (auto [axis, stride] : llvm::enumerate(view.strides)) {
    result.offset += slice.getStaticOffsets()[axis] * stride;
    if (dropped[axis])
      continue;
    result.shape.push_back(slice.getStaticSizes()[axis]);
    result.strides.push_back(slice.getStaticStrides()[axis] * stride);
  }
  return result;
}

static StridedView applyExpand(tensor::ExpandShapeOp expand,
                               const StridedView &view) {
  StridedView result = StridedView::getRowMajor(expand.getType().getShape());
  result.offset = view.offset;
  for (auto [axes, stride] :
       llvm::zip_equal(expand.getReassociationIndices(), view.strides)) {
    int64_t next = stride;
    for (int64_t axis : llvm::reverse(axes))
      result.strides[axis] = std::exchange(next, next * result.shape[axis]);
  }
  return result;
}

static std::optional<StridedView>
applyCollapse(tensor::CollapseShapeOp collapse, const StridedView &view) {
  StridedView result{{}, {}, view.offset};
  for (const ReassociationIndices &axes : collapse.getReassociationIndices()) {
    int64_t size = 1, stride = 1;
    for (int64_t axis : llvm::reverse(axes)) {
      if (size == 1)
        stride = view.strides[axis];
      else if (view.shape[axis] != 1 && view.strides[axis] != size * stride)
        return std::nullopt;
      size *= view.shape[axis];
    }
    result.shape.push_back(size);
    result.strides.push_back(stride);
  }
  return result;
}

std::optional<WeightView> llm::getWeightView(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto weight = dyn_cast_if_present<WeightOp>(op))
    return WeightView{op,
                      StridedView::getRowMajor(weight.getType().getShape())};
  if (auto constant = dyn_cast_if_present<arith::ConstantOp>(op)) {
    FailureOr<ConstantData> data = ConstantData::get(constant.getValue());
    return succeeded(data) ? std::optional(WeightView{op, data->view})
                           : std::nullopt;
  }
  std::optional<WeightView> weight =
      op && isWeightView(op) ? getWeightView(op->getOperand(0)) : std::nullopt;
  if (!weight)
    return std::nullopt;
  StridedView &view = weight->view;
  if (auto transpose = dyn_cast<linalg::TransposeOp>(op)) {
    applyPermutationToVector(view.shape, transpose.getPermutation());
    applyPermutationToVector(view.strides, transpose.getPermutation());
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    view = applySlice(slice, view);
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    view = applyExpand(expand, view);
  } else if (std::optional<StridedView> collapsed =
                 applyCollapse(cast<tensor::CollapseShapeOp>(op), view)) {
    view = *collapsed;
  } else {
    return std::nullopt;
  }
  return weight;
}
