//===- NormalizeOps.cpp - Bring ops into the forms that have schedules ----===//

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
  ImplicitLocOpBuilder b(op.getLoc(), op);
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
    for (Value *tensor : {&key, &value}) {
      Value empty = tensor::EmptyOp::create(
          b, tensor::getMixedSizes(b, op.getLoc(), *tensor), b.getF32Type());
      *tensor = linalg::CopyOp::create(b, *tensor, empty).getResult(0);
    }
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

namespace {
struct NormalizeOpsPass : llm::impl::NormalizeOpsPassBase<NormalizeOpsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](linalg::MatmulOp op) {
      if (!isQuantizableMatmul(op))
        return;
      Type stored = getElementTypeOrSelf(op.getInputs()[1]);
      rewriter.setInsertionPoint(op);
      rewriteAsQuantizedMatmul(rewriter, op, SchemeAttr::getCast(stored),
                               Activations::F32);
    });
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

    RewritePatternSet patterns(&getContext());
    linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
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
