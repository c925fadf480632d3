//===- Quantize.cpp - Into and out of the panel layout --------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

/// Quantizes one group of each row of a panel. `columns` is `[group, kRows]`.
static void emitBlock(KernelBuilder &b, const PanelLayout &layout,
                      Pointer columns, Pointer block) {
  SchemeAttr scheme = layout.scheme;
  auto loadColumn = [&](Expr::Operand offset) {
    return (columns + offset).load(kRows).toF32();
  };
  if (!scheme.isInteger())
    return block.storeBytes(
        saturate(columns.load(kRows), scheme.getElementType()));

  int64_t size = scheme.getGroupSize() * kRows;
  Expr peak = b.loop(0, size, kRows, b.splat(0, kRows),
                     [&](Expr offset, Exprs peak) -> Exprs {
                       return {updatePeak(peak[0], loadColumn(offset))};
                     })[0];
  (block + layout.getScaleOffset()).storeBytes(computeScale(scheme, peak));

  Pointer codes = b.allocateLocal(b.getI32Type(), size);
  b.loop(0, size, kRows, [&](Expr offset) {
    (codes + offset).store(computeCode(scheme, loadColumn(offset), peak));
  });
  Exprs loaded;
  for (int64_t offset = 0; offset < size; offset += kRows)
    loaded.push_back((codes + offset).load(kRows));
  for (auto [i, word] : llvm::enumerate(layout.packCodes(loaded)))
    (block + PanelLayout::getWordOffset(static_cast<int64_t>(i)))
        .storeBytes(word);
}

void llm::scheduleQuantize(KernelBuilder &b, QuantizeOp op) {
  PanelLayout layout(op.getType());
  int64_t group = layout.scheme.getGroupSize();
  View input = b.getView(op.getInput());
  // Several groups of a float scheme are transposed at once.
  int64_t step = layout.scheme.isInteger() ? group : 32;

  b.parallel(layout.getPanels(), [&](Expr panel) {
    Pointer columns =
        b.allocateLocal(input.base.getElementType(), step * kRows);
    Expr zero = Expr::constant(b, columns.getElementType(), 0);
    Expr rows = minimum(op.getType().getRows() - panel * kRows, kRows);
    b.forVectors(
        op.getType().getColumns(), step, [&](Expr first, int64_t count) {
          b.branch((rows < kRows) | (b.index(count) < step), [&] {
            b.loop(0, step * kRows, 1,
                   [&](Expr i) { (columns + i).store(zero); });
          });
          b.loop(0, rows, 1, [&](Expr row) {
            Pointer from = input.at({panel * kRows + row, first});
            for (int64_t i = 0; i < count; ++i)
              (columns + row + i * kRows).store((from + i).load());
          });
          b.loop(0, count, group, [&](Expr i) {
            Pointer block = b.getView(op.getResult()).base +
                            panel * layout.getPanelBytes() +
                            (first + i) / group * layout.getBlockBytes();
            emitBlock(b, layout, columns + i * kRows, block);
          });
        });
  });
}

void llm::emitDequantizedRow(KernelBuilder &b, Value matrix, Expr row,
                             Pointer out) {
  PanelLayout layout(cast<QuantizedType>(matrix.getType()));
  SchemeAttr scheme = layout.scheme;
  Type floatType = layout.getFloatType();
  Pointer panel = b.getView(matrix).base + row / kRows * layout.getPanelBytes();
  Expr lane = row % kRows;

  auto emitGroup = [&](Expr first, int64_t count) {
    Pointer block =
        panel + first / scheme.getGroupSize() * layout.getBlockBytes();
    Expr number = (block + layout.getScaleOffset() +
                   lane * (floatType.getIntOrFloatBitWidth() / 8))
                      .loadAs(floatType);
    if (!scheme.isInteger())
      return (out + first).store(number);
    auto getWord = [&](int64_t word) {
      return (block + PanelLayout::getWordOffset(word) + lane * 4)
          .loadAs(b.getI32Type());
    };
    Expr quads = gatherLanes(layout.getQuads(), [&](int64_t quad) {
      return layout.unpackQuad(quad, getWord);
    });
    Expr codes = sliceLanes(quads.bitcast(b.getI8Type()), 0, count);
    (out + first)
        .store(dequantize(scheme, codes.zeroExtend(b.getI32Type()), number));
  };
  b.forVectors(layout.type.getColumns(), scheme.getGroupSize(), emitGroup);
}

void llm::scheduleDequantize(KernelBuilder &b, DequantizeOp op) {
  b.parallel(op.getInput().getType().getRows(), kRows, [&](Expr row) {
    emitDequantizedRow(b, op.getInput(), row,
                       b.getView(op.getResult()).at(row));
  });
}
