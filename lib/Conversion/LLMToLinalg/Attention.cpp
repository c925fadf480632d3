//===- Attention.cpp - Attention as loops over its keys -------------------===//
//
// One loop finds each row's greatest score and a second sums the weighted
// values. Both take a key at a time, so memory is that of the result.
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

#include "LLMDialect/Numerics/Int8Page.h"

using namespace mlir;
using namespace mlir::llm;
using Half = PagedCache::Half;

namespace {
/// The formulas here are for the bodies of generics whose loops are the token,
/// the query head and the element of the head.
class AttentionBuilder {
public:
  AttentionBuilder(TensorBuilder &b, AttentionOp op,
                   Expanded<AttentionOp> operands)
      : b(b), op(op), operands(operands), query(operands.getQuery()[0]),
        tokens(b.size(query, 0)) {
    if (op.getCache()) {
      cache.emplace(b, op, operands);
      keys = b.wrap(b.getRange(cache->positions).max) + 1;
      if (isInt8(cache->layout.type))
        query = roundInt8Queries(b, cache->layout.type, query);
    } else {
      keys = b.size(operands.getKey()[0], 0);
    }
  }

  Value build();

private:
  Expr getPosition();
  Expr clampKey(Expr key);
  Expr load(Half half, Expr key);
  Expr isVisible(Expr key);
  /// A tensor with an element for each token and head.
  Value emptyRows() {
    return emptyF32(b, op.getType().getShape().drop_back(), tokens);
  }
  Value computeScores(Expr key);

  TensorBuilder &b;
  AttentionOp op;
  Expanded<AttentionOp> operands;
  Value query;
  Expr tokens, keys;
  std::optional<PagedCache> cache;
};
} // namespace

Expr AttentionBuilder::getPosition() {
  Expr token = b.loopIndex(0);
  return cache ? cache->getPosition(token) : keys - tokens + token;
}

/// A key that may be read in place of `key`, and is `key` if that is visible.
Expr AttentionBuilder::clampKey(Expr key) {
  if (!cache)
    return key;
  Expr position = getPosition();
  return clamp(key, getFirstVisibleKey(op, position), position);
}

Expr AttentionBuilder::load(Half half, Expr key) {
  Expr head =
      b.loopIndex(1) / (op.getType().getDimSize(1) / op.getNumKVHeads());
  Expr element = b.loopIndex(2);
  if (cache)
    return cache->load(half, b.loopIndex(0), clampKey(key), head, element)
        .toF32();
  ValueRange plain =
      half == Half::Key ? operands.getKey() : operands.getValue();
  return b.extract(plain[0], {key, head, element}).toF32();
}

Expr AttentionBuilder::isVisible(Expr key) {
  Expr visible = op.getCausal() ? isKeyVisible(op, getPosition(), key)
                                : Expr::constant(b, b.getI1Type(), 1);
  if (!op.getMask())
    return visible;
  return visible &
         b.extract(operands.getMask()[0], {b.loopIndex(0), clampKey(key)});
}

Value AttentionBuilder::computeScores(Expr key) {
  Value dots = b.generic({{query, {0, 1, 2}}}, {b.fill(emptyRows(), 0), {0, 1}},
                         [&](ArrayRef<Expr> x) {
                           return x[1] + x[0].toF32() * load(Half::Key, key);
                         });
  return b.generic({}, {dots, {0, 1}}, [&](ArrayRef<Expr> dot) {
    Expr visible = isVisible(key);
    return select(visible, computeScore(op, dot[0]), kHiddenScore);
  });
}

Value AttentionBuilder::build() {
  Value max = b.loop(
      keys, b.fill(emptyRows(), kInitialMaxScore), [&](Expr key, Value max) {
        return b.generic({{computeScores(key), {0, 1}}}, {max, {0, 1}},
                         [](ArrayRef<Expr> x) { return maximum(x[0], x[1]); });
      });

  auto addKey = [&](Expr key, ValueRange sums) -> SmallVector<Value> {
    Value weights = b.generic(
        {{max, {0, 1}}}, {computeScores(key), {0, 1}},
        [](ArrayRef<Expr> x) { return computeSoftmaxWeight(x[1], x[0]); });
    Value total = b.generic({{weights, {0, 1}}}, {sums[0], {0, 1}},
                            [](ArrayRef<Expr> x) { return x[1] + x[0]; });
    Value weighted = b.generic(
        {{weights, {0, 1}}}, {sums[1], {0, 1, 2}}, [&](ArrayRef<Expr> x) {
          // A hidden value may be anything, even NaN.
          Expr sum = x[1] + x[0] * load(Half::Value, key);
          return select(equal(x[0], 0), x[1], sum);
        });
    return {total, weighted};
  };
  Value zeros = b.fill(emptyF32(b, op.getType().getShape(), tokens), 0);
  ValueRange sums =
      b.loop(b.index(0), keys, {b.fill(emptyRows(), 0), zeros}, addKey);

  return b.generic({{sums[1], {0, 1, 2}}, {sums[0], {0, 1}}},
                   {b.empty(op.getType(), tokens), {0, 1, 2}},
                   [](ArrayRef<Expr> x) { return finishSoftmax(x[0], x[1]); });
}

static Replacements lowerAttention(TensorBuilder &b, AttentionOp op,
                                   Expanded<AttentionOp> operands) {
  return {{AttentionBuilder(b, op, operands).build()}};
}

void llm::populateAttentionPatterns(const TypeConverter &converter,
                                    RewritePatternSet &patterns) {
  addLowering(converter, patterns, lowerAttention);
}
