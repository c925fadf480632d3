//===- LoopNest.cpp - From elements back to tensors -----------------------===//

#include "LoopNest.h"

#include "../SizeResolver.h"
#include "LLMDialect/IR/Shapes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

#include <set>

using namespace mlir;
using namespace mlir::llm;

std::optional<Index> llm::refine(const Index &index, ArrayRef<Digit> others) {
  Index refined;
  for (Digit digit : index) {
    if (ShapedType::isDynamic(digit.size)) {
      refined.push_back(digit);
      continue;
    }
    int64_t end = digit.stride * digit.size;
    std::set<int64_t> cuts{digit.stride};
    for (Digit other : others)
      if (other.loop == digit.loop)
        for (int64_t cut : {other.stride, other.stride * other.size})
          if (cut > digit.stride && cut < end)
            cuts.insert(cut);
    for (int64_t cut : llvm::reverse(cuts)) {
      if (end % cut)
        return std::nullopt;
      refined.push_back({digit.loop, cut, end / cut});
      end = cut;
    }
  }
  return refined;
}

bool llm::isWithinLimits(ArrayRef<Index> axes) {
  double elements = 1;
  for (const Index &axis : axes) {
    if (getExtent(axis) > kMaxSize)
      return false;
    elements *= std::max<int64_t>(getExtent(axis), 1);
  }
  return elements <= kMaxElements;
}

static SmallVector<int64_t> getShape(ArrayRef<Index> axes) {
  return llvm::map_to_vector(axes, [](auto &axis) { return getExtent(axis); });
}

static Value castShape(TensorBuilder &b, Value tensor,
                       ArrayRef<int64_t> shape) {
  Type type = cast<RankedTensorType>(tensor.getType()).clone(shape);
  return type == tensor.getType() ? tensor
                                  : tensor::CastOp::create(b, type, tensor);
}

std::optional<LoopNest> LoopNest::get(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!isTraceable(structured) || op->getNumResults() != 1 ||
      !isComputeType(getElementTypeOrSelf(op->getResult(0))) ||
      !isMemoryEffectFree(op) || op->getParentOfType<linalg::LinalgOp>())
    return std::nullopt;
  LoopNest nest(structured);
  for (unsigned loop : llvm::seq(structured.getNumLoops()))
    nest.addLoop(structured, loop);
  return nest;
}

Index LoopNest::getIndex(unsigned loop) const {
  auto [tensor, axis] = loops[loop];
  int64_t size = cast<ShapedType>(tensor.getType()).getDimSize(axis);
  return size == 1 ? Index() : Index{{loop, 1, size}};
}

Index LoopNest::addLoop(linalg::LinalgOp other, unsigned loop) {
  SmallVector<std::pair<Value, unsigned>> axes;
  other.mapIterationSpaceDimToAllOperandDims(loop, axes);
  auto *fixed = llvm::find_if(axes, [](std::pair<Value, unsigned> axis) {
    return !cast<ShapedType>(axis.first.getType()).isDynamicDim(axis.second);
  });
  auto [tensor, axis] = fixed == axes.end() ? axes.front() : *fixed;
  loops.push_back({tensor, axis});
  return getIndex(loops.size() - 1);
}

Element LoopNest::getResult() const {
  Element result{op->getResult(0), {}};
  for (AffineExpr expr : getOp().getIndexingMapsArray().back().getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    result.indices.push_back(loop ? getIndex(loop.getPosition()) : Index());
  }
  return result;
}

bool LoopNest::haveSameSize(const Index &lhs, const Index &rhs) const {
  if (ShapedType::isStatic(getExtent(lhs)) || rhs.empty())
    return getExtent(lhs) == getExtent(rhs);
  SizeResolver sizes(/*listener=*/nullptr);
  Loop left = loops[lhs[0].loop], right = loops[rhs[0].loop];
  return sizes.getSize(left.tensor, left.axis) ==
         sizes.getSize(right.tensor, right.axis);
}

SmallVector<OpFoldResult> LoopNest::getSizes(TensorBuilder &b,
                                             ArrayRef<Index> axes) const {
  // A size read from a tensor that is being replaced would keep it alive.
  SizeResolver sizes(/*listener=*/nullptr);
  return llvm::map_to_vector(axes, [&](const Index &axis) -> OpFoldResult {
    if (ShapedType::isStatic(getExtent(axis)))
      return b.getIndexAttr(getExtent(axis));
    Expr product;
    for (Digit digit : axis) {
      Loop loop = loops[digit.loop];
      Expr size = b.wrap(getValueOrCreateConstantIndexOp(
          b, b.getLoc(),
          ShapedType::isStatic(digit.size)
              ? b.getIndexAttr(digit.size)
              : sizes.getSize(loop.tensor, loop.axis)));
      product = product ? product * size : size;
    }
    return Value(product);
  });
}

Value LoopNest::createEmpty(TensorBuilder &b, ArrayRef<Index> axes,
                            Type type) const {
  return tensor::EmptyOp::create(b, getSizes(b, axes), type);
}

/// The number of digits before each of `axes`.
static SmallVector<size_t> getStarts(ArrayRef<Index> axes) {
  size_t digits = 0;
  return llvm::map_to_vector(axes, [&](const Index &axis) {
    return std::exchange(digits, digits + axis.size());
  });
}

/// Groups `axes` into the runs that begin where one of `others` does.
static SmallVector<ReassociationIndices> getRuns(ArrayRef<Index> axes,
                                                 ArrayRef<Index> others) {
  SmallVector<ReassociationIndices> runs;
  if (concatenate(axes).empty())
    return runs;
  SmallVector<size_t> starts = getStarts(axes), shared = getStarts(others);
  for (auto [axis, start] : llvm::enumerate(starts)) {
    if (axis == 0 ||
        (start && !axes[axis].empty() && llvm::is_contained(shared, start)))
      runs.emplace_back();
    runs.back().push_back(static_cast<int64_t>(axis));
  }
  return runs;
}

/// `from` and `to` have the same digits in the same order.
Value LoopNest::reshape(TensorBuilder &b, Value tensor, ArrayRef<Index> from,
                        ArrayRef<Index> to) const {
  if (from == to)
    return tensor;
  if (auto runs = getRuns(from, to); runs.size() != from.size())
    tensor = tensor::CollapseShapeOp::create(b, tensor, runs);
  if (auto runs = getRuns(to, from); runs.size() != to.size())
    tensor = tensor::ExpandShapeOp::create(
        b, RankedTensorType::get(getShape(to), getElementTypeOrSelf(tensor)),
        tensor, runs, getSizes(b, to));
  return tensor;
}

static SmallVector<Index> getAxisPerDigit(const Index &digits) {
  return llvm::map_to_vector(digits, [](Digit digit) { return Index{digit}; });
}

Value LoopNest::rearrange(TensorBuilder &b, const Element &element,
                          ArrayRef<Index> axes) const {
  SmallVector<Index, 4> from(element.indices), to(axes);
  Index cuts = concatenate({concatenate(from), concatenate(to)});
  for (Index &axis : llvm::concat<Index>(from, to)) {
    std::optional<Index> refined = refine(axis, cuts);
    if (!refined)
      return {};
    axis = *refined;
  }

  Index given = concatenate(from), wanted = concatenate(to), kept;
  SmallVector<int64_t> permutation, added;
  for (auto [position, digit] : llvm::enumerate(wanted)) {
    if (auto *found = llvm::find(given, digit); found != given.end()) {
      permutation.push_back(found - given.begin());
      kept.push_back(digit);
    } else {
      added.push_back(static_cast<int64_t>(position));
    }
  }
  if (kept.size() != given.size())
    return {};

  Value tensor = castShape(b, element.value, getShape(from));
  if (given == wanted)
    return reshape(b, tensor, from, to);
  auto empty = [&](const Index &digits) {
    return createEmpty(b, getAxisPerDigit(digits),
                       getElementTypeOrSelf(tensor));
  };
  tensor = reshape(b, tensor, from, getAxisPerDigit(given));
  if (kept != given)
    tensor = linalg::TransposeOp::create(b, tensor, empty(kept), permutation)
                 ->getResult(0);
  if (!added.empty())
    tensor = linalg::BroadcastOp::create(b, tensor, empty(wanted), added)
                 ->getResult(0);
  return reshape(b, tensor, getAxisPerDigit(wanted), to);
}

/// Where no tensor holds `element`, repeats its ops, one generic for each.
Value LoopNest::compute(TensorBuilder &b, const Element &element,
                        ArrayRef<Index> axes, int &budget) const {
  Element source = getSource(element);
  if (source.isTensor())
    if (Value tensor = rearrange(b, source, axes))
      return tensor;
  source = trace(source, Rounding::Keep);
  Type type = source.value.getType();
  if (source.isTensor() || --budget < 0)
    return {};
  if (!isa<linalg::LinalgOp>(source.value.getParentBlock()->getParentOp()))
    return linalg::FillOp::create(b, source.value, createEmpty(b, axes, type))
        .getResult(0);
  if (auto index = source.value.getDefiningOp<linalg::IndexOp>()) {
    Index digits = source.indices[index.getDim()];
    Value numbers = b.generic({}, {createEmpty(b, digits, type), {0}},
                              [&](ArrayRef<Expr>) { return b.loopIndex(0); });
    return rearrange(b, {numbers, {digits}}, axes);
  }
  if (!source.isComputed())
    return {};

  auto all = llvm::to_vector(llvm::seq<unsigned>(axes.size()));
  SmallVector<TensorBuilder::Indexed> inputs;
  for (const Element &operand : source.getOperands()) {
    Value input = compute(b, operand, axes, budget);
    if (!input)
      return {};
    inputs.push_back({b.convertElements(input, operand.value.getType()), all});
  }
  Operation *scalar = source.value.getDefiningOp();
  return b.generic(
      inputs, {createEmpty(b, axes, type), all}, [&](ArrayRef<Expr> operands) {
        IRMapping mapping;
        for (auto [from, to] : llvm::zip(scalar->getOperands(), operands))
          mapping.map(from, Value(to));
        return b.wrap(b.clone(*scalar, mapping)->getResult(0));
      });
}

Value LoopNest::materialize(TensorBuilder &b, const Element &element,
                            ArrayRef<Index> axes) const {
  int budget = 64;
  return compute(b, element, axes, budget);
}

void LoopNest::replace(TensorBuilder &b, const Element &element) const {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Value tensor = b.convertElements(element.value, type.getElementType());
  tensor = rearrange(b, {tensor, element.indices}, getResult().indices);
  op->getResult(0).replaceAllUsesWith(castShape(b, tensor, type.getShape()));
  op->erase();
}
