//===- DynamicShapes.cpp - Undo what frontends do for unknown sizes -------===//

#include "Raise.h"

#include "../SizeResolver.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::llm;

static Value skipIndexCast(Value size) {
  auto cast = size.getDefiningOp<arith::IndexCastOp>();
  return cast && size.getType().isInteger(64) ? cast.getIn() : size;
}

/// PyTorch's negative sizes stand for others, but no tensor has one.
static LogicalResult foldSignOfSize(arith::CmpIOp op,
                                    PatternRewriter &rewriter) {
  bool isTrue = op.getPredicate() == arith::CmpIPredicate::sge;
  if ((!isTrue && op.getPredicate() != arith::CmpIPredicate::slt) ||
      !matchPattern(op.getRhs(), m_Zero()) ||
      !skipIndexCast(op.getLhs()).getDefiningOp<tensor::DimOp>())
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantOp>(op,
                                                 rewriter.getBoolAttr(isTrue));
  return success();
}

/// After an assertion that two sizes are equal, uses only one: the earlier of
/// those that are read from a tensor.
static void unifySizes(cf::AssertOp op, DominanceInfo &dominance) {
  auto equal = op.getArg().getDefiningOp<arith::CmpIOp>();
  if (!equal || equal.getPredicate() != arith::CmpIPredicate::eq)
    return;
  Value kept = skipIndexCast(equal.getLhs());
  Value dropped = skipIndexCast(equal.getRhs());
  auto other = dropped.getDefiningOp<tensor::DimOp>();
  auto dim = kept.getDefiningOp<tensor::DimOp>();
  if ((!dim && !other) || kept == dropped ||
      kept.getType() != dropped.getType())
    return;
  if (!dim || (other && dominance.properlyDominates(dropped, dim)))
    std::swap(kept, dropped);
  dropped.replaceUsesWithIf(kept, [&](OpOperand &use) {
    return dominance.properlyDominates(op, use.getOwner());
  });
}

/// Rewrites a reshape of static leading axes, which keeps all the others.
static bool simplifyReshape(tensor::ReshapeOp op) {
  SizeResolver sizes(/*listener=*/nullptr);
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  auto shape = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!from || !to || !shape)
    return false;
  ArrayRef<int64_t> before = from.getShape(), after = to.getShape();
  for (;
       ShapedType::isDynamicShape(before) || ShapedType::isDynamicShape(after);
       before = before.drop_back(), after = after.drop_back())
    if (before.size() < 2 || after.size() < 2 ||
        before.back() != after.back() ||
        sizes.getSize(op.getSource(), std::ssize(before) - 1) !=
            sizes.simplify(skipIndexCast(shape.getOperand(after.size() - 1))))
      return false;
  if (before.empty() || after.empty() ||
      ShapedType::getNumElements(before) != ShapedType::getNumElements(after))
    return false;

  auto groupFirst = [](int64_t count, int64_t rank) {
    SmallVector<ReassociationIndices> groups{
        llvm::to_vector<2>(llvm::seq(count))};
    for (int64_t axis : llvm::seq(count, rank))
      groups.push_back({axis});
    return groups;
  };
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> outputShape =
      getAsIndexOpFoldResult(b.getContext(), after);
  for (int64_t axis : llvm::seq(std::ssize(before), from.getRank()))
    outputShape.push_back(sizes.getSize(op.getSource(), axis));
  Value flat = b.createOrFold<tensor::CollapseShapeOp>(
      op.getSource(), groupFirst(std::ssize(before), from.getRank()));
  op.replaceAllUsesWith(b.createOrFold<tensor::ExpandShapeOp>(
      to, flat, groupFirst(std::ssize(after), to.getRank()), outputShape));
  return true;
}

/// The loop of `op` that `index` counts, which must have the size `size`.
static std::optional<unsigned> getLoop(linalg::GenericOp op, Value index,
                                       OpFoldResult size, SizeResolver &sizes) {
  // A broadcast reads `size == 1 ? 0 : index`.
  if (auto select = index.getDefiningOp<arith::SelectOp>()) {
    auto isUnit = select.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!isUnit || isUnit.getPredicate() != arith::CmpIPredicate::eq ||
        !matchPattern(isUnit.getRhs(), m_One()) ||
        sizes.simplify(isUnit.getLhs()) != size ||
        !matchPattern(select.getTrueValue(), m_Zero()))
      return std::nullopt;
    index = select.getFalseValue();
  }
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  Value operand;
  unsigned axis = 0;
  if (!loop || loop->getParentOp() != op ||
      failed(cast<linalg::LinalgOp>(*op).mapIterationSpaceDimToOperandDim(
          loop.getDim(), operand, axis)) ||
      sizes.getSize(operand, axis) != size)
    return std::nullopt;
  return loop.getDim();
}

/// Makes the tensor of `extract` an input, if an indexing map can read it.
static void simplifyGather(tensor::ExtractOp extract, SizeResolver &sizes) {
  auto op = dyn_cast<linalg::GenericOp>(extract->getParentOp());
  Value tensor = extract.getTensor();
  if (!op || !op.hasPureTensorSemantics() ||
      tensor.getParentBlock() == op.getBody())
    return;
  Builder b(op.getContext());
  SmallVector<AffineExpr> results;
  for (auto [axis, index] : llvm::enumerate(extract.getIndices())) {
    OpFoldResult size = sizes.getSize(tensor, static_cast<int64_t>(axis));
    if (isOneInteger(size) && matchPattern(index, m_Zero()))
      results.push_back(b.getAffineConstantExpr(0));
    else if (std::optional<unsigned> loop = getLoop(op, index, size, sizes))
      results.push_back(b.getAffineDimExpr(*loop));
    else
      return;
  }
  auto map = AffineMap::get(op.getNumLoops(), 0, results, b.getContext());
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return;

  int64_t position = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position, map);
  op.getInputsMutable().append(tensor);
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  extract.replaceAllUsesWith(op.getBody()->insertArgument(
      position, extract.getType(), extract.getLoc()));
}

LogicalResult llm::simplifyDynamicShapes(Operation *root) {
  auto fold = [&] {
    RewritePatternSet patterns(root->getContext());
    patterns.add(foldSignOfSize);
    return cleanUp(root, std::move(patterns));
  };
  if (failed(fold()))
    return failure();
  // No size is known through a reshape, so each one that goes may show more.
  for (bool changed = true; changed;) {
    DominanceInfo dominance;
    root->walk([&](cf::AssertOp op) { unifySizes(op, dominance); });
    changed = false;
    root->walk([&](tensor::ReshapeOp op) { changed |= simplifyReshape(op); });
    if (failed(fold()))
      return failure();
  }
  SizeResolver sizes(/*listener=*/nullptr);
  root->walk([&](tensor::ExtractOp op) { simplifyGather(op, sizes); });
  return fold();
}
