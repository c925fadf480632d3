//===- NormalizeOps.cpp - Bring ops into the forms that have schedules ----===//

#include "Linalg/Contraction.h"

#include "LLMDialect/Numerics/Expr.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::llm {
#define GEN_PASS_DEF_NORMALIZEOPSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// An i32 vector of `size` elements, each a function of its index.
static Value generateIndices(ImplicitLocOpBuilder &b, OpFoldResult size,
                             function_ref<Expr(Expr)> getElement) {
  Value empty = tensor::EmptyOp::create(b, ArrayRef(size), b.getI32Type());
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange) {
    ImplicitLocOpBuilder body(loc, nested);
    Expr index(body, linalg::IndexOp::create(body, 0));
    linalg::YieldOp::create(body, Value(getElement(index).to(b.getI32Type())));
  };
  return linalg::GenericOp::create(b, empty.getType(), ValueRange(), empty,
                                   b.getDimIdentityMap(),
                                   utils::IteratorType::parallel, buildBody)
      .getResult(0);
}

/// Stores plain keys and values in a new cache, which has the layout that the
/// attention schedule needs.
static void attendThroughCache(RewriterBase &rewriter, AttentionOp op) {
  constexpr int64_t kPageSize = 32;
  TensorBuilder b(op.getLoc(), op);
  OpFoldResult tokens = tensor::getMixedSize(b, op.getLoc(), op.getQuery(), 0);
  OpFoldResult keys = tensor::getMixedSize(b, op.getLoc(), op.getKey(), 0);
  Expr numTokens(b, getValueOrCreateConstantIndexOp(b, op.getLoc(), tokens));
  Expr numKeys(b, getValueOrCreateConstantIndexOp(b, op.getLoc(), keys));
  Value pages = ceilDiv(numKeys, kPageSize);

  auto identity = [](Expr index) { return index; };
  auto zero = [](Expr index) { return index.like(0); };
  Value table = tensor::ExpandShapeOp::create(
      b, RankedTensorType::get({1, ShapedType::kDynamic}, b.getI32Type()),
      generateIndices(b, pages, identity), ReassociationIndices{0, 1},
      ArrayRef<OpFoldResult>{b.getIndexAttr(1), pages});

  // An append takes keys and values of one type.
  Value key = op.getKey(), value = op.getValue();
  auto keyType = cast<RankedTensorType>(key.getType());
  if (getElementTypeOrSelf(value) != keyType.getElementType()) {
    keyType = keyType.clone(b.getF32Type());
    key = b.convertElements(key, b.getF32Type());
    value = b.convertElements(value, b.getF32Type());
  }
  key = b.createOrFold<tensor::CastOp>(keyType, key);
  value = b.createOrFold<tensor::CastOp>(keyType, value);

  auto type =
      b.getType<KVCacheType>(keyType.getDimSize(1), keyType.getDimSize(2),
                             keyType.getElementType(), kPageSize);
  Value empty = KVCreateOp::create(b, type, pages);
  Value keySequences = generateIndices(b, keys, zero);
  Value keyPositions = generateIndices(b, keys, identity);
  Value cache = KVAppendOp::create(b, type, empty, table, keySequences,
                                   keyPositions, key, value);

  // Without `causal` every query stands at the last key. A negative position
  // sees nothing.
  Value sequences = generateIndices(b, tokens, zero);
  Value positions = generateIndices(b, tokens, [&](Expr index) {
    Expr end(index.getBuilder(), numKeys);
    return op.getCausal() ? index + end - numTokens : end - 1;
  });
  rewriter.modifyOpInPlace(op, [&] {
    op.getKeyMutable().clear();
    op.getValueMutable().clear();
    op.getCacheMutable().assign(cache);
    op.getPageTableMutable().assign(table);
    op.getSequencesMutable().assign(sequences);
    op.getPositionsMutable().assign(positions);
    op.setCausal(true);
  });
}

/// Fuses only where no element is then computed twice.
static bool isFusionFree(OpOperand *operand) {
  // A GPU has room for the offsets and strides of only so many buffers.
  constexpr unsigned kMaxOperands = 9;
  auto consumer = dyn_cast<linalg::LinalgOp>(operand->getOwner());
  Operation *producer = operand->get().getDefiningOp();
  return consumer && producer && producer->hasOneUse() &&
         producer->getBlock() == consumer->getBlock() &&
         producer->getNumOperands() + consumer->getNumOperands() <=
             kMaxOperands &&
         consumer.isAllParallelLoops() &&
         consumer.getMatchingIndexingMap(operand).isPermutation();
}

static SmallVector<linalg::LinalgOp> getNamedOps(Operation *root) {
  SmallVector<linalg::LinalgOp> ops;
  root->walk([&](linalg::LinalgOp op) {
    if (!isa<linalg::GenericOp>(op))
      ops.push_back(op);
  });
  return ops;
}

/// Whether `op` is a view on the way to a quantized matrix. Of a weight, it
/// must stay one, or the matrix would be made anew in each call.
static bool leadsToQuantized(Operation *op) {
  return isWeightView(op) && llvm::any_of(op->getUsers(), [](Operation *user) {
           return isa<BalanceOp, QuantizeOp, AssembleOp>(user) ||
                  leadsToQuantized(user);
         });
}

namespace {
struct NormalizeOpsPass : llm::impl::NormalizeOpsPassBase<NormalizeOpsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    // Generics stay, or `convert-llm-to-linalg` would be undone.
    for (linalg::LinalgOp op : getNamedOps(getOperation())) {
      std::optional<Contraction> found = Contraction::match(op, Rounding::Keep);
      if (found && found->getObstacle().empty())
        found->rewrite(
            SchemeAttr::getCast(getElementTypeOrSelf(found->getMatrices())),
            Activations::F32);
    }
    getOperation().walk([&](linalg::SoftmaxOp op) {
      rewriter.setInsertionPoint(op);
      if (op.hasPureTensorSemantics())
        if (auto results = op.decomposeOperation(rewriter); succeeded(results))
          rewriter.replaceOp(op, *results);
    });
    getOperation().walk([&](AttentionOp op) {
      if (op.getKey())
        attendThroughCache(rewriter, op);
    });

    for (linalg::LinalgOp op : getNamedOps(getOperation())) {
      rewriter.setInsertionPoint(op);
      if (!leadsToQuantized(op) || !isWeight(op->getResult(0)))
        (void)linalg::generalizeNamedOp(rewriter, op);
    }

    RewritePatternSet patterns(&getContext());
    linalg::populateElementwiseOpsFusionPatterns(patterns, isFusionFree);
    // A size taken from a result would keep its op from being fused.
    memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
    if (failed(applyPatternsGreedily(
            getOperation(), std::move(patterns),
            GreedyRewriteConfig().setUseTopDownTraversal())))
      signalPassFailure();
  }
};
} // namespace
