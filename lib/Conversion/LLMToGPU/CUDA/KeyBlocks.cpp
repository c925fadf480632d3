//===- KeyBlocks.cpp - Blocks of a paged cache, as tiles ------------------===//

#include "KeyBlocks.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

KeyBlocks::KeyBlocks(ProgramBuilder &p, AttentionOp op, const Lanes &lanes,
                     int64_t threads, int64_t keys, Expr head)
    : p(p), op(op), layout{op.getCache().getType()}, thread(lanes.thread),
      head(head), threads(threads), keys(keys),
      size(layout.type.getHeadSize()) {}

KeyBlocks::Pages KeyBlocks::findPages(const Range &range, Expr stage) const {
  auto find = [&](Expr position) {
    position = maximum(minimum(position, range.end - 1), 0);
    return p.getView(op.getPageTable())
        .at({range.sequence, layout.getColumn(position)})
        .load();
  };
  Expr first = range.origin + stage * keys;
  return {find(first + getKeyColumn()), find(first + getValueRow() - keys)};
}

void KeyBlocks::forChunks(const Range &range, Expr stage, Pages pages,
                          Visitor visit) const {
  View cache = p.getView(op.getCache());
  auto locate = [&](Expr page, int64_t part, Expr index) {
    Pointer inFirst = cache.at({p.index(0), head, p.index(part), index});
    return advance(getAddress(inFirst), page,
                   2 * *getConstantIntValue(Value(cache.strides[0])));
  };

  // A key outside the range may come along, as its score is hidden.
  Expr first = range.origin + stage * keys, key = first + getKeyColumn();
  Expr exists = (key + 8 > range.begin) & (key < range.end);
  Expr element = thread / (keys / 8);
  Expr from =
      locate(pages.keys, 0, layout.getKeyIndex(layout.getSlot(key), element));
  Expr offset = SharedTile::locate(size, element, getKeyColumn());
  for (int64_t row = 0, step = threads * 8 / keys; row < size; row += step) {
    auto copy = [&] {
      visit(offset + row * SharedTile::kRowBytes,
            from + 2 * row * layout.type.getPageSize(), exists);
    };
    if (row + step <= size)
      copy();
    else
      p.branch(element < size - row, copy);
  }

  // A value may not: a weight of zero would not hide a NaN.
  key = first + getValueRow() - keys;
  element = thread % 8 * 8;
  from = locate(
      pages.values, 1,
      layout.getValueIndex(key & (layout.type.getPageSize() - 1), element));
  for (int64_t row = 0; row < countValueRows(); ++row) {
    exists = (key + row >= range.begin) & (key + row < range.end);
    offset = SharedTile::locate(keys, getValueRow() + row, element) +
             SharedTile::getBytes(size, keys);
    for (int64_t column = 0; column < size; column += SharedTile::kSlab)
      visit(offset + SharedTile::getBytes(keys, column),
            from + 2 * (row * size + column),
            column + SharedTile::kSlab <= size
                ? exists
                : exists & (element < size - column));
  }
}

void KeyBlocks::copy(const Range &range, Expr stage, Pages pages,
                     Expr slot) const {
  forChunks(range, stage, pages, [&](Expr offset, Expr from, Expr exists) {
    copyAsync(slot + offset, from, exists);
  });
}

void KeyBlocks::prefetch(const Range &range, Expr stage) const {
  forChunks(range, stage, findPages(range, stage),
            [&](Expr, Expr from, Expr exists) {
              p.branch(exists, [&] { cuda::prefetch(from); });
            });
}
