//===- Contraction.cpp - Contractions as quantized matmuls ----------------===//

#include "Contraction.h"

#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::llm;

/// Each matrix of a batch of weights is a weight, and so an op, of its own.
static constexpr int64_t kMaxWeightsInBatch = 256;

Value llm::getOrCreateQuantize(Value matrix, SchemeAttr scheme) {
  ArrayRef<int64_t> shape = cast<ShapedType>(matrix.getType()).getShape();
  auto type =
      QuantizedType::get(scheme.getContext(), shape[0], shape[1], scheme);
  OpBuilder b(matrix.getContext());
  b.setInsertionPointAfterValue(matrix);
  for (Operation *user : matrix.getUsers()) {
    auto existing = dyn_cast<QuantizeOp>(user);
    if (!existing || existing.getType() != type)
      continue;
    if (user->getIterator() != b.getInsertionPoint())
      user->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
    return existing;
  }
  return QuantizeOp::create(b, matrix.getLoc(), type, matrix);
}

/// The element of an operand that the scalar `factor` is a cast of.
static std::optional<Element> getOperandElement(const Element &factor,
                                                Rounding rounding) {
  std::optional<Element> element = factor;
  while (element && !element->isTensor())
    element = getOriginal(*element, rounding);
  return element;
}

std::optional<Contraction> Contraction::match(Operation *op,
                                              Rounding rounding) {
  std::optional<LoopNest> nest = LoopNest::get(op);
  if (!nest || nest->getOp().getNumReductionLoops() == 0)
    return std::nullopt;
  std::optional<Reduction> sum = Reduction::match(nest->getResult());
  if (!sum || !isa<arith::AddFOp>(sum->combiner))
    return std::nullopt;
  for (unsigned loop : sum->reduced)
    sum->term.indices[loop] = nest->getIndex(loop);
  Element product = trace(sum->term.getPeer(sum->term.value), rounding);
  auto multiplication = product.value.getDefiningOp<arith::MulFOp>();
  if (!multiplication || multiplication->getParentOp() != op ||
      (rounding == Rounding::Keep && !multiplication.getType().isF32()))
    return std::nullopt;
  SmallVector<Element, 3> factors = product.getOperands();
  std::optional<Element> lhs = getOperandElement(factors[0], rounding);
  std::optional<Element> rhs = getOperandElement(factors[1], rounding);
  if (!lhs || !rhs)
    return std::nullopt;

  auto attempt = [&](const Element &input, const Element &matrices) {
    std::optional<Contraction> contraction = Contraction(*nest, rounding);
    contraction->input = input;
    contraction->matrices = matrices;
    contraction->initial = sum->initial;
    return contraction->assignLoops() ? contraction : std::nullopt;
  };
  for (const auto &[input, other] :
       {std::pair(*lhs, *rhs), std::pair(*rhs, *lhs)}) {
    Element origin = trace(other, rounding);
    std::optional<Contraction> found;
    if (origin.isTensor() && (found = attempt(input, origin)) &&
        (isWeight(origin.value) || found->getQuantized()))
      return found;
  }
  if (std::optional<Contraction> found = attempt(*lhs, *rhs))
    return found;
  return attempt(*rhs, *lhs);
}

/// Fails unless `matrices` is static, and varies along a reduced loop and along
/// one that `input` lacks. Loops of size 1 count as either.
bool Contraction::assignLoops() {
  linalg::LinalgOp op = nest.getOp();
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  Index stored = concatenate(matrices.indices);
  Index read = concatenate(input.indices);
  auto type = cast<RankedTensorType>(matrices.value.getType());
  if (!type.hasStaticShape() || ShapedType::isDynamic(getExtent(stored)))
    return false;

  for (auto [loop, kind] : llvm::enumerate(kinds)) {
    Index digits = *refine(nest.getIndex(loop), stored);
    for (Digit digit : digits) {
      if (llvm::is_contained(stored, digit))
        continue;
      if (kind == utils::IteratorType::reduction)
        return false;
      tokens.push_back(digit);
    }
  }

  // Digits that are apart in the tensor cannot be one axis of a view of it.
  for (auto [position, digit] : llvm::enumerate(stored)) {
    auto continues = [&, position = position](const Index &index) {
      return index.empty() || index.back() == stored[position - 1];
    };
    if (kinds[digit.loop] == utils::IteratorType::reduction) {
      isDepthWhole &= continues(depth);
      depth.push_back(digit);
    } else if (usesLoop(read, digit.loop)) {
      batch.push_back({digit});
    } else {
      if (!continues(outputs))
        for (Digit outer : std::exchange(outputs, {}))
          batch.push_back({outer});
      outputs.push_back(digit);
    }
  }
  return !outputs.empty() ||
         (batch.empty() && type.getRank() > 1 && !depth.empty());
}

Value Contraction::getQuantized() const {
  auto dequantize = matrices.value.getDefiningOp<DequantizeOp>();
  if (!dequantize ||
      ArrayRef(matrices.indices) != ArrayRef<Index>{outputs, depth} ||
      (rounding == Rounding::Keep &&
       !dequantize.getType().getElementType().isF32()))
    return {};
  return dequantize.getInput();
}

StringRef Contraction::getObstacle() const {
  if (!isWithinLimits({tokens, depth}) || !isWithinLimits({outputs, depth}) ||
      !isWithinLimits({tokens, outputs}))
    return "a matrix has more than 2^24 rows or columns, or 2^40 elements";
  if (!isWeight(matrices.value))
    return {};
  if (!isDepthWhole)
    return "the axes that are summed over are not adjacent in it";
  if (getExtent(concatenate(batch)) > kMaxWeightsInBatch)
    return "it is a batch of more than 256 matrices";
  return {};
}

namespace {
/// One matrix of a tensor whose last two axes are those of matrices.
struct Slice {
  Slice(TensorBuilder &b, Value tensor, ArrayRef<OpFoldResult> place)
      : tensor(tensor), offsets(place),
        sizes(tensor::getMixedSizes(b, b.getLoc(), tensor)),
        strides(sizes.size(), b.getIndexAttr(1)) {
    offsets.resize(sizes.size(), b.getIndexAttr(0));
    std::fill_n(sizes.begin(), place.size(), b.getIndexAttr(1));
  }

  Value extract(TensorBuilder &b) const {
    auto type = cast<RankedTensorType>(tensor.getType());
    return b.createOrFold<tensor::ExtractSliceOp>(
        type.clone(type.getShape().take_back(2)), tensor, offsets, sizes,
        strides);
  }
  Value insert(TensorBuilder &b, Value matrix) const {
    return tensor::InsertSliceOp::create(b, matrix, tensor, offsets, sizes,
                                         strides);
  }

  Value tensor;
  SmallVector<OpFoldResult> offsets, sizes, strides;
};
} // namespace

static SmallVector<Index> append(ArrayRef<Index> batch, const Index &rows,
                                 const Index &columns) {
  SmallVector<Index> axes(batch);
  axes.append({rows, columns});
  return axes;
}

/// The products, as `[batch..., tokens, outputs]`.
Value Contraction::multiply(
    TensorBuilder &b, function_ref<Value(Value, Value)> multiplyOne) const {
  Index read = concatenate(input.indices);
  auto isRead = [&](const Index &axis) { return usesLoop(read, axis[0].loop); };
  Value lhs = nest.rearrange(
      b, input, append(llvm::filter_to_vector(batch, isRead), tokens, depth));
  Value rhs = nest.rearrange(b, matrices, append(batch, outputs, depth));
  if (batch.empty())
    return multiplyOne(lhs, rhs);

  auto addProduct = [&](ArrayRef<OpFoldResult> place, Value products) {
    SmallVector<OpFoldResult> inputPlace;
    for (auto [axis, offset] : llvm::zip_equal(batch, place))
      if (isRead(axis))
        inputPlace.push_back(offset);
    Value rows = Slice(b, lhs, inputPlace).extract(b);
    Value product = multiplyOne(rows, Slice(b, rhs, place).extract(b));
    return Slice(b, products, place).insert(b, product);
  };
  auto shape =
      llvm::map_to_vector(batch, [](auto &axis) { return getExtent(axis); });
  SmallVector<int64_t> strides = computeStrides(shape);
  Value products = nest.createEmpty(b, append(batch, tokens, outputs),
                                    getElementTypeOrSelf(initial.value));
  if (!isWeight(matrices.value))
    return b.loop(b.index(computeProduct(shape)), products,
                  [&](Expr item, Value carried) {
                    SmallVector<OpFoldResult> place;
                    for (auto [size, stride] : llvm::zip_equal(shape, strides))
                      place.push_back(Value(item / stride % size));
                    return addProduct(place, carried);
                  });
  for (int64_t item : llvm::seq(computeProduct(shape)))
    products = addProduct(
        getAsIndexOpFoldResult(b.getContext(), delinearize(item, strides)),
        products);
  return products;
}

void Contraction::rewrite(SchemeAttr scheme, Activations activations) const {
  linalg::LinalgOp op = nest.getOp();
  // The matmul casts such an axis to its static size, and checks only tokens.
  for (auto [size, index] : llvm::zip_equal(
           cast<ShapedType>(input.value.getType()).getShape(), input.indices))
    if (size != getExtent(index))
      insertRuntimeChecks(op);

  TensorBuilder b(op.getLoc(), op);
  auto type = RankedTensorType::get({getExtent(tokens), getExtent(outputs)},
                                    getElementTypeOrSelf(initial.value));
  Value products = multiply(b, [&](Value rows, Value matrix) -> Value {
    Value quantized = getQuantized();
    return QuantizedMatmulOp::create(
        b, type, rows,
        quantized ? quantized : getOrCreateQuantize(matrix, scheme),
        activations);
  });

  SmallVector<Index> axes = append(batch, tokens, outputs);
  if (getConstant(initial) != 0.0) {
    Value addend = nest.rearrange(b, initial, axes);
    products = linalg::AddOp::create(
                   b, ValueRange{products, addend},
                   ValueRange{nest.createEmpty(b, axes, type.getElementType())})
                   ->getResult(0);
  }
  nest.replace(b, {products, llvm::to_vector<4>(axes)});
}
