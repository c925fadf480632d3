//===- Element.cpp - What an element of a tensor is computed from ---------===//

#include "Element.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::llm;

/// How many ops deep a formula is followed where its operands may be shared.
static constexpr int kMaxDepth = 8;

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

int64_t llm::getExtent(ArrayRef<Digit> index) {
  int64_t extent = 1;
  for (Digit digit : index) {
    if (ShapedType::isDynamic(digit.size))
      return ShapedType::kDynamic;
    extent *= digit.size;
  }
  return extent;
}

Index llm::concatenate(ArrayRef<Index> indices) {
  Index digits;
  for (const Index &index : indices)
    digits.append(index);
  return digits;
}

bool llm::usesLoop(ArrayRef<Digit> digits, unsigned loop) {
  return llvm::any_of(digits, [&](Digit digit) { return digit.loop == loop; });
}

Index llm::join(ArrayRef<Index> indices) {
  Index joined;
  for (Digit digit : concatenate(indices)) {
    if (!joined.empty() && joined.back().loop == digit.loop &&
        joined.back().stride == digit.stride * digit.size)
      digit.size *= joined.pop_back_val().size;
    joined.push_back(digit);
  }
  return joined;
}

/// Spreads `index` over the axes, of sizes `shape`, that were collapsed into
/// its own. Fails if a digit would straddle two of them unevenly.
static bool split(Index index, ArrayRef<int64_t> shape,
                  MutableArrayRef<Index> parts) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && llvm::all_of(shape.take_front(axis),
                                         [](int64_t n) { return n == 1; })) {
      parts[axis] = index;
      return true;
    }
    for (int64_t rest = shape[axis]; rest != 1;) {
      if (rest < 1 || index.empty() || ShapedType::isDynamic(index.back().size))
        return false;
      Digit last = index.pop_back_val();
      int64_t taken = std::min(rest, last.size);
      if (rest % taken || last.size % taken)
        return false;
      parts[axis].insert(parts[axis].begin(), {last.loop, last.stride, taken});
      if (taken < last.size)
        index.push_back({last.loop, last.stride * taken, last.size / taken});
      rest /= taken;
    }
  }
  return index.empty();
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static bool isInBody(Value value) {
  return isa<linalg::LinalgOp>(value.getParentBlock()->getParentOp());
}

bool Element::isComputed() const {
  Operation *op = value.getDefiningOp();
  return op && isInBody(value) && op->getNumResults() == 1 &&
         op->getNumRegions() == 0 && !isa<linalg::IndexOp>(op) &&
         isMemoryEffectFree(op) && !isa<ShapedType>(value.getType()) &&
         llvm::none_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>);
}

Element Element::getPeer(Value other) const {
  return isInBody(other) ? Element{other, indices} : Element{other, {}};
}

SmallVector<Element, 3> Element::getOperands() const {
  return llvm::map_to_vector<3>(
      value.getDefiningOp()->getOperands(),
      [&](Value operand) { return getPeer(operand); });
}

bool llm::isComputeType(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type>(type);
}

bool llm::isTraceable(linalg::LinalgOp op) {
  if (!op || !op.hasPureTensorSemantics())
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    auto type = dyn_cast<RankedTensorType>(operand.get().getType());
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (type &&
         (type.getEncoding() || llvm::is_contained(type.getShape(), 0))))
      return false;
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (!isa<AffineDimExpr>(index) && type.getDimSize(axis) != 1)
        return false;
    if (!op.isDpsInit(&operand))
      continue;
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      if (map.isFunctionOfDim(loop) != (kind == utils::IteratorType::parallel))
        return false;
  }
  return true;
}

/// The scalar that a linalg op yields for `element` of its result.
static std::optional<Element> getYielded(const Element &element) {
  auto op = element.value.getDefiningOp<linalg::LinalgOp>();
  if (!isTraceable(op))
    return std::nullopt;
  auto result = cast<OpResult>(element.value);
  Element iteration{{}, SmallVector<Index, 4>(op.getNumLoops())};
  for (auto [expr, index] :
       llvm::zip_equal(op.getIndexingMapMatchingResult(result).getResults(),
                       element.indices))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      iteration.indices[loop.getPosition()] = index;
  return iteration.getPeer(
      op.getBlock()->getTerminator()->getOperand(result.getResultNumber()));
}

/// The element of an operand that `argument` of a linalg body stands for.
static std::optional<Element> getLoaded(BlockArgument argument,
                                        ArrayRef<Index> loops) {
  auto op = cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
  OpOperand *operand =
      op.getOpOperandsMatchingBBargs()[argument.getArgNumber()];
  if (op.isDpsInit(operand) && op.getNumReductionLoops())
    return std::nullopt;
  Element loaded{operand->get(), {}};
  for (AffineExpr expr : op.getMatchingIndexingMap(operand).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    loaded.indices.push_back(loop ? loops[loop.getPosition()] : Index());
  }
  return loaded;
}

static std::optional<Element> getOriginalOfTensor(const Element &element) {
  ArrayRef<Index> indices = element.indices;
  if (auto expand = element.value.getDefiningOp<tensor::ExpandShapeOp>()) {
    Element source{expand.getSrc(), {}};
    for (const ReassociationIndices &axes : expand.getReassociationIndices())
      source.indices.push_back(join(indices.slice(axes[0], axes.size())));
    return source;
  }
  if (auto collapse = element.value.getDefiningOp<tensor::CollapseShapeOp>()) {
    ArrayRef<int64_t> shape = collapse.getSrcType().getShape();
    Element source{collapse.getSrc(), SmallVector<Index, 4>(shape.size())};
    for (auto [axes, index] :
         llvm::zip_equal(collapse.getReassociationIndices(), indices))
      if (!split(index, shape.slice(axes[0], axes.size()),
                 MutableArrayRef(source.indices).slice(axes[0], axes.size())))
        return std::nullopt;
    return source;
  }
  if (auto cast = element.value.getDefiningOp<tensor::CastOp>();
      cast && cast.getSource().getType().hasRank())
    return Element{cast.getSource(), element.indices};
  auto op = element.value.getDefiningOp<linalg::LinalgOp>();
  return op && op.isAllParallelLoops() ? getYielded(element) : std::nullopt;
}

std::optional<Element> llm::getOriginal(const Element &element,
                                        Rounding rounding) {
  if (element.isTensor())
    return getOriginalOfTensor(element);
  if (auto argument = dyn_cast<BlockArgument>(element.value))
    return isInBody(argument) ? getLoaded(argument, element.indices)
                              : std::nullopt;
  Operation *op = element.value.getDefiningOp();
  bool rounds = isa<arith::TruncFOp>(op) && rounding == Rounding::Drop &&
                isComputeType(element.value.getType());
  if ((rounds || isa<arith::ExtFOp>(op)) &&
      isComputeType(op->getOperand(0).getType()))
    return element.getPeer(op->getOperand(0));
  return std::nullopt;
}

Element llm::trace(Element element, Rounding rounding) {
  while (std::optional<Element> original = getOriginal(element, rounding))
    element = *original;
  return element;
}

Element llm::getSource(const Element &element) {
  Element source = element;
  for (std::optional<Element> next = element; next;
       next = getOriginal(*next, Rounding::Keep))
    if (next->isTensor() || !source.isTensor())
      source = *next;
  return source;
}

static Index collectDigits(const Element &element, int depth) {
  Element source = getSource(element);
  if (auto index = source.value.getDefiningOp<linalg::IndexOp>())
    return source.indices[index.getDim()];
  if (depth == 0 || !source.isComputed())
    return concatenate(source.indices);
  Index digits;
  for (const Element &operand : source.getOperands())
    digits.append(collectDigits(operand, depth - 1));
  return digits;
}

Index llm::getDigits(const Element &element) {
  return collectDigits(element, kMaxDepth);
}

std::optional<double> llm::getConstant(const Element &element) {
  Element traced = trace(element, Rounding::Keep);
  APFloat real(0.0);
  APInt integer;
  bool losesInfo = false;
  if (matchPattern(traced.value, m_ConstantInt(&integer)))
    return integer.roundToDouble(/*isSigned=*/integer.getBitWidth() > 1);
  if (auto round = traced.value.getDefiningOp<arith::TruncFOp>();
      round && !traced.isTensor()) {
    std::optional<double> wide = getConstant(traced.getPeer(round.getIn()));
    if (!wide)
      return std::nullopt;
    real = APFloat(*wide);
    real.convert(cast<FloatType>(round.getType()).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &losesInfo);
  } else if (!matchPattern(traced.value, m_ConstantFloat(&real))) {
    return std::nullopt;
  }
  real.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &losesInfo);
  return real.convertToDouble();
}

static bool compare(const Element &lhs, const Element &rhs, int depth) {
  Element left = trace(lhs), right = trace(rhs);
  if (left == right)
    return true;
  if (auto index = left.value.getDefiningOp<linalg::IndexOp>()) {
    auto other = right.value.getDefiningOp<linalg::IndexOp>();
    return other &&
           left.indices[index.getDim()] == right.indices[other.getDim()];
  }
  if (depth == 0 || !left.isComputed() || !right.isComputed() ||
      !OperationEquivalence::isEquivalentTo(
          left.value.getDefiningOp(), right.value.getDefiningOp(),
          OperationEquivalence::ignoreValueEquivalence,
          /*markEquivalent=*/nullptr, OperationEquivalence::IgnoreLocations))
    return false;
  return llvm::equal(left.getOperands(), right.getOperands(),
                     [&](const Element &a, const Element &b) {
                       return compare(a, b, depth - 1);
                     });
}

bool llm::isSame(const Element &lhs, const Element &rhs) {
  return compare(lhs, rhs, kMaxDepth);
}

Element llm::removeScale(Element element, double &factor) {
  while (true) {
    auto candidates = getPairsOf<arith::MulFOp>(element);
    auto quotient = getOperandsOf<arith::DivFOp>(element);
    if (!quotient.empty())
      candidates.emplace_back(quotient[0], quotient[1]);
    auto *scaled = llvm::find_if(candidates, [](const auto &candidate) {
      return std::isnormal(getConstant(candidate.second).value_or(0));
    });
    if (scaled == candidates.end())
      return element;
    double constant = *getConstant(scaled->second);
    factor *= quotient.empty() ? constant : 1 / constant;
    element = scaled->first;
  }
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

std::optional<Reduction> Reduction::match(const Element &element) {
  Element result = trace(element);
  std::optional<Element> yielded = getYielded(result);
  if (!yielded || !yielded->isComputed())
    return std::nullopt;
  auto op = result.value.getDefiningOp<linalg::LinalgOp>();
  OpOperand *init =
      op.getDpsInitOperand(cast<OpResult>(result.value).getResultNumber());
  Operation *combiner = yielded->value.getDefiningOp();
  if (combiner->getNumOperands() != 2)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    if (combiner->getOperand(side) != op.getMatchingBlockArgument(init))
      continue;
    Reduction reduction{op,
                        combiner,
                        {init->get(), result.indices},
                        {combiner->getOperand(1 - side), yielded->indices},
                        {}};
    op.getReductionDims(reduction.reduced);
    return reduction;
  }
  return std::nullopt;
}

std::optional<Element> Reduction::getTerm(const Index &index) const {
  int64_t size = linalg::LinalgOp(op).getStaticLoopRanges()[reduced[0]];
  int64_t extent = getExtent(index);
  if (index.empty() || usesLoop(concatenate(term.indices), index[0].loop) ||
      (size != extent && ShapedType::isStaticShape({size, extent})))
    return std::nullopt;
  Element iteration = term;
  iteration.indices[reduced[0]] = index;
  return iteration.getPeer(term.value);
}
