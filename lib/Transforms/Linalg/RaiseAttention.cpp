//===- RaiseAttention.cpp - Recognize softmax attention -------------------===//

#include "Mask.h"
#include "Raise.h"

#include "LLMDialect/IR/Shapes.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

namespace {
/// Works back from the product of some weights and the values. The op's one
/// reduced loop counts keys.
class AttentionRaiser {
public:
  AttentionRaiser(LoopNest nest, const Index &key)
      : nest(std::move(nest)), key(key),
        b(this->nest.getOp().getLoc(), this->nest.getOp()) {}

  /// Fails unless `weights` is a softmax over the keys.
  LogicalResult matchSoftmax(const Element &weights);
  LogicalResult raise(const Element &weights, const Element &values);

private:
  std::optional<Element> matchExponentials(const Element &weights);
  bool isAllHidden(Element condition, bool wanted) const;
  LogicalResult matchScore();
  LogicalResult assignLoops(const Element &weights, const Element &values);
  LogicalResult chooseMask();
  Value fillBlindRows(Value tensor, double number);
  LogicalResult decline(StringRef reason) const {
    emitRemark(b.getLoc(), "this attention is not raised: ") << reason;
    return failure();
  }

  LoopNest nest;
  Index key, token, depth, feature, kvHeads, heads;
  TensorBuilder b;
  Element score, queries, keys;
  /// Whether a query that sees no key gives zeros.
  bool isGuarded = false;
  /// Whether the greatest score is subtracted, so that low ones do not vanish.
  bool isShifted = true;
  double scale = 1, softCap = 0;

  Mask mask;
  bool isCausal = false;
  int64_t window = 0;
  Value visible, seesAny;
};
} // namespace

/// The score, if `weights` is `exp(score) / sum(exp(score))`, where the
/// greatest score may first be subtracted.
std::optional<Element>
AttentionRaiser::matchExponentials(const Element &weights) {
  auto quotient = getOperandsOf<arith::DivFOp>(weights);
  for (const auto &[factor, inverse] : getPairsOf<arith::MulFOp>(weights))
    if (auto operands = getOperandsOf<arith::DivFOp>(inverse);
        !operands.empty() && getConstant(operands[0]) == 1.0)
      quotient = {factor, operands[1]};
  if (quotient.empty())
    return std::nullopt;
  std::optional<Reduction> sum = Reduction::match(quotient[1]);
  std::optional<Element> term =
      sum && sum->is<arith::AddFOp>(0) ? sum->getTerm(key) : std::nullopt;
  auto exponent = getOperandsOf<math::ExpOp>(quotient[0]);
  if (!term || exponent.empty() || !isSame(*term, quotient[0]))
    return std::nullopt;

  auto difference = getOperandsOf<arith::SubFOp>(exponent[0]);
  isShifted = !difference.empty();
  if (!isShifted)
    return exponent[0];
  std::optional<Reduction> max = Reduction::match(difference[1]);
  if (!max || !isa<arith::MaximumFOp, arith::MaxNumFOp>(max->combiner) ||
      max->reduced.size() != 1)
    return std::nullopt;
  // Upstream starts `maxnumf` from NaN, and others from the lowest float.
  double initial = getConstant(max->initial).value_or(0);
  if (initial > std::numeric_limits<float>::lowest() ||
      (std::isnan(initial) && !isa<arith::MaxNumFOp>(max->combiner)))
    return std::nullopt;
  term = max->getTerm(key);
  if (!term || !isSame(*term, difference[0]))
    return std::nullopt;
  return difference[0];
}

/// Whether `condition` is `wanted` just where every score is minus infinity.
bool AttentionRaiser::isAllHidden(Element condition, bool wanted) const {
  std::optional<Reduction> all =
      Reduction::match(removeNegations(condition, wanted));
  if (!all || !(wanted ? all->is<arith::AndIOp>(1) : all->is<arith::OrIOp>(0)))
    return false;
  std::optional<Element> term = all->getTerm(key);
  if (!term)
    return false;
  Element test = trace(removeNegations(*term, wanted));
  for (const auto &[tested, constant] : getPairsOf<arith::CmpFOp>(test))
    if (test.value.getDefiningOp<arith::CmpFOp>().getPredicate() ==
            (wanted ? arith::CmpFPredicate::OEQ : arith::CmpFPredicate::UNE) &&
        getConstant(constant) == -kInfinity && isSame(tested, score))
      return true;
  return false;
}

LogicalResult AttentionRaiser::matchSoftmax(const Element &weights) {
  if (auto choice = getOperandsOf<arith::SelectOp>(weights); !choice.empty()) {
    bool isZeroIf = getConstant(choice[1]) == 0.0;
    return success(!std::exchange(isGuarded, true) &&
                   getConstant(choice[2 - isZeroIf]) == 0.0 &&
                   succeeded(matchSoftmax(choice[1 + isZeroIf])) &&
                   isAllHidden(choice[0], isZeroIf));
  }
  Element traced = trace(weights);
  if (auto softmax = traced.value.getDefiningOp<linalg::SoftmaxOp>()) {
    score = {softmax.getInput(), traced.indices};
    return success(traced.indices[softmax.getDimension()] == key);
  }
  std::optional<Element> found = matchExponentials(weights);
  score = found.value_or(Element());
  return success(found.has_value());
}

LogicalResult AttentionRaiser::matchScore() {
  Element dot = removeScale(score, scale);
  while (scale > 0) {
    std::optional<Element> rest = mask.removeStep(dot, scale);
    if (!rest)
      break;
    dot = removeScale(*rest, scale);
  }
  if (auto capped = getOperandsOf<math::TanhOp>(dot);
      !capped.empty() && scale > 0) {
    softCap = scale;
    dot = removeScale(capped[0], scale);
  }

  constexpr StringLiteral kNoProduct =
      "its scores are not dot products with only a constant scale, a soft cap, "
      "and a mask of booleans or of constants";
  std::optional<Reduction> sum = Reduction::match(dot);
  if (!sum || !sum->is<arith::AddFOp>(0))
    return decline(kNoProduct);
  depth = nest.addLoop(sum->op, sum->reduced[0]);
  std::optional<Element> term = sum->getTerm(depth);
  if (!term)
    return decline(kNoProduct);
  for (const auto &[lhs, rhs] :
       getPairsOf<arith::MulFOp>(removeScale(*term, scale))) {
    if (usesLoop(getDigits(lhs), key[0].loop))
      continue;
    queries = removeScale(lhs, scale);
    keys = removeScale(rhs, scale);
    if (std::isnormal(static_cast<float>(scale)) &&
        (!softCap || std::isnormal(static_cast<float>(softCap))))
      return success();
    break;
  }
  return decline(kNoProduct);
}

LogicalResult AttentionRaiser::assignLoops(const Element &weights,
                                           const Element &values) {
  Index shared = concatenate({getDigits(keys), getDigits(values)});
  Index weighted = getDigits(weights), rows;
  for (Digit digit : concatenate(nest.getResult().indices))
    (usesLoop(weighted, digit.loop) ? rows : feature).push_back(digit);

  // Heads that share their keys look like tokens, but for the mask.
  auto rank = [&](Digit digit) {
    return std::pair(ShapedType::isDynamic(digit.size),
                     mask.usesLoop(digit.loop));
  };
  for (Digit digit : rows)
    if (!usesLoop(shared, digit.loop) &&
        (token.empty() || rank(digit) >= rank(token[0])))
      token = {digit};
  if (!token.empty())
    llvm::erase(rows, token[0]);

  // A batch counts as more heads. Those of one KV head must be consecutive.
  Index group;
  for (Digit digit : refine(rows, shared).value_or(rows)) {
    bool isShared = llvm::any_of(shared, [&](Digit other) {
      return other.loop == digit.loop &&
             (ShapedType::isDynamic(digit.size) ||
              (other.stride < digit.stride * digit.size &&
               digit.stride < other.stride * other.size));
    });
    (isShared ? kvHeads : group).push_back(digit);
  }
  heads = join({kvHeads, group});
  if (ShapedType::isDynamicShape({getExtent(heads), getExtent(depth)}))
    return decline("its batch, heads and head size are not all static");
  if (getExtent(feature) != getExtent(depth))
    return decline("its keys and values differ in size");
  if (getExtent(depth) > kMaxHeadSize ||
      !isWithinLimits({token, heads, depth}) ||
      !isWithinLimits({key, kvHeads, depth}) || !isWithinLimits({token, key}))
    return decline("it is beyond the limits of llm.attention");
  return success();
}

LogicalResult AttentionRaiser::chooseMask() {
  if (mask.empty())
    return success();
  Band band = mask.getBand(token, key);
  int64_t tokens = getExtent(token);
  bool isStatic = ShapedType::isStaticShape({tokens, getExtent(key)});
  int64_t earlierKeys = isStatic ? getExtent(key) - tokens : 0;
  if (isStatic) {
    band.high = std::min(band.high, getExtent(key) - 1);
    if (band.low <= 1 - tokens)
      band.low = -Band::kUnbounded;
  }
  bool hasWindow = band.low != -Band::kUnbounded;
  if (band.isExact && isStatic && !hasWindow && band.high == getExtent(key) - 1)
    return success();
  // Every query then sees at least its own key.
  isCausal = (isStatic || nest.haveSameSize(token, key)) && earlierKeys >= 0 &&
             band.high == earlierKeys && band.low <= band.high;
  if (isCausal && hasWindow)
    window = band.high - band.low + 1;
  if (isCausal && band.isExact)
    return success();

  if (!mask.isInfinite() && !(mask.isUniform() && isShifted))
    return decline("it differs from llm.attention where a query sees no key");
  visible = mask.materialize(b, nest, token, key);
  if (!visible)
    return decline("its mask differs between heads, or within the batch");
  if (mask.isInfinite() && isGuarded)
    return success();

  // A sum over no keys at all is zero, as it is in llm.attention.
  Value initial =
      linalg::FillOp::create(b, Value(equal(b.size(visible, 1), 0)),
                             nest.createEmpty(b, token, b.getI1Type()))
          .getResult(0);
  seesAny = b.generic({{visible, {0, 1}}}, {initial, {0}},
                      [](ArrayRef<Expr> x) { return x[0] | x[1]; });
  if (mask.isInfinite())
    return success();
  isCausal = false;
  window = 0;
  visible =
      b.generic({{seesAny, {0}}}, {visible, {0, 1}},
                [](ArrayRef<Expr> x) { return select(x[0], x[1], x[0] ^ 1); });
  return success();
}

Value AttentionRaiser::fillBlindRows(Value tensor, double number) {
  Value empty =
      nest.createEmpty(b, {token, heads, depth}, getElementTypeOrSelf(tensor));
  return b.generic(
      {{seesAny, {0}}, {tensor, {0, 1, 2}}}, {empty, {0, 1, 2}},
      [&](ArrayRef<Expr> x) { return select(x[0], x[1], number); });
}

LogicalResult AttentionRaiser::raise(const Element &weights,
                                     const Element &values) {
  if (failed(matchScore()) || failed(assignLoops(weights, values)) ||
      failed(chooseMask()))
    return failure();
  Value q = nest.materialize(b, queries, {token, heads, depth});
  Value k = nest.materialize(b, keys, {key, kvHeads, depth});
  Value v = nest.materialize(b, values, {key, kvHeads, feature});
  if (!q || !k || !v)
    return decline("its queries, keys and values do not form whole heads");
  if (getElementTypeOrSelf(q) != getElementTypeOrSelf(nest.getResult().value))
    q = b.convertElements(q, b.getF32Type());

  // llm.attention gives zeros for a query that sees no key. A softmax of equal
  // scores takes the mean, as a query of zeros does, and one of infinities NaN.
  if (seesAny && !mask.isInfinite())
    q = fillBlindRows(q, 0);
  auto getFloat = [&](double number) {
    return number ? b.getF32FloatAttr(static_cast<float>(number)) : FloatAttr();
  };
  Value result = AttentionOp::create(
      b, q.getType(), q, k, v, /*cache=*/Value(), /*page_table=*/Value(),
      /*sequences=*/Value(), /*positions=*/Value(), visible, isCausal,
      window ? b.getI32IntegerAttr(static_cast<int32_t>(window))
             : IntegerAttr(),
      getFloat(scale), getFloat(softCap));
  if (seesAny && mask.isInfinite())
    result = fillBlindRows(result, std::numeric_limits<double>::quiet_NaN());
  nest.replace(b, {result, {token, heads, feature}});
  return success();
}

LogicalResult llm::raiseAttention(const LoopNest &nest) {
  std::optional<Reduction> sum = nest.getOp().getNumReductionLoops()
                                     ? Reduction::match(nest.getResult())
                                     : std::nullopt;
  if (!sum || !sum->is<arith::AddFOp>(0))
    return failure();
  Index key = nest.getIndex(sum->reduced[0]);
  std::optional<Element> term = sum->getTerm(key);
  if (!term)
    return failure();
  for (const auto &[weights, values] : getPairsOf<arith::MulFOp>(*term)) {
    AttentionRaiser raiser(nest, key);
    if (succeeded(raiser.matchSoftmax(weights)))
      return raiser.raise(weights, values);
  }
  return failure();
}
