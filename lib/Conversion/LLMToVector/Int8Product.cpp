//===- Int8Product.cpp - int8 activations by a panel of integer codes -----===//

#include "Int8Product.h"

#include "ByteDot.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

Expr BlockRows::loadQuad(int64_t quad) const {
  // Arm can shift bytes, after which the top code needs no mask.
  Type unit = b.getIntegerType(b.getCPU().hasFeature("neon") ? 8 : 32);
  Expr codes = layout.unpackQuad(quad, [&](int64_t word) {
    return (block + (PanelLayout::getWordOffset(word) + row * 4))
        .loadAs(b.getI32Type(), lanes)
        .bitcast(unit);
  });
  if (layout.scheme.hasLevels())
    codes = lookUpBytes(b, codes.bitcast(b.getI8Type()), [&](Expr code) {
      return computeLevel(code - layout.scheme.getZeroPoint()) -
             (isCentered ? 0 : kLowestLevel);
    });
  else if (isCentered)
    codes = codes.bitcast(b.getI8Type()) - getCenter();
  return codes.bitcast(b.getI32Type());
}

Expr BlockRows::loadField(int64_t start, Type element) {
  Expr &field = fields[start];
  if (!field)
    field = (block + (start + row * element.getIntOrFloatBitWidth() / 8))
                .loadAs(element, lanes);
  return field;
}

Affine BlockRows::loadAffine(int64_t span) {
  Affine affine = layout.loadAffine(b.index(span), [&](Expr start,
                                                       Type element) {
    // Whatever follows from a constant span is folded.
    return loadField(getConstantIntValue(Value(start)).value_or(0), element);
  });
  if (isCentered)
    affine.offset = affine.offset - affine.scale * getCenter();
  return affine;
}

/// Bytes `low` and `high` of each word of `quads`, as its two i16.
static Expr widenFactors(Expr quads, int64_t low, int64_t high, Type factor) {
  Builder &b = quads.getBuilder();
  Expr bytes = quads.bitcast(b.getI8Type());
  int64_t zero = cast<VectorType>(bytes.getType()).getNumElements();
  bool isSigned = factor.isSignedInteger();
  SmallVector<int64_t> mask;
  for (int64_t word = 0; word < zero; word += 4)
    for (int64_t byte : {word + low, word + high})
      mask.append({byte, isSigned ? byte : zero});
  Expr pairs =
      bytes.apply<vector::ShuffleOp>(Value(bytes.like(0)), ArrayRef(mask))
          .bitcast(b.getI16Type());
  if (isSigned) {
    int64_t spare = 8 - factor.getIntOrFloatBitWidth();
    pairs = shiftRightSigned(pairs << spare, 8 + spare);
  }
  return pairs.bitcast(b.getI32Type());
}

Expr BlockRows::loadFactorPair(int64_t index, bool isTwice) {
  Type type = layout.scheme.getFactorType();
  if (!layout.scheme.isSearched()) {
    Expr quad = layout.unpackFactors(index / 4, [&](int64_t word) {
      return loadField(layout.getFactorWordOffset(word), b.getI32Type());
    });
    return widenFactors(quad, index % 4, index % 4 + !isTwice, type);
  }
  assert(isTwice && "only the factors of offsets come in pairs");
  auto [word, place] = std::div(index, PanelLayout::kFactorsPerWord);
  int64_t bits = type.getIntOrFloatBitWidth();
  Expr stored = loadField(layout.getFactorWordOffset(word), b.getI16Type())
                    .zeroExtend(b.getI32Type());
  Expr halves = (stored | stored << 16).bitcast(b.getI16Type());
  return shiftRightSigned(halves << (16 - (place + 1) * bits), 16 - bits)
      .bitcast(b.getI32Type());
}

Expr Int8Product::roundInSteps(
    KernelBuilder &b, Pointer input, int64_t count, int64_t step,
    function_ref<void(Expr, Expr, Expr)> body) const {
  int64_t whole = count / step * step;
  auto load = [&](Expr first, int64_t lanes) {
    return padLanes((input + first).load(lanes).toF32(), step);
  };
  // As integers, magnitudes keep their order and NaN is the largest.
  auto getSizes = [&](Expr values) {
    return magnitude(values).bitcast(b.getI32Type());
  };
  Expr rest =
      whole < count ? load(b.index(whole), count - whole) : b.splat(0, step);
  Expr sizes = b.loop(0, whole, step, getSizes(rest),
                      [&](Expr first, Exprs most) -> Exprs {
                        return {maximum(most[0], getSizes(load(first, step)))};
                      })[0];
  Expr absMax = maxLanes(sizes).bitcast(b.getF32Type());
  Expr scale = computeActivationScale(absMax);
  b.loop(0, whole, step, [&](Expr first) {
    body(first, computeActivationCode(load(first, step), absMax), scale);
  });
  b.loop(whole, getGroupSize(), step, [&](Expr first) {
    Expr values = select(first < count, rest, 0);
    body(first, computeActivationCode(values, absMax), scale);
  });
  return scale;
}

void Int8Product::prefetchForQuad(Pointer block, int64_t quad) const {
  constexpr int64_t kRunQuads = 8;

  if (quad % kRunQuads != 0)
    return;
  int64_t lines = llvm::divideCeilSigned(layout.getBlockBytes(), kCacheLine);
  auto getStart = [&](int64_t first) {
    return std::min(first * lines / layout.getQuads(), lines) * kCacheLine;
  };
  prefetchAhead(block + getStart(quad),
                getStart(quad + kRunQuads) - getStart(quad));
}

std::vector<BlockRows> Int8Product::splitRows(KernelBuilder &b, Pointer block,
                                              int64_t lanes) const {
  std::vector<BlockRows> parts;
  for (int64_t row = 0; row < PanelLayout::kRows; row += lanes)
    parts.emplace_back(b, layout, block, row, lanes, isCentered());
  return parts;
}
