//===- Chunks.cpp - Quantized matrices, a thread's share at a time --------===//

#include "Chunks.h"

#include "LLMDialect/Numerics/Formulas.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

Chunks::Chunks(QuantizedType type) : layout(type) {
  // 32 codes fill whole words, whatever their width.
  int64_t group = layout.scheme.getGroupSize();
  width = layout.scheme.isCoded() && group % 32 ? group : 32;
}

PanelLayout Chunks::getChunkLayout() const {
  SchemeAttr scheme = layout.scheme;
  MLIRContext *context = scheme.getContext();
  return PanelLayout(QuantizedType::get(
      context, kRows, width,
      SchemeAttr::get(context, scheme.getElementType(), width,
                      scheme.getScaleType(), scheme.getZeroPoint(),
                      scheme.getRule())));
}

Pointer Chunks::getBlock(const View &matrix, Expr row, Expr group) const {
  Pointer panel = matrix.at(row / kRows);
  return panel + group * (layout.getBlockBytes() / 4);
}

Pointer Chunks::getWords(const View &matrix, Expr row, Expr chunk) const {
  Pointer block = getBlock(matrix, row, chunk / getChunksPerGroup());
  Pointer first = block + chunk % getChunksPerGroup() *
                              (getChunkLayout().getWords() * kRows);
  return first + row % kRows;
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

Chunks::Contents Chunks::load(const View &matrix, Expr row, int64_t lanes,
                              Expr chunk) const {
  Contents contents;
  if (!layout.scheme.isCoded()) {
    int64_t columns = layout.type.getColumns();
    for (int64_t i = 0; i < width; ++i) {
      Expr column = chunk * width + i;
      contents.values.push_back(
          loadFloats(matrix, row, lanes,
                     columns % width ? minimum(column, columns - 1) : column));
    }
    contents.scale = contents.values[0].like(1);
    return contents;
  }

  PanelLayout chunkLayout = getChunkLayout();
  Pointer first = getWords(matrix, row, chunk);
  Exprs words =
      llvm::map_to_vector(llvm::seq(chunkLayout.getWords()), [&](int64_t word) {
        return loadWords(first + word * kRows, lanes);
      });
  for (int64_t i = 0; i < width; ++i)
    contents.values.push_back(centerCode(
        layout.scheme,
        chunkLayout.unpackCode(i, [&](int64_t word) { return words[word]; })));
  contents.scale = loadFloats(matrix, row, lanes, chunk / getChunksPerGroup());
  return contents;
}

void Chunks::storeCodes(const View &matrix, Expr row, Expr chunk,
                        ArrayRef<Expr> codes) const {
  Pointer first = getWords(matrix, row, chunk);
  for (auto [i, word] : llvm::enumerate(getChunkLayout().packCodes(codes)))
    for (int64_t lane = 0; lane < 4; ++lane)
      (first + (i * kRows + lane)).store(extractLane(word, lane));
}
