//===- AttentionOps.cpp - Attention and the KV cache ----------------------===//

#include "Detail.h"

#include <cmath>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

//===----------------------------------------------------------------------===//
// AttentionOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyPlainKeys(AttentionOp op) {
  NamedValue key{"key", op.getKey()};
  NamedValue value{"value", op.getValue()};
  int64_t size = op.getType().getDimSize(2);
  return failure(
      failed(verifyStaticSizes(op, key, 1)) ||
      failed(verifySizes(op, key, 2, size)) ||
      failed(verifySizes(op, value, 1, {op.getNumKVHeads(), size})) ||
      failed(verifyCompatible(op, value, 0, key, 0)) ||
      (op.getMask() &&
       failed(verifyCompatible(op, {"mask", op.getMask()}, 1, key, 0))));
}

LogicalResult AttentionOp::verify() {
  bool plain = getKey() && getValue() && !getCache() && !getPageTable() &&
               !getSequences() && !getPositions();
  bool paged = !getKey() && !getValue() && getCache() && getPageTable() &&
               getSequences() && getPositions();
  if (!plain && !paged)
    return emitOpError("needs either keys and values, or a cache with its page "
                       "table, sequences and positions");
  if (paged && !getCausal())
    return emitOpError("over a cache must be causal");
  if (getWindow() && !getCausal())
    return emitOpError("with a window must be causal");
  if (FloatAttr scale = getScaleAttr(); scale && !scale.getValue().isFinite())
    return emitOpError("scale must be finite");
  if (FloatAttr cap = getSoftCapAttr(); cap && !isPositiveAndFinite(cap))
    return emitOpError("soft_cap must be positive and finite");

  NamedValue query{"query", getQuery()};
  if (failed(verifyTensors(*this)) ||
      failed(verifyStaticSizes(*this, query, 1)) ||
      failed(verifyRange([&] { return emitOpError(); }, "the head size",
                         getType().getDimSize(2), 1, kMaxHeadSize)))
    return failure();
  if (failed(plain ? verifyPlainKeys(*this)
                   : verifySizes(*this, query, 2,
                                 getCache().getType().getHeadSize())))
    return failure();
  int64_t heads = getType().getDimSize(1);
  if (heads % getNumKVHeads() != 0)
    return emitOpError("has ")
           << heads << " query heads, which is no multiple of its "
           << getNumKVHeads() << " KV heads";
  return success();
}

LogicalResult
AttentionOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

int64_t AttentionOp::getNumKVHeads() {
  return getCache() ? getCache().getType().getNumHeads()
                    : getKey().getType().getDimSize(1);
}

float AttentionOp::getScoreScale() {
  if (std::optional<APFloat> scale = getScale())
    return scale->convertToFloat();
  return static_cast<float>(1 / std::sqrt(getType().getDimSize(2)));
}

//===----------------------------------------------------------------------===//
// Cache ops
//===----------------------------------------------------------------------===//

template <typename AccessOp>
static LogicalResult verifyAccess(AccessOp op) {
  KVCacheType cache = op.getCache().getType();
  if (failed(verifyTensors(op)))
    return failure();
  return verifySizes(op, {"key", op.getKey()}, 1,
                     {cache.getNumHeads(), cache.getHeadSize()});
}

OpFoldResult KVPagesOp::fold(FoldAdaptor) {
  Value cache = getCache();
  while (isa_and_present<KVAppendOp, KVCopyPagesOp>(cache.getDefiningOp()))
    cache = cache.getDefiningOp()->getOperand(0);
  if (auto create = cache.getDefiningOp<KVCreateOp>())
    return create.getPages();
  if (cache == getCache())
    return {};
  getCacheMutable().assign(cache);
  return getResult();
}

LogicalResult KVAppendOp::verify() { return verifyAccess(*this); }

OpFoldResult KVAppendOp::fold(FoldAdaptor) {
  return getKey().getType().getDimSize(0) == 0 ? getCache() : Value();
}

LogicalResult KVReadOp::verify() { return verifyAccess(*this); }

LogicalResult KVReadOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

OpFoldResult KVCopyPagesOp::fold(FoldAdaptor) {
  return getFrom().getType().getDimSize(0) == 0 ? getCache() : Value();
}
