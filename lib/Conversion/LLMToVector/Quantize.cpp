//===- Quantize.cpp - Into and out of the panel layout --------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

/// Stores the codes of a block, which `getCodes` gives a column at a time.
static void storeCodes(KernelBuilder &b, const PanelLayout &layout,
                       Pointer block, function_ref<Expr(Expr)> getCodes) {
  int64_t group = layout.scheme.getGroupSize();
  Pointer codes = b.allocateLocal(b.getI32Type(), group * kRows);
  b.loop(0, group, 1, [&](Expr i) { (codes + i * kRows).store(getCodes(i)); });

  // A run of 32 codes fills whole words, as a group of that size does.
  constexpr int64_t kRun = 32;
  b.forVectors(group, kRun, [&](Expr first, int64_t count) {
    Exprs loaded;
    for (int64_t i = 0; i < count; ++i)
      loaded.push_back((codes + (first + i) * kRows).load(kRows));
    Pointer words =
        block +
        first / kRun * PanelLayout::getWordOffset(layout.scheme.getBits());
    for (auto [i, word] : llvm::enumerate(layout.packCodes(loaded)))
      (words + PanelLayout::getWordOffset(static_cast<int64_t>(i)))
          .storeBytes(word);
  });
}

/// The largest magnitude in a matrix.
static Expr findPeak(KernelBuilder &b, const View &input, QuantizedType type) {
  Pointer peaks = b.allocateShared(b.getF32Type(), type.getRows());
  auto fold = [&](Pointer first, int64_t count) {
    return b.loop(0, count, 1, b.splat(0, kScalar),
                  [&](Expr i, Exprs peak) -> Exprs {
                    return {updatePeak(peak[0], (first + i).load().toF32())};
                  })[0];
  };
  b.parallel(type.getRows(), kRows, [&](Expr row) {
    (peaks + row).store(fold(input.at(row), type.getColumns()));
  });
  return fold(peaks, type.getRows());
}

/// Quantizes one group of each row of a panel. `columns` is `[group, kRows]`.
/// `matrixPeak` is null unless the rule needs it.
static void emitBlock(KernelBuilder &b, const PanelLayout &layout,
                      Pointer columns, Expr matrixPeak, Pointer block) {
  SchemeAttr scheme = layout.scheme;
  auto loadColumn = [&](Expr::Operand offset) {
    return (columns + offset).load(kRows).toF32();
  };
  if (!scheme.isCoded())
    return block.storeBytes(
        saturate(columns.load(kRows), scheme.getElementType()));

  int64_t size = scheme.getGroupSize() * kRows;
  Expr peak = b.splat(0, kRows);
  if (matrixPeak)
    peak = peak.like(matrixPeak);
  else
    peak = b.loop(0, size, kRows, peak, [&](Expr offset, Exprs peak) -> Exprs {
      return {updatePeak(peak[0], loadColumn(offset))};
    })[0];
  (block + layout.getScaleOffset()).storeBytes(computeScale(scheme, peak));
  storeCodes(b, layout, block, [&](Expr i) {
    return computeCode(scheme, loadColumn(i * kRows), peak);
  });
}

void llm::scheduleQuantize(KernelBuilder &b, QuantizeOp op) {
  PanelLayout layout(op.getType());
  int64_t group = layout.scheme.getGroupSize();
  View input = b.getView(op.getInput());
  // Several groups of a float scheme are transposed at once.
  int64_t step = layout.scheme.isCoded() ? group : 32;
  Expr matrixPeak;
  if (layout.scheme.getRule() == QuantRule::TensorMax)
    matrixPeak = findPeak(b, input, op.getType());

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
            emitBlock(b, layout, columns + i * kRows, matrixPeak, block);
          });
        });
  });
}

void llm::scheduleAssemble(KernelBuilder &b, AssembleOp op) {
  QuantizedType type = op.getType();
  PanelLayout layout(type);
  SchemeAttr scheme = layout.scheme;
  View codes = b.getView(op.getCodes()), scales = b.getView(op.getScales());
  int64_t packed = scheme.getCodesPer(codes.base.getElementType());
  int64_t width = scheme.getGroupSize() / packed;

  b.parallel(layout.getPanels(), [&](Expr panel) {
    // The rows that pad the last panel repeat a code, with a scale of zero.
    Pointer stored =
        b.allocateLocal(codes.base.getElementType(), width * kRows);
    Pointer rowScales = b.allocateLocal(scheme.getScaleType(), kRows);
    Expr rows = minimum(type.getRows() - panel * kRows, kRows);
    b.loop(0, width * kRows, 1,
           [&](Expr i) { (stored + i).store(codes.base.load()); });
    rowScales.store(b.splat(0, kRows));

    b.loop(0, type.getGroupsPerRow(), 1, [&](Expr group) {
      Expr first = group * scheme.getGroupSize();
      Expr count = minimum(codes.sizes[1] - group * width, width);
      b.loop(0, rows, 1, [&](Expr lane) {
        Expr row = panel * kRows + lane;
        Pointer from = codes.at({row, group * width});
        b.loop(0, count, 1, [&](Expr i) {
          (stored + i * kRows + lane).store((from + i).load());
        });
        Exprs indices{row / op.getBlock()[0], first / op.getBlock()[1]};
        Pointer scale =
            scales.at(ArrayRef(indices).take_front(scales.sizes.size()));
        (rowScales + lane).store(saturate(scale.load(), scheme.getScaleType()));
      });

      Pointer block = b.getView(op.getResult()).base +
                      panel * layout.getPanelBytes() +
                      group * layout.getBlockBytes();
      (block + layout.getScaleOffset()).storeBytes(rowScales.load(kRows));
      storeCodes(b, layout, block, [&](Expr i) {
        Expr column = (stored + i / packed * kRows).load(kRows);
        return select(first + i < type.getColumns(),
                      readCode(scheme, column, i % packed),
                      scheme.getZeroPoint());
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
    if (!scheme.isCoded())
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
