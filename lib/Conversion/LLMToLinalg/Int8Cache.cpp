//===- Int8Cache.cpp - The rounding of an int8 cache, on tensors ----------===//

#include "Patterns.h"

#include "LLMDialect/Numerics/Int8Page.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;
using Half = PagedCache::Half;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// The f32 results of `body`, for `[T, heads, size]` and any further `inputs`.
static Value mapHeads(TensorBuilder &b, Value heads,
                      SmallVector<TensorBuilder::Indexed> inputs,
                      function_ref<Expr(ArrayRef<Expr>)> body) {
  inputs.insert(inputs.begin(), {heads, {0, 1, 2}});
  Value output = emptyF32(b, getShape(heads), b.size(heads, 0));
  return b.generic(inputs, {output, {0, 1, 2}}, body);
}

static Value rotate(TensorBuilder &b, Int8Page page, Value heads) {
  for (int64_t distance = 1; distance < page.getRotationSize(); distance *= 2)
    heads = mapHeads(b, heads, {}, [&](ArrayRef<Expr> x) {
      Expr index = b.loopIndex(2);
      Expr partner =
          b.extract(heads, {b.loopIndex(0), b.loopIndex(1), index ^ distance})
              .toF32();
      return computeButterfly(x[0].toF32(), partner, index, distance);
    });
  return heads;
}

/// The largest magnitude along the last of three axes.
static Value findAbsMax(TensorBuilder &b, Value heads) {
  Value output = emptyF32(b, getShape(heads).drop_back(), b.size(heads, 0));
  return b.generic({{heads, {0, 1, 2}}}, {b.fill(output, 0), {0, 1}},
                   [](ArrayRef<Expr> x) {
                     return computeLarger(magnitude(x[0].toF32()), x[1]);
                   });
}

static Value findRotatedRanges(TensorBuilder &b, Int8Page page, Value heads) {
  ArrayRef<int64_t> shape = getShape(heads);
  Value groups =
      emptyF32(b, {shape[0], shape[1], page.getGroups()}, b.size(heads, 0));
  Value squares =
      b.generic({{heads, {0, 1, 3}}}, {b.fill(groups, 0), {0, 1, 2}},
                [&](ArrayRef<Expr> x) {
                  Expr group = Int8Page::getGroup(b.loopIndex(3));
                  Expr isMember = equal(group, b.loopIndex(2));
                  return select(isMember, x[1] + x[0] * x[0], x[1]);
                });
  return b.generic(
      {{findAbsMax(b, squares), {0, 1}}}, {findAbsMax(b, heads), {0, 1}},
      [](ArrayRef<Expr> x) { return computeRotatedRange(x[1], x[0]); });
}

Value llm::roundInt8Queries(TensorBuilder &b, KVCacheType type, Value queries) {
  Int8Page page{type};
  Value rotated = rotate(b, page, queries);
  Value ranges = findRotatedRanges(b, page, rotated);
  return mapHeads(b, rotated, {{ranges, {0, 1}}}, [&](ArrayRef<Expr> x) {
    Expr scale = computeActivationScale(x[1]) / page.getRotationSize();
    return computeActivationCode(x[0], x[1]).toF32() * scale;
  });
}

Value llm::unrotateInt8Keys(TensorBuilder &b, KVCacheType type, Value keys) {
  Int8Page page{type};
  return mapHeads(b, rotate(b, page, keys), {}, [&](ArrayRef<Expr> x) {
    return x[0] / page.getRotationSize();
  });
}

static Expr getCodeIndex(Int8Page page, Half half, Expr slot, Expr element) {
  return half == Half::Key ? page.getKeyIndex(slot, element)
                           : page.getValueIndex(slot, element);
}

Expr PagedCache::loadInt8(Half half, Value token, Expr position, Value head,
                          Expr element) const {
  Int8Page page{layout.type};
  Type i32 = b.getI32Type();
  SmallVector<Value> indices = getPageIndices(half, token, position, head);
  auto loadByte = [&](Expr index) {
    return b.extract(storage, {indices[0], indices[1], indices[2], index});
  };
  Expr slot = layout.getSlot(position);
  Expr code = loadByte(getCodeIndex(page, half, slot, element));
  code = half == Half::Key ? code.zeroExtend(i32) - Int8Page::kMaxCode : code;

  Expr bits = Expr::constant(b, i32, 0), first = page.getScaleIndex(slot);
  for (int64_t byte = 0; byte < Int8Page::kScaleBytes; ++byte)
    bits = bits | (loadByte(first + byte).zeroExtend(i32) << (8 * byte));
  Expr scale = bits.bitcast(b.getF32Type());
  return code.toF32() * scale;
}

Value PagedCache::appendInt8(Value into, Half half, Value heads) const {
  Int8Page page{layout.type};
  bool isKey = half == Half::Key;
  if (isKey)
    heads = rotate(b, page, heads);
  Value ranges =
      isKey ? findRotatedRanges(b, page, heads) : findAbsMax(b, heads);

  // A step stores one byte of a head: its codes, and then its scale.
  int64_t size = layout.type.getHeadSize(), count = layout.type.getNumHeads();
  int64_t bytes = size + Int8Page::kScaleBytes;
  auto store = [&](Expr step, Value stored) -> Value {
    Expr byte = step % bytes, head = step / bytes % count;
    Expr token = step / (bytes * count), position = getPosition(token);
    Expr slot = layout.getSlot(position);
    Expr range = b.extract(ranges, {token, head});

    Expr element = minimum(byte, size - 1), inScale = maximum(byte - size, 0);
    Expr code = computeActivationCode(
        b.extract(heads, {token, head, element}).toF32(), range);
    code = code + (isKey ? Int8Page::kMaxCode : 0);
    Expr scale = computeActivationScale(range).bitcast(b.getI32Type());
    scale = scale >> (inScale * 8).to(b.getI32Type());

    Expr isCode = byte < size;
    Expr codeIndex = getCodeIndex(page, half, slot, element);
    SmallVector<Value> indices = getPageIndices(half, token, position, head);
    indices.push_back(
        select(isCode, codeIndex, page.getScaleIndex(slot) + inScale));
    return tensor::InsertOp::create(
        b, select(isCode, code, scale).to(b.getI8Type()), stored, indices);
  };
  return b.loop(b.size(positions, 0) * (count * bytes), into, store);
}
