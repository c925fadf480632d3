//===- RaiseNorm.cpp - Recognize RMS norm ---------------------------------===//

#include "Raise.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// `input / sqrt(mean(input^2) + epsilon)`, with the mean along `axis`.
struct Norm {
  Element input;
  Index axis;
  double epsilon = 0;
  std::optional<Element> weight;
};
} // namespace

/// The base, if `element` is that to the power of `exponent`.
static std::optional<Element> getBase(const Element &element, double exponent) {
  for (auto operands : {getOperandsOf<math::FPowIOp>(element),
                        getOperandsOf<math::PowFOp>(element)})
    if (!operands.empty() && getConstant(operands[1]) == exponent)
      return operands[0];
  return std::nullopt;
}

static std::optional<Element> getSquared(const Element &element) {
  auto factors = getOperandsOf<arith::MulFOp>(element);
  if (!factors.empty() && isSame(factors[0], factors[1]))
    return factors[0];
  return getBase(element, 2);
}

/// The ways in which `element` is `first / sqrt(second)`.
static SmallVector<std::pair<Element, Element>, 2>
getQuotientsByRoot(const Element &element) {
  SmallVector<std::pair<Element, Element>, 2> found;
  if (auto quotient = getOperandsOf<arith::DivFOp>(element); !quotient.empty())
    for (const Element &radicand : getOperandsOf<math::SqrtOp>(quotient[1]))
      found.emplace_back(quotient[0], radicand);
  for (const auto &[dividend, inverse] : getPairsOf<arith::MulFOp>(element)) {
    auto radicands = getOperandsOf<math::RsqrtOp>(inverse);
    auto quotient = getOperandsOf<arith::DivFOp>(inverse);
    if (!quotient.empty() && getConstant(quotient[0]) == 1.0)
      radicands = getOperandsOf<math::SqrtOp>(quotient[1]);
    if (std::optional<Element> base = getBase(inverse, -0.5))
      radicands = {*base};
    for (const Element &radicand : radicands)
      found.emplace_back(dividend, radicand);
  }
  return found;
}

/// Matches `mean(input^2) + epsilon`.
static std::optional<Norm> matchMeanSquare(const LoopNest &nest, Element mean) {
  Norm norm;
  for (const auto &[rest, addend] : getPairsOf<arith::AddFOp>(mean)) {
    if (std::optional<double> epsilon = getConstant(addend)) {
      norm.epsilon = *epsilon;
      mean = rest;
    }
  }
  double factor = 1;
  std::optional<Reduction> sum = Reduction::match(removeScale(mean, factor));
  if (!sum || !sum->is<arith::AddFOp>(0) || !std::isfinite(norm.epsilon) ||
      norm.epsilon < 0)
    return std::nullopt;

  for (Digit digit : concatenate(nest.getResult().indices))
    if (!usesLoop(concatenate(sum->initial.indices), digit.loop))
      norm.axis.push_back(digit);
  if (norm.axis.size() != 1 || ShapedType::isDynamic(getExtent(norm.axis)))
    return std::nullopt;
  std::optional<Element> term = sum->getTerm(norm.axis);
  std::optional<Element> input =
      term ? getSquared(removeScale(*term, factor)) : std::nullopt;
  // The reciprocal of the size may have been rounded.
  if (!input || std::abs(factor * getExtent(norm.axis) - 1) >
                    std::numeric_limits<float>::epsilon())
    return std::nullopt;
  norm.input = *input;
  return norm;
}

static bool variesOnlyAlong(const Element &element, const Index &axis) {
  return llvm::all_of(getDigits(element),
                      [&](Digit digit) { return usesLoop(axis, digit.loop); });
}

/// Matches a norm that has no weight, or has it on the input.
static std::optional<Norm> matchQuotient(const LoopNest &nest,
                                         const Element &element) {
  for (const auto &[dividend, radicand] : getQuotientsByRoot(element)) {
    std::optional<Norm> norm = matchMeanSquare(nest, radicand);
    if (!norm)
      continue;
    if (isSame(dividend, norm->input))
      return norm;
    for (const auto &[input, weight] : getPairsOf<arith::MulFOp>(dividend)) {
      norm->weight = weight;
      if (isSame(input, norm->input) && variesOnlyAlong(weight, norm->axis))
        return norm;
    }
  }
  return std::nullopt;
}

static std::optional<Norm> matchNorm(const LoopNest &nest) {
  for (const auto &[rest, weight] :
       getPairsOf<arith::MulFOp>(nest.getResult())) {
    std::optional<Norm> norm = matchQuotient(nest, rest);
    // A constant factor may be attention's scale, or follow the real weight.
    if (norm && !norm->weight && variesOnlyAlong(weight, norm->axis) &&
        !getDigits(weight).empty()) {
      norm->weight = weight;
      return norm;
    }
  }
  return matchQuotient(nest, nest.getResult());
}

LogicalResult llm::raiseRmsNorm(const LoopNest &nest) {
  linalg::LinalgOp op = nest.getOp();
  // An op that only copies a norm leaves it to the one that computes it.
  Element result = trace(nest.getResult());
  if (!result.isComputed() || result.value.getParentBlock() != op.getBlock())
    return failure();
  std::optional<Norm> norm = matchNorm(nest);
  if (!norm)
    return failure();

  Index rows = concatenate(nest.getResult().indices);
  llvm::erase(rows, norm->axis[0]);
  SmallVector<Index, 4> axes{rows, norm->axis};
  if (!isWithinLimits(axes))
    return failure();
  TensorBuilder b(op.getLoc(), op);
  Value input = nest.materialize(b, norm->input, axes);
  Value weight =
      norm->weight ? nest.materialize(b, *norm->weight, norm->axis)
                   : b.fill(nest.createEmpty(b, norm->axis, b.getF32Type()), 1);
  if (!input || !weight)
    return failure();
  if (getElementTypeOrSelf(input) != getElementTypeOrSelf(op->getResult(0)))
    input = b.convertElements(input, b.getF32Type());
  Value normalized =
      RmsNormOp::create(b, input.getType(), input, weight,
                        b.getF32FloatAttr(static_cast<float>(norm->epsilon)));
  nest.replace(b, {normalized, axes});
  return success();
}
