//===- Mask.cpp - Which keys a softmax leaves out -------------------------===//

#include "Mask.h"

#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::llm;

/// The lowest f16, which frontends use for minus infinity.
static constexpr double kHighestHidden = -65504;
/// Adding this much leaves nothing of a score.
static constexpr double kAbsorbing = -1e30;
/// How many ops deep a condition is followed.
static constexpr int kMaxDepth = 8;

namespace {
/// A view of a constant.
struct Table {
  static std::optional<Table> get(Value tensor) {
    DenseIntElementsAttr bits;
    if (matchPattern(tensor, m_Constant(&bits)) &&
        bits.getElementType().isInteger(1))
      return Table{
          StridedView::getRowMajor(bits.getType().getShape()), bits, {}};
    std::optional<WeightView> weight = getWeightView(tensor);
    if (!weight || isa<WeightOp>(weight->root))
      return std::nullopt;
    return Table{
        weight->view,
        {},
        *ConstantData::get(cast<arith::ConstantOp>(weight->root).getValue())};
  }

  double read(int64_t offset) const {
    return bits ? bits.getValues<bool>()[offset] : data.read(offset);
  }

  StridedView view;
  DenseIntElementsAttr bits;
  ConstantData data;
};

/// `token * perToken + key * perKey + constant`.
struct Linear {
  int64_t perToken = 0, perKey = 0, constant = 0;
};

/// Finds a band that holds all the keys that some conditions show.
class BandFinder {
public:
  BandFinder(const Index &token, const Index &key) : token(token), key(key) {}
  void require(Element condition, bool wanted, int depth = kMaxDepth);

  Band band;

private:
  std::optional<Linear> getLinear(const Element &element, int depth) const;
  bool requireComparison(const Element &element, bool wanted);
  bool requireTable(const Element &element, bool wanted);

  Index token, key;
};
} // namespace

Element llm::removeNegations(Element element, bool &wanted) {
  for (const auto &[operand, other] : getPairsOf<arith::XOrIOp>(element)) {
    if (getConstant(other) == 1.0) {
      wanted = !wanted;
      return removeNegations(operand, wanted);
    }
  }
  return element;
}

std::optional<Linear> BandFinder::getLinear(const Element &element,
                                            int depth) const {
  // Narrower integers, or larger constants, might wrap around.
  Element traced = trace(element);
  Type type = getElementTypeOrSelf(traced.value);
  if (depth == 0 || (!type.isIndex() && type.getIntOrFloatBitWidth() < 32))
    return std::nullopt;
  if (std::optional<double> constant = getConstant(traced);
      constant && std::abs(*constant) <= 1 << 22)
    return Linear{0, 0, static_cast<int64_t>(*constant)};
  if (auto op = traced.value.getDefiningOp<linalg::IndexOp>()) {
    const Index &index = traced.indices[op.getDim()];
    if (index.empty())
      return Linear();
    if (index == token || index == key)
      return Linear{index == token, index == key, 0};
  }
  Operation *op = traced.value.getDefiningOp();
  if (!traced.isComputed() ||
      !isa<arith::IndexCastOp, arith::ExtSIOp, arith::AddIOp, arith::SubIOp>(
          op))
    return std::nullopt;
  Linear sum;
  for (auto [position, operand] : llvm::enumerate(traced.getOperands())) {
    std::optional<Linear> term = getLinear(operand, depth - 1);
    if (!term)
      return std::nullopt;
    int64_t sign = position == 1 && isa<arith::SubIOp>(op) ? -1 : 1;
    sum.perToken += sign * term->perToken;
    sum.perKey += sign * term->perKey;
    sum.constant += sign * term->constant;
  }
  return sum;
}

bool BandFinder::requireComparison(const Element &element, bool wanted) {
  using enum arith::CmpIPredicate;
  auto operands = getOperandsOf<arith::CmpIOp>(element);
  if (operands.empty())
    return false;
  arith::CmpIPredicate predicate =
      trace(element).value.getDefiningOp<arith::CmpIOp>().getPredicate();
  if (!wanted)
    predicate = arith::invertPredicate(predicate);
  std::optional<Linear> lesser = getLinear(operands[0], kMaxDepth);
  std::optional<Linear> greater = getLinear(operands[1], kMaxDepth);
  if (!lesser || !greater ||
      !llvm::is_contained({sle, slt, sge, sgt}, predicate))
    return false;
  if (predicate == sge || predicate == sgt)
    std::swap(lesser, greater);

  // The comparison is `slope * (key - token) <= limit`.
  int64_t slope = lesser->perKey - greater->perKey;
  int64_t limit = greater->constant - lesser->constant -
                  (predicate == slt || predicate == sgt);
  if (std::abs(slope) != 1 ||
      (!token.empty() && lesser->perToken - greater->perToken != -slope))
    return false;
  if (slope > 0)
    band.high = std::min(band.high, limit);
  else
    band.low = std::max(band.low, -limit);
  return true;
}

/// The number, if `condition` compares one with zero. Sets `isZero` to whether
/// it is zero where the condition is `wanted`.
static std::optional<Element> getTested(const Element &condition, bool wanted,
                                        bool &isZero) {
  Element traced = trace(condition);
  if (!traced.isComputed()) {
    isZero = wanted == isa<FloatType>(getElementTypeOrSelf(traced.value));
    return traced;
  }
  auto integers = traced.value.getDefiningOp<arith::CmpIOp>();
  auto floats = traced.value.getDefiningOp<arith::CmpFOp>();
  bool isEqual =
      (integers && integers.getPredicate() == arith::CmpIPredicate::eq) ||
      (floats && floats.getPredicate() == arith::CmpFPredicate::OEQ);
  bool isUnequal =
      (integers && integers.getPredicate() == arith::CmpIPredicate::ne) ||
      (floats && floats.getPredicate() == arith::CmpFPredicate::UNE);
  if ((!isEqual && !isUnequal) || getConstant(traced.getOperands()[1]) != 0.0)
    return std::nullopt;
  isZero = wanted == isEqual;
  return trace(traced.getOperands()[0], Rounding::Keep);
}

bool BandFinder::requireTable(const Element &element, bool wanted) {
  bool showsZeros = false;
  std::optional<Element> tested = getTested(element, wanted, showsZeros);
  if (!tested)
    return false;
  const Element &traced = *tested;
  std::optional<Table> table = Table::get(traced.value);
  int64_t tokens = getExtent(token), keys = getExtent(key);
  if (!table || ShapedType::isDynamicShape({tokens, keys}))
    return false;
  int64_t perToken = 0, perKey = 0;
  for (auto [index, stride] :
       llvm::zip_equal(traced.indices, table->view.strides)) {
    if (index.empty())
      continue;
    if (index != token && index != key)
      return false;
    (index == token ? perToken : perKey) = stride;
  }

  int64_t low = keys, high = -tokens, visible = 0;
  for (int64_t t : llvm::seq(tokens)) {
    for (int64_t j : llvm::seq(keys)) {
      bool isZero =
          !table->read(table->view.offset + t * perToken + j * perKey);
      if (isZero != showsZeros)
        continue;
      low = std::min(low, j - t);
      high = std::max(high, j - t);
      ++visible;
    }
  }
  band.low = std::max(band.low, low);
  band.high = std::min(band.high, high);
  for (int64_t t : llvm::seq(tokens))
    visible -= std::max<int64_t>(
        std::min(t + high + 1, keys) - std::max<int64_t>(t + low, 0), 0);
  return visible == 0;
}

void BandFinder::require(Element condition, bool wanted, int depth) {
  condition = removeNegations(condition, wanted);
  bool isBit = getElementTypeOrSelf(condition.value).isInteger(1);
  if (isBit && getConstant(condition) == static_cast<double>(wanted))
    return;
  auto all = wanted ? getOperandsOf<arith::AndIOp>(condition)
                    : getOperandsOf<arith::OrIOp>(condition);
  // Of the opposite op, only one operand may matter.
  for (const auto &[operand, other] :
       wanted ? getPairsOf<arith::OrIOp>(condition)
              : getPairsOf<arith::AndIOp>(condition))
    if (getConstant(other) == static_cast<double>(!wanted))
      all = {operand};
  if (all.empty() || depth == 0) {
    band.isExact &=
        requireComparison(condition, wanted) || requireTable(condition, wanted);
    return;
  }
  for (const Element &operand : all)
    require(operand, wanted, depth - 1);
}

std::optional<Element> Mask::removeSelect(const Element &element, double factor,
                                          bool isAdded) {
  auto operands = getOperandsOf<arith::SelectOp>(element);
  if (operands.empty())
    return std::nullopt;
  for (bool isVisibleIf : {true, false}) {
    double hidden = getConstant(operands[1 + isVisibleIf]).value_or(0) * factor;
    if (hidden <= kHighestHidden) {
      conditions.push_back({operands[0], isVisibleIf, hidden, isAdded});
      return operands[2 - isVisibleIf];
    }
  }
  return std::nullopt;
}

/// Records `bias` if it is 0 wherever it does not hide a key.
bool Mask::addBias(const Element &bias, double factor) {
  if (getConstant(bias) == 0.0)
    return true;
  if (std::optional<Element> rest = removeSelect(bias, factor, true))
    return addBias(*rest, factor);
  Element traced = trace(bias, Rounding::Keep);
  std::optional<Table> table = Table::get(traced.value);
  if (!table)
    return false;
  double hidden = 0;
  bool isTwoValued = true;
  table->view.forEachOffset([&](int64_t offset) {
    if (double value = table->read(offset)) {
      isTwoValued &= !hidden || value == hidden;
      hidden = value;
    }
  });
  if (hidden)
    conditions.push_back({traced, true, hidden * factor, true});
  return isTwoValued && (!hidden || hidden * factor <= kHighestHidden);
}

std::optional<Element> Mask::removeStep(const Element &score, double factor) {
  if (std::optional<Element> rest = removeSelect(score, factor, false))
    return rest;
  size_t known = conditions.size();
  for (auto [rest, bias] : getPairsOf<arith::AddFOp>(score)) {
    if (addBias(bias, factor))
      return rest;
    conditions.truncate(known);
  }
  return std::nullopt;
}

bool Mask::usesLoop(unsigned loop) const {
  return llvm::any_of(conditions, [&](const Condition &condition) {
    return llm::usesLoop(getDigits(condition.element), loop);
  });
}

bool Mask::isInfinite() const {
  return llvm::all_of(conditions, [](const Condition &condition) {
    return std::isinf(condition.hiddenScore);
  });
}

bool Mask::isUniform() const {
  const Condition &first = conditions.front();
  if (!std::isfinite(first.hiddenScore))
    return false;
  if (conditions.size() == 1 && first.hiddenScore <= kAbsorbing)
    return true;
  return llvm::all_of(conditions, [&](const Condition &condition) {
    return !condition.isAdded && condition.hiddenScore == first.hiddenScore;
  });
}

Band Mask::getBand(const Index &token, const Index &key) const {
  BandFinder finder(token, key);
  for (const Condition &condition : conditions)
    finder.require(condition.element, condition.isVisibleIf);
  return finder.band;
}

Value Mask::materialize(TensorBuilder &b, const LoopNest &nest,
                        const Index &token, const Index &key) const {
  SmallVector<TensorBuilder::Indexed> inputs;
  for (const Condition &condition : conditions) {
    Value input = nest.materialize(b, condition.element, {token, key});
    if (!input)
      return {};
    inputs.push_back({input, {0, 1}});
  }
  Value empty = nest.createEmpty(b, {token, key}, b.getI1Type());
  return b.generic(inputs, {empty, {0, 1}}, [&](ArrayRef<Expr> elements) {
    Expr yes = Expr::constant(b, b.getI1Type(), 1), visible = yes;
    for (auto [condition, element] : llvm::zip(conditions, elements)) {
      Expr holds = element.isFloat() ? equal(element, 0) : element;
      visible = visible & (condition.isVisibleIf ? holds : holds ^ yes);
    }
    return visible;
  });
}
