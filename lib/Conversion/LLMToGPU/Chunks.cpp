//===- Chunks.cpp - Quantized matrices, a thread's share at a time --------===//

#include "Chunks.h"

#include "LLMDialect/Numerics/Formulas.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

Chunks::Chunks(QuantizedType type) : layout(type) {
  constexpr int64_t kMaxWidth = 40;
  int64_t span = layout.scheme.getSpan();
  if (layout.scheme.isCoded() && span % width != 0)
    for (width = kMaxWidth; span % width != 0;)
      width -= 4;
}

Pointer Chunks::getBlock(const View &matrix, Expr row, Expr group) const {
  Pointer panel = matrix.at(row / kRows);
  return panel + group * (layout.getBlockBytes() / 4);
}

static Expr loadWords(Pointer words, int64_t lanes) {
  Expr loaded = words.load(lanes);
  if (auto load = Value(loaded).getDefiningOp<vector::LoadOp>())
    load.setAlignment(16);
  return loaded;
}

/// Of the 16 elements at `field`, those from `row` on, as f32 or i32.
static Expr loadField(Pointer field, Type type, Expr row, int64_t lanes) {
  Builder &b = row.getBuilder();
  int64_t bits = type.getIntOrFloatBitWidth(), perWord = 32 / bits;
  if (perWord == 1)
    return loadWords(field + row % kRows, lanes).bitcast(type);
  Expr shifted = gatherLanes(lanes, [&](int64_t lane) {
    Expr word = (field + row % kRows / perWord + lane / perWord).load();
    if (lanes != kScalar)
      return word >> lane % perWord * bits;
    return word >> (row % perWord * bits).to(word.getType());
  });
  if (type.isInteger())
    return shifted & ((1 << bits) - 1);
  return shifted.to(b.getIntegerType(bits)).bitcast(type).toF32();
}

void Chunks::storeField(const View &matrix, Expr row, Expr group, int64_t start,
                        Expr elements) const {
  Builder &b = row.getBuilder();
  Pointer first = getBlock(matrix, row, group) + start / 4;
  int64_t width = elements.getElementType().getIntOrFloatBitWidth();
  int64_t perWord = 32 / width;
  Expr bits =
      elements.bitcast(b.getIntegerType(width)).zeroExtend(b.getI32Type());
  for (int64_t lane = 0; lane < 4; lane += perWord) {
    Expr word = extractLane(bits, lane);
    for (int64_t i = 1; i < perWord; ++i)
      word = word | (extractLane(bits, lane + i) << i * width);
    (first + (row % kRows + lane) / perWord).store(word);
  }
}

/// A CUDA device may have instructions for such casts. Others would need bytes.
static bool mayCastFP8(OpBuilder &b) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  TargetAttr target =
      LLMDialect::TargetAttrHelper(b.getContext()).getAttr(module);
  return target.getGpu().getComputeCapability() != 0;
}

Exprs Chunks::loadQuad(const View &matrix, Expr row, int64_t lanes,
                       Expr quad) const {
  if (!layout.scheme.isCoded()) {
    return llvm::map_to_vector(llvm::seq(4), [&](int i) {
      Expr column = minimum(quad * 4 + i, layout.type.getColumns() - 1);
      return loadField(getBlock(matrix, row, column), layout.getFloatType(),
                       row, lanes);
    });
  }
  Pointer words = getBlock(matrix, row, quad / layout.getQuads());
  words = words + row % kRows;
  Expr bytes = layout.unpackQuad(quad % layout.getQuads(), [&](Expr word) {
    return loadWords(words + word * kRows, lanes);
  });
  ImplicitLocOpBuilder &b = bytes.getBuilder();
  Type element = layout.scheme.getElementType();
  bool casts = isa<FloatType>(element) && mayCastFP8(b);
  return llvm::map_to_vector(llvm::seq(4), [&](int i) {
    Expr code = bytes >> 8 * i;
    return casts ? code.to(b.getI8Type()).bitcast(element).toF32()
                 : centerCode(layout.scheme, code & 0xFF);
  });
}

Affine Chunks::loadAffine(const View &matrix, Expr row, int64_t lanes,
                          Expr chunk) const {
  SchemeAttr scheme = layout.scheme;
  if (!scheme.isCoded()) {
    Expr one =
        Expr::constant(row.getBuilder(), row.getBuilder().getF32Type(), 1);
    return {one, one.like(0)};
  }
  Expr span = chunk / (scheme.getSpan() / width);
  Pointer block = getBlock(matrix, row, span / scheme.getSpansPerGroup());
  return layout.loadAffine(
      span % scheme.getSpansPerGroup(), [&](Expr start, Type element) {
        return loadField(block + start / 4, element, row, lanes);
      });
}

void Chunks::storeCodes(const View &matrix, Expr row, Expr group, Expr first,
                        ArrayRef<Expr> codes) const {
  Pointer words = getBlock(matrix, row, group);
  words = words + first * layout.scheme.getBits() / 32 * kRows;
  words = words + row % kRows;
  for (auto [i, word] : llvm::enumerate(layout.packCodes(codes)))
    for (int64_t lane = 0; lane < 4; ++lane)
      (words + (i * kRows + lane)).store(extractLane(word, lane));
}
