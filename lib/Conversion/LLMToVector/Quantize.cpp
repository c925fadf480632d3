//===- Quantize.cpp - Into and out of the panel layout --------------------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Numerics/ScaleSearch.h"
#include "Schedules.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

static void storeWords(Pointer first, ArrayRef<Expr> words) {
  for (auto [i, word] : llvm::enumerate(words))
    (first + PanelLayout::getWordOffset(static_cast<int64_t>(i)))
        .storeBytes(word);
}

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
    storeWords(words, layout.packCodes(loaded));
  });
}

/// Stores a block's factors, which are `[factors, kRows]` at `staged`.
static void storeFactors(const PanelLayout &layout, Pointer block,
                         Pointer staged) {
  Exprs factors = llvm::map_to_vector(
      llvm::seq(layout.scheme.getNumFactors()),
      [&](int64_t i) { return (staged + i * kRows).load(kRows); });
  for (auto [i, word] : llvm::enumerate(layout.packFactors(factors)))
    (block + layout.getFactorWordOffset(static_cast<int64_t>(i)))
        .storeBytes(word);
}

static void emitSearchedBlock(KernelBuilder &b, const PanelLayout &layout,
                              Pointer columns, Pointer block) {
  SchemeAttr scheme = layout.scheme;
  auto load = [&](Expr i) { return (columns + i * kRows).load(kRows); };
  ScaleSearch search(scheme, b.splat(0, kRows), load);
  Expr scale = search.chooseScale();
  (block + layout.getScaleOffset()).storeBytes(scale);
  Pointer factors =
      b.allocateLocal(b.getI32Type(), scheme.getNumFactors() * kRows);
  b.loop(0, scheme.getNumFactors(), 1, [&](Expr span) {
    (factors + span * kRows).store(search.chooseFactor(span, scale));
  });
  storeFactors(layout, block, factors);
  storeCodes(b, layout, block, [&](Expr i) {
    Expr factor = (factors + i / scheme.getSpan() * kRows).load(kRows);
    return computeSearchedCode(scheme, load(i), scale, factor);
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

  if (scheme.isSearched())
    return emitSearchedBlock(b, layout, columns, block);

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

/// Copies `count` columns of a panel's rows to `[count, kRows]` at `to`, with
/// zeros for the rows from `endRow` on.
static void transposeRows(KernelBuilder &b, const View &input, Expr firstRow,
                          int64_t endRow, Expr firstColumn, int64_t count,
                          Pointer to) {
  // Three rounds of interleaving transpose a square of eight.
  constexpr int64_t kSide = 8;
  b.forVectors(count, kSide, [&](Expr column, int64_t width) {
    b.loop(0, kRows, kSide, [&](Expr top) {
      Exprs lines = llvm::map_to_vector(llvm::seq(kSide), [&](int64_t i) {
        Expr row = firstRow + top + i;
        Expr line = input.at({minimum(row, endRow - 1), firstColumn + column})
                        .load(width)
                        .to(to.getElementType());
        return padLanes(select(row < endRow, line, 0), kSide);
      });
      for (int64_t round = 1; round < kSide; round *= 2)
        lines = llvm::map_to_vector(llvm::seq(kSide), [&](int64_t i) {
          Expr both = lines[i / 2].apply<vector::InterleaveOp>(
              Value(lines[i / 2 + kSide / 2]));
          return sliceLanes(both, i % 2 * kSide, kSide);
        });
      for (int64_t i = 0; i < width; ++i)
        (to + (column + i) * kRows + top).store(lines[i]);
    });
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
    // Codes are chosen in f32, whereas a cast to the same type keeps the bits.
    Pointer columns = b.allocateLocal(
        layout.scheme.isCoded() ? b.getF32Type() : input.base.getElementType(),
        step * kRows);
    b.forVectors(
        op.getType().getColumns(), step, [&](Expr first, int64_t count) {
          transposeRows(b, input, panel * kRows, op.getType().getRows(), first,
                        count, columns);
          b.loop(count, step, 1, [&](Expr i) {
            (columns + i * kRows).store(b.splat(0, kRows));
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

/// `load` for each row of a panel. The rows that pad the last one get zeros.
static Expr gatherRows(KernelBuilder &b, QuantizedType type, Expr panel,
                       Pointer staged, function_ref<Expr(Expr row)> load) {
  staged.store(b.splat(0, kRows));
  b.loop(0, minimum(type.getRows() - panel * kRows, kRows), 1,
         [&](Expr lane) { (staged + lane).store(load(panel * kRows + lane)); });
  return staged.load(kRows);
}

/// Fills the part of a block that follows its codes.
static void assembleFields(KernelBuilder &b, AssembleOp op, Expr panel,
                           Expr group, Pointer block) {
  PanelLayout layout(op.getType());
  SchemeAttr scheme = layout.scheme;
  auto copyField = [&](Value blocks, Type type, int64_t start) {
    View view = b.getView(blocks);
    auto load = [&](Expr row) {
      Exprs indices{row / op.getBlock()[0],
                    group * scheme.getGroupSize() / op.getBlock()[1]};
      return saturate(
          view.at(ArrayRef(indices).take_front(view.sizes.size())).load(),
          type);
    };
    (block + start)
        .storeBytes(gatherRows(b, layout.type, panel,
                               b.allocateLocal(type, kRows), load));
  };
  copyField(op.getScales(), scheme.getScaleType(), layout.getScaleOffset());
  if (scheme.hasOffsets())
    copyField(op.getExtras()[0], layout.getOffsetType(),
              layout.getOffsetsStart());

  int64_t count = scheme.getNumFactors();
  if (count == 0)
    return;
  View view = b.getView(op.getExtras().back());
  Pointer staged = b.allocateLocal(b.getI8Type(), count * kRows);
  b.loop(0, count, 1, [&](Expr i) {
    gatherRows(b, layout.type, panel, staged + i * kRows, [&](Expr row) {
      return view.at({row, group * count + i}).load();
    });
  });
  storeFactors(layout, block, staged);
}

void llm::scheduleAssemble(KernelBuilder &b, AssembleOp op) {
  QuantizedType type = op.getType();
  PanelLayout layout(type);
  SchemeAttr scheme = layout.scheme;
  View codes = b.getView(op.getCodes());
  int64_t packed = scheme.getCodesPer(codes.base.getElementType());
  int64_t width = scheme.getGroupSize() / packed;

  b.parallel(layout.getPanels(), [&](Expr panel) {
    // The rows that pad the last panel repeat a code, with a scale of zero.
    Pointer stored =
        b.allocateLocal(codes.base.getElementType(), width * kRows);
    Expr rows = minimum(type.getRows() - panel * kRows, kRows);
    b.loop(0, width * kRows, 1,
           [&](Expr i) { (stored + i).store(codes.base.load()); });

    b.loop(0, type.getGroupsPerRow(), 1, [&](Expr group) {
      Expr first = group * scheme.getGroupSize();
      Expr count = minimum(codes.sizes[1] - group * width, width);
      b.loop(0, rows, 1, [&](Expr lane) {
        Expr row = panel * kRows + lane;
        Pointer from = codes.at({row, group * width});
        b.loop(0, count, 1, [&](Expr i) {
          (stored + i * kRows + lane).store((from + i).load());
        });
      });

      Pointer block = b.getView(op.getResult()).base +
                      panel * layout.getPanelBytes() +
                      group * layout.getBlockBytes();
      assembleFields(b, op, panel, group, block);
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
  Pointer panel = b.getView(matrix).base + row / kRows * layout.getPanelBytes();
  Expr lane = row % kRows;

  auto emitGroup = [&](Expr first, int64_t count) {
    Pointer block =
        panel + first / scheme.getGroupSize() * layout.getBlockBytes();
    auto load = [&](Expr start, Type element) {
      return (block + start + lane * (element.getIntOrFloatBitWidth() / 8))
          .loadAs(element);
    };
    if (!scheme.isCoded())
      return (out + first).store(load(b.index(0), layout.getFloatType()));
    auto getWord = [&](int64_t word) {
      return load(b.index(PanelLayout::getWordOffset(word)), b.getI32Type());
    };
    int64_t span = scheme.getSpan();
    for (int64_t start = 0; start < count; start += span) {
      Expr quads = gatherLanes(span / 4, [&](int64_t quad) {
        return layout.unpackQuad(start / 4 + quad, getWord);
      });
      Expr codes = sliceLanes(quads.bitcast(b.getI8Type()), 0,
                              std::min(span, count - start));
      (out + first + start)
          .store(dequantize(scheme, codes.zeroExtend(b.getI32Type()),
                            layout.loadAffine(b.index(start / span), load)));
    }
  };
  b.forVectors(layout.type.getColumns(), scheme.getGroupSize(), emitGroup);
}

void llm::scheduleDequantize(KernelBuilder &b, DequantizeOp op) {
  b.parallel(op.getInput().getType().getRows(), kRows, [&](Expr row) {
    emitDequantizedRow(b, op.getInput(), row,
                       b.getView(op.getResult()).at(row));
  });
}
