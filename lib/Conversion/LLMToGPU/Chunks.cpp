//===- Chunks.cpp - Quantized matrices, a thread's share at a time --------===//

#include "Chunks.h"

#include "LLMDialect/Numerics/Formulas.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

Chunks::Chunks(QuantizedType type) : layout(type) {
  constexpr int64_t kMaxWidth = 40;
  int64_t group = layout.scheme.getGroupSize();
  if (layout.scheme.isCoded() && group % width != 0)
    for (width = kMaxWidth; group % width != 0;)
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

Expr Chunks::loadFloats(const View &matrix, Expr row, int64_t lanes,
                        Expr group) const {
  Type type = layout.getFloatType();
  Pointer floats = getBlock(matrix, row, group) + layout.getScaleOffset() / 4;
  if (type.isF32())
    return loadWords(floats + row % kRows, lanes).bitcast(type);
  Expr halves = gatherLanes(lanes, [&](int64_t lane) {
    Expr word = (floats + row % kRows / 2 + lane / 2).load();
    if (lanes != kScalar)
      return word >> lane % 2 * 16;
    return word >> (row % 2 * 16).to(word.getType());
  });
  return halves.to(IntegerType::get(type.getContext(), 16))
      .bitcast(type)
      .toF32();
}

void Chunks::storeFloats(const View &matrix, Expr row, Expr group,
                         Expr floats) const {
  Builder &b = row.getBuilder();
  Pointer first = getBlock(matrix, row, group) + layout.getScaleOffset() / 4;
  int64_t perWord = layout.getFloatType().isF32() ? 1 : 2;
  Expr bits =
      floats.bitcast(b.getIntegerType(32 / perWord)).zeroExtend(b.getI32Type());
  for (int64_t lane = 0; lane < 4; lane += perWord) {
    Expr word = extractLane(bits, lane);
    if (perWord == 2)
      word = word | (extractLane(bits, lane + 1) << 16);
    (first + (row % kRows + lane) / perWord).store(word);
  }
}

Exprs Chunks::loadQuad(const View &matrix, Expr row, int64_t lanes,
                       Expr quad) const {
  if (!layout.scheme.isCoded()) {
    return llvm::map_to_vector(llvm::seq(4), [&](int i) {
      return loadFloats(matrix, row, lanes,
                        minimum(quad * 4 + i, layout.type.getColumns() - 1));
    });
  }
  Pointer words = getBlock(matrix, row, quad / layout.getQuads());
  words = words + row % kRows;
  Expr bytes = layout.unpackQuad(quad % layout.getQuads(), [&](Expr word) {
    return loadWords(words + word * kRows, lanes);
  });
  return llvm::map_to_vector(llvm::seq(4), [&](int i) {
    return centerCode(layout.scheme, (bytes >> 8 * i) & 0xFF);
  });
}

Expr Chunks::loadScale(const View &matrix, Expr row, int64_t lanes,
                       Expr chunk) const {
  if (!layout.scheme.isCoded())
    return Expr::constant(row.getBuilder(), row.getBuilder().getF32Type(), 1);
  return loadFloats(matrix, row, lanes,
                    chunk / (layout.scheme.getGroupSize() / width));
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
