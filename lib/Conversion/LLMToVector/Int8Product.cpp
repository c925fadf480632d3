//===- Int8Product.cpp - int8 activations by a panel of integer codes -----===//

#include "Int8Product.h"

#include "ByteDot.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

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
      return computeLevel(code - layout.scheme.getZeroPoint()) - kLowestLevel;
    });
  if (isCentered)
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

Expr BlockRows::loadFactors(int64_t quad) {
  return layout.unpackFactors(quad, [&](int64_t word) {
    return loadField(layout.getFactorWordOffset(word), b.getI32Type());
  });
}

std::pair<Expr, Expr> Int8Product::roundGroup(KernelBuilder &b, Pointer input,
                                              int64_t count) const {
  Expr values = padLanes(input.load(count).toF32(), getGroupSize());
  // As integers, magnitudes keep their order and NaN is the largest.
  Expr absMax = maxLanes(magnitude(values).bitcast(b.getI32Type()))
                    .bitcast(b.getF32Type());
  return {computeActivationCode(values, absMax), absMax};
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
