//===- Cache.cpp - The KV cache as a tensor -------------------------------===//

#include "Patterns.h"

#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "LLMDialect/Numerics/Int8Page.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;
using Half = PagedCache::Half;

SmallVector<Value> PagedCache::getPageIndices(Half half, Value token,
                                              Expr position, Value head) const {
  Expr sequence = b.extract(sequences, {token});
  Expr page = b.extract(table, {sequence, layout.getColumn(position)});
  return {page.toIndex(), head, b.index(llvm::to_underlying(half))};
}

SmallVector<Value> PagedCache::getIndices(Half half, Value token, Expr position,
                                          Value head, Expr element) const {
  SmallVector<Value> indices = getPageIndices(half, token, position, head);
  Expr slot = layout.getSlot(position);
  indices.push_back(half == Half::Key ? layout.getKeyIndex(slot, element)
                                      : layout.getValueIndex(slot, element));
  return indices;
}

Expr PagedCache::load(Half half, Value token, Expr position, Value head,
                      Expr element) const {
  if (isInt8(layout.type))
    return loadInt8(half, token, position, head, element);
  return b.extract(storage, getIndices(half, token, position, head, element));
}

static Replacements lowerCreate(TensorBuilder &b, KVCreateOp op,
                                Expanded<KVCreateOp> operands) {
  RankedTensorType type = PageLayout{op.getType()}.getStorageType();
  return {{b.fill(b.empty(type, operands.getPages()[0]), 0)}};
}

static Replacements lowerPages(TensorBuilder &b, KVPagesOp,
                               Expanded<KVPagesOp> operands) {
  return {{b.size(operands.getCache()[0], 0)}};
}

/// One loop of whole slices, because other compilers do not all keep the size
/// of a tensor through nested loops.
static Replacements lowerAppend(TensorBuilder &b, KVAppendOp op,
                                Expanded<KVAppendOp> operands) {
  PagedCache cache(b, op, operands);
  KVCacheType type = cache.layout.type;
  if (isInt8(type)) {
    Value withKeys =
        cache.appendInt8(cache.storage, Half::Key, operands.getKey()[0]);
    return {{cache.appendInt8(withKeys, Half::Value, operands.getValue()[0])}};
  }
  Value tokens = b.size(cache.positions, 0);
  auto round = [&](Value heads) {
    auto rounded = op.getKey().getType().clone(type.getElementType());
    return b.generic({{heads, {0, 1, 2}}},
                     {b.empty(rounded, tokens), {0, 1, 2}},
                     [](ArrayRef<Expr> x) { return x[0]; });
  };
  Value keys = round(operands.getKey()[0]);
  Value values = round(operands.getValue()[0]);

  int64_t heads = type.getNumHeads(), size = type.getHeadSize();
  auto fixed = [&](ArrayRef<int64_t> numbers) {
    return getAsIndexOpFoldResult(b.getContext(), numbers);
  };
  auto store = [&](Expr token, Value storage) {
    Expr position = cache.getPosition(token), zero = b.index(0);
    for (Half half : {Half::Key, Half::Value}) {
      bool isKey = half == Half::Key;
      Value row = tensor::ExtractSliceOp::create(
          b, RankedTensorType::get({heads, size}, type.getElementType()),
          isKey ? keys : values,
          getAsOpFoldResult(ValueRange{token, zero, zero}),
          fixed({1, heads, size}), fixed({1, 1, 1}));
      storage = tensor::InsertSliceOp::create(
          b, row, storage,
          getAsOpFoldResult(
              cache.getIndices(half, token, position, zero, zero)),
          fixed({1, heads, 1, size}),
          fixed({1, 1, 1, isKey ? type.getPageSize() : 1}));
    }
    return storage;
  };
  return {{b.loop(tokens, cache.storage, store)}};
}

static Replacements lowerRead(TensorBuilder &b, KVReadOp op,
                              Expanded<KVReadOp> operands) {
  PagedCache cache(b, op, operands);
  auto read = [&](Half half, RankedTensorType type) {
    Value output = b.empty(type, b.size(cache.positions, 0));
    return b.generic({}, {output, {0, 1, 2}}, [&](ArrayRef<Expr>) {
      Expr token = b.loopIndex(0);
      return cache.load(half, token, cache.getPosition(token), b.loopIndex(1),
                        b.loopIndex(2));
    });
  };
  RankedTensorType type = op.getKey().getType();
  Value values = read(Half::Value, type);
  if (!isInt8(cache.layout.type))
    return {{read(Half::Key, type)}, {values}};
  Value keys = unrotateInt8Keys(b, cache.layout.type,
                                read(Half::Key, type.clone(b.getF32Type())));
  return {{b.convertElements(keys, type.getElementType())}, {values}};
}

static Replacements lowerCopyPages(TensorBuilder &b, KVCopyPagesOp,
                                   Expanded<KVCopyPagesOp> operands) {
  Value cache = operands.getCache()[0];
  Value from = operands.getFrom()[0];
  Value to = operands.getTo()[0];
  // Whole pages, so that each becomes one copy of memory on any device.
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), cache);
  sizes[0] = b.getIndexAttr(1);
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  auto copy = [&](Expr i, Value storage) -> Value {
    auto getOffsets = [&](Value pages) {
      SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
      offsets[0] = Value(b.extract(pages, {i}).toIndex());
      return offsets;
    };
    Value page = tensor::ExtractSliceOp::create(b, storage, getOffsets(from),
                                                sizes, strides);
    // Without a buffer for the page, the whole cache would be copied.
    page = bufferization::AllocTensorOp::create(
        b, cast<RankedTensorType>(page.getType()), ValueRange(), page);
    return tensor::InsertSliceOp::create(b, page, storage, getOffsets(to),
                                         sizes, strides);
  };
  return {{b.loop(b.size(from, 0), cache, copy)}};
}

void llm::populateCacheToLinalgPatterns(const TypeConverter &converter,
                                        RewritePatternSet &patterns) {
  addLowering(converter, patterns, lowerCreate);
  addLowering(converter, patterns, lowerPages);
  addLowering(converter, patterns, lowerAppend);
  addLowering(converter, patterns, lowerRead);
  addLowering(converter, patterns, lowerCopyPages);
}
