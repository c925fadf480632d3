//===- Layers.cpp - Norms and rope as generics ----------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;
using Indexed = TensorBuilder::Indexed;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// `tensor`, indexed by the first loops in order.
static Indexed inOrder(Value tensor) {
  return {tensor,
          llvm::to_vector(llvm::seq<unsigned>(getType(tensor).getRank()))};
}

/// Sums `term` of each element along the last axis.
static Value sumRows(TensorBuilder &b, Value input,
                     function_ref<Expr(Expr)> term) {
  Value zeros = b.fill(
      emptyF32(b, getType(input).getShape().drop_back(), b.size(input, 0)), 0);
  return b.generic(inOrder(input), inOrder(zeros),
                   [&](ArrayRef<Expr> x) { return x[1] + term(x[0].toF32()); });
}

/// Divides rows by their root mean square, multiplies them by `weight` and adds
/// `bias`, if there is one.
template <typename NormOp>
static Value normalize(TensorBuilder &b, NormOp op, Value input, Value weight,
                       ValueRange bias) {
  RankedTensorType type = op.getType();
  unsigned last = type.getRank() - 1;
  Value squares = sumRows(b, input, [](Expr x) { return x * x; });
  SmallVector<Indexed> inputs{
      inOrder(input), inOrder(squares), {weight, {last}}};
  if (!bias.empty())
    inputs.push_back({bias[0], {last}});
  return b.generic(
      inputs, inOrder(b.empty(type, b.size(input, 0))), [&](ArrayRef<Expr> x) {
        Expr factor = computeNormFactor(x[1], type.getDimSize(last),
                                        op.getEpsilon().convertToFloat());
        Expr scaled = x[0].toF32() * factor * x[2].toF32();
        return bias.empty() ? scaled : scaled + x[3].toF32();
      });
}

static Replacements lowerRmsNorm(TensorBuilder &b, RmsNormOp op,
                                 Expanded<RmsNormOp> operands) {
  return {
      {normalize(b, op, operands.getInput()[0], operands.getWeight()[0], {})}};
}

static Replacements lowerLayerNorm(TensorBuilder &b, LayerNormOp op,
                                   Expanded<LayerNormOp> operands) {
  Value input = operands.getInput()[0];
  ArrayRef<int64_t> shape = op.getType().getShape();
  Value sums = sumRows(b, input, [](Expr x) { return x; });
  Value centered = b.generic(
      {inOrder(input), inOrder(sums)},
      inOrder(emptyF32(b, shape, b.size(input, 0))),
      [&](ArrayRef<Expr> x) { return x[0].toF32() - x[1] / shape.back(); });
  return {{normalize(b, op, centered, operands.getWeight()[0],
                     operands.getBias())}};
}

static Replacements lowerRope(TensorBuilder &b, RopeOp op,
                              Expanded<RopeOp> operands) {
  Value input = operands.getInput()[0];
  SmallVector<float> numbers = op.getPairFrequencies();
  int64_t pairs = std::ssize(numbers);
  Value frequencies = arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get(pairs, b.getF32Type()),
                                ArrayRef(numbers)));

  auto rotate = [&](ArrayRef<Expr> x) {
    auto load = [&](Expr element) {
      return b.extract(input, {b.loopIndex(0), b.loopIndex(1), element})
          .toF32();
    };
    // Past the last pair this picks some pair, whose rotation is not used.
    Expr element = b.loopIndex(2);
    Expr pair = (op.getInterleaved() ? element / 2 : element) % pairs;
    Expr first = op.getInterleaved() ? pair * 2 : pair;
    Expr second = first + (op.getInterleaved() ? 1 : pairs);
    Rotation rotation(x[1], b.extract(frequencies, {pair}));
    auto [newFirst, newSecond] = rotation.apply(load(first), load(second));
    Expr rotated = select(equal(element, first), newFirst, newSecond);
    return select(element < 2 * pairs, rotated, x[0].toF32());
  };
  return {
      {b.generic({inOrder(input), inOrder(operands.getPositions()[0])},
                 inOrder(b.empty(op.getType(), b.size(input, 0))), rotate)}};
}

void llm::populateLayerPatterns(const TypeConverter &converter,
                                RewritePatternSet &patterns) {
  addLowering(converter, patterns, lowerRmsNorm);
  addLowering(converter, patterns, lowerLayerNorm);
  addLowering(converter, patterns, lowerRope);
}
