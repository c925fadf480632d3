//===- Int8Heads.cpp - Rounding heads for an int8 cache -------------------===//

#include "Int8Heads.h"

using namespace mlir;
using namespace mlir::llm;

static Expr findAbsMax(KernelBuilder &b, Pointer head, int64_t size) {
  auto update = [&](Expr first, Exprs max) -> Exprs {
    Expr elements = (head + first).load(kLanes).toF32();
    return {computeLarger(max[0], magnitude(elements))};
  };
  Expr max = b.loop(0, size, kLanes, b.splat(0, kLanes), update)[0];
  return extractLane(foldLanes(max, 1, computeLarger), 0);
}

Exprs llm::sumGroups(KernelBuilder &b, Int8Page page,
                     function_ref<Expr(Expr)> getTerms) {
  int64_t size = page.type.getHeadSize();
  Exprs sums;
  for (int64_t span = 0; span < size; span += Int8Page::kSpan) {
    Expr sum = getTerms(b.index(span));
    for (int64_t first = span + kLanes;
         first < std::min(span + Int8Page::kSpan, size); first += kLanes)
      sum = sum + getTerms(b.index(first));
    Expr quad = foldLanes(sum, 4, std::plus<Expr>());
    Expr even = shuffleLanes(quad, 2, [](int64_t i) { return 2 * i; });
    sums.push_back(even +
                   shuffleLanes(quad, 2, [](int64_t i) { return 2 * i + 1; }));
  }
  return sums;
}

void llm::rotateHead(KernelBuilder &b, Int8Page page, Pointer head,
                     Pointer rotated) {
  int64_t size = page.type.getHeadSize();
  Expr lanes = countLanes(Expr::constant(b, b.getI32Type(), 0), kLanes);
  b.loop(0, size, kLanes, [&](Expr first) {
    Expr elements = (head + first).load(kLanes).toF32();
    for (int64_t distance = 1; distance < kLanes; distance *= 2) {
      Expr partners = shuffleLanes(
          elements, kLanes, [&](int64_t lane) { return lane ^ distance; });
      elements = computeButterfly(elements, partners, lanes, distance);
    }
    (rotated + first).store(elements);
  });
  for (int64_t distance = kLanes; distance < page.getRotationSize();
       distance *= 2)
    b.loop(0, size / 2, kLanes, [&](Expr i) {
      Pointer low = rotated + i + (i & -distance), high = low + distance;
      Expr x = low.load(kLanes), y = high.load(kLanes);
      low.store(computeButterfly(x, y, b.index(0), distance));
      high.store(computeButterfly(y, x, b.index(distance), distance));
    });
}

Expr llm::findRotatedRange(KernelBuilder &b, Int8Page page, Pointer rotated) {
  Expr squares = b.splat(0, 2);
  for (Expr sums : sumGroups(b, page, [&](Expr first) {
         Expr elements = (rotated + first).load(kLanes);
         return elements * elements;
       }))
    squares = maximum(squares, sums);
  Expr absMax = findAbsMax(b, rotated, page.type.getHeadSize());
  return computeRotatedRange(absMax, maxLanes(squares));
}

void llm::storeInt8Key(KernelBuilder &b, Int8Page page, Pointer key,
                       Pointer keys, Expr slot) {
  Pointer rotated = b.allocateLocal(b.getF32Type(), page.type.getHeadSize());
  rotateHead(b, page, key, rotated);
  Int8Head head{rotated, findRotatedRange(b, page, rotated)};
  b.loop(0, page.type.getHeadSize(), kLanes, [&](Expr first) {
    Expr bytes = (head.getCodes(first) + Int8Page::kMaxCode).to(b.getI8Type());
    Pointer at = keys + page.getKeyIndex(slot, first);
    for (int64_t lane = 0; lane < kLanes; lane += 4) {
      Pointer quad = at + page.getKeyIndex(b.index(0), b.index(lane));
      quad.store(sliceLanes(bytes, lane, 4));
    }
  });
  Pointer scale = keys + page.getScaleIndex(slot);
  scale.storeBytes(head.getScale());
}

void llm::storeInt8Value(KernelBuilder &b, Int8Page page, Pointer value,
                         Pointer values, Expr slot) {
  int64_t size = page.type.getHeadSize();
  Int8Head head{value, findAbsMax(b, value, size)};
  // Byte by byte, since another thread may write the slot between them.
  b.loop(0, size, kLanes, [&](Expr first) {
    Expr bytes = head.getCodes(first).to(b.getI8Type());
    Pointer at = values + page.getValueIndex(slot, first);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      Pointer byte = at + page.getValueIndex(b.index(0), b.index(lane));
      byte.store(extractLane(bytes, lane));
    }
  });
  Pointer scale = values + page.getScaleIndex(slot);
  scale.storeBytes(head.getScale());
}
