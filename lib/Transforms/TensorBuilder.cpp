//===- TensorBuilder.cpp - Loops and formulas over tensors ----------------===//

#include "LLMDialect/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

Expr TensorBuilder::index(int64_t number) {
  return wrap(arith::ConstantIndexOp::create(*this, number));
}

Expr TensorBuilder::size(Value tensor, int64_t axis) {
  return wrap(createOrFold<tensor::DimOp>(tensor, axis));
}

Expr TensorBuilder::extract(Value tensor, ArrayRef<Value> indices) {
  SmallVector<Value> converted = llvm::map_to_vector(
      indices, [&](Value index) -> Value { return wrap(index).toIndex(); });
  return wrap(tensor::ExtractOp::create(*this, tensor, converted));
}

ValueRange
TensorBuilder::loop(Value begin, Value end, ValueRange initial,
                    function_ref<SmallVector<Value>(Expr, ValueRange)> body) {
  auto buildBody = [&](OpBuilder &, Location, Value i, ValueRange carried) {
    scf::YieldOp::create(*this, body(wrap(i), carried));
  };
  return scf::ForOp::create(*this, begin, end, index(1), initial, buildBody)
      .getResults();
}

Value TensorBuilder::loop(Value end, Value initial,
                          function_ref<Value(Expr, Value)> body) {
  return loop(index(0), end, initial, [&](Expr i, ValueRange carried) {
    return SmallVector<Value>{body(i, carried[0])};
  })[0];
}

TensorBuilder::Range
TensorBuilder::loopOverRange(Value begin, Value end, Range initial,
                             function_ref<Range(Expr, Range)> body) {
  ValueRange results = loop(begin, end, {initial.min, initial.max},
                            [&](Expr i, ValueRange carried) {
                              Range next = body(i, {carried[0], carried[1]});
                              return SmallVector<Value>{next.min, next.max};
                            });
  return {results[0], results[1]};
}

TensorBuilder::Range TensorBuilder::extend(Range range, Expr integer) {
  Expr value = integer.toIndex();
  return {minimum(wrap(range.min), value), maximum(wrap(range.max), value)};
}

TensorBuilder::Range TensorBuilder::getRange(Value tensor) {
  Range none = getEmptyRange();
  return loopOverRange(
      none.min, size(tensor, 0), none,
      [&](Expr i, Range range) { return extend(range, extract(tensor, {i})); });
}

Value TensorBuilder::empty(RankedTensorType type, Value dynamicSize) {
  return tensor::EmptyOp::create(
      *this, type, SmallVector<Value>(type.getNumDynamicDims(), dynamicSize));
}

Value TensorBuilder::fill(Value tensor, double number) {
  Value element = Expr::constant(*this, getElementTypeOrSelf(tensor), number);
  return linalg::FillOp::create(*this, element, tensor).getResult(0);
}

Value TensorBuilder::convertElements(Value tensor, Type type) {
  if (getElementTypeOrSelf(tensor) == type)
    return tensor;
  Value output = tensor::EmptyOp::create(
      *this, tensor::getMixedSizes(*this, getLoc(), tensor), type);
  return linalg::CopyOp::create(*this, tensor, output).getResult(0);
}

Value TensorBuilder::transpose(Value matrix) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(*this, getLoc(), matrix);
  Value output = tensor::EmptyOp::create(*this, {sizes[1], sizes[0]},
                                         getElementTypeOrSelf(matrix));
  return linalg::TransposeOp::create(*this, matrix, output, {1, 0})
      ->getResult(0);
}

Value TensorBuilder::generic(ArrayRef<Indexed> inputs, const Indexed &output,
                             function_ref<Expr(ArrayRef<Expr>)> body) {
  SmallVector<Indexed> operands(inputs);
  operands.push_back(output);
  unsigned numLoops = 0;
  for (const Indexed &operand : operands)
    numLoops = std::max(numLoops, *llvm::max_element(operand.loops) + 1);

  SmallVector<AffineMap> maps;
  SmallVector<Value> tensors;
  for (const Indexed &operand : operands) {
    maps.push_back(AffineMap::getMultiDimMapWithTargets(numLoops, operand.loops,
                                                        getContext()));
    tensors.push_back(operand.tensor);
  }
  SmallVector<utils::IteratorType> iterators(numLoops,
                                             utils::IteratorType::reduction);
  for (unsigned loop : output.loops)
    iterators[loop] = utils::IteratorType::parallel;

  auto buildBody = [&](OpBuilder &, Location, ValueRange arguments) {
    Expr result = body(llvm::map_to_vector(
        arguments, [&](Value argument) { return wrap(argument); }));
    linalg::YieldOp::create(*this,
                            Value(result.to(arguments.back().getType())));
  };
  return linalg::GenericOp::create(*this, output.tensor.getType(),
                                   ArrayRef(tensors).drop_back(), output.tensor,
                                   maps, iterators, buildBody)
      .getResult(0);
}

Expr TensorBuilder::loopIndex(unsigned loop) {
  return wrap(linalg::IndexOp::create(*this, loop));
}
