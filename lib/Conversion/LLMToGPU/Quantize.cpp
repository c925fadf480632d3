//===- Quantize.cpp - Into and out of quantized form ----------------------===//

#include "Chunks.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/ScaleSearch.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

Expr llm::loadPadded(Pointer row, Expr column, int64_t size,
                     int64_t paddedSize) {
  if (size == paddedSize)
    return (row + column).load().toF32();
  Expr value = (row + minimum(column, size - 1)).load().toF32();
  return select(column < size, value, 0);
}

static int64_t countQuads(const Chunks &chunks) {
  return llvm::divideCeilSigned(chunks.layout.type.getColumns(), 4);
}

static void emitDequantizedQuad(ProgramBuilder &p, const Chunks &chunks,
                                Value matrix, Expr row, Expr quad,
                                Pointer out) {
  View view = p.getView(matrix);
  Exprs values = chunks.loadQuad(view, row, kScalar, quad);
  Affine affine =
      chunks.loadAffine(view, row, kScalar, quad / chunks.getQuads());
  Expr first = quad * 4;
  p.loop(first, minimum(first + 4, chunks.layout.type.getColumns()), 1,
         [&](Expr column) {
           Expr value =
               applyAffine(chunks.layout.scheme,
                           selectAmong(column - first, values), affine);
           (out + column).store(value);
         });
}

void llm::launchEmbedding(Host host, EmbeddingOp op, Expr rows) {
  Launch launch(host, "embedding");
  launch.read(op.getTable(), Extent::Table);
  launch.write(op, Extent::Rows);
  launch.read(op.getIds());
  std::optional<Chunks> chunks;
  if (auto type = dyn_cast<QuantizedType>(op.getTable().getType()))
    chunks.emplace(type);

  launch.runThreads(
      rows, chunks ? countQuads(*chunks) : op.getType().getDimSize(1),
      [&](ProgramBuilder &p, Expr row, Expr item) {
        Expr id = p.getView(op.getIds()).at(row).load().toIndex();
        Pointer out = p.getView(op).at(row);
        Window table = p.getTable();
        p.branch(table.contains(chunks ? id / kRows : id), [&] {
          if (chunks)
            return emitDequantizedQuad(p, *chunks, op.getTable(), id, item,
                                       out);
          Expr value = p.getView(op.getTable()).at({id, item}).load();
          (out + item).store(value);
        });
      });
}

void llm::launchDequantize(Host host, DequantizeOp op) {
  Chunks chunks(op.getInput().getType());
  Launch launch(host, "dequantize");
  launch.read(op.getInput(), Extent::Table);
  launch.write(op, Extent::Rows);
  launch.runThreads(chunks.layout.type.getRows(), countQuads(chunks),
                    [&](ProgramBuilder &p, Expr row, Expr quad) {
                      Window table = p.getTable();
                      p.branch(table.contains(row / kRows), [&] {
                        emitDequantizedQuad(p, chunks, op.getInput(), row, quad,
                                            p.getView(op).at(row));
                      });
                    });
}

/// Gives each row's largest magnitude, and then the largest of those.
static View launchTensorPeak(Host host, QuantizeOp op) {
  KernelBuilder &b = host.b;
  auto reduceRows = [&](const View &input, int64_t rows, int64_t columns) {
    View peaks =
        allocateTemporary(b, b.getF32Type(), {b.index(1), b.index(rows)});
    Launch launch(host, "peak");
    size_t from = launch.add(input, Extent::Rows, false);
    size_t to = launch.add(peaks, Extent::Whole, true);
    launch.runThreads(rows, 1, [&](ProgramBuilder &p, Expr row, Expr) {
      auto update = [&](Expr column, Exprs peak) -> Exprs {
        return {updatePeak(peak[0],
                           p.getBuffer(from).at({row, column}).load().toF32())};
      };
      Expr peak = p.loop(0, columns, 1, p.splat(0, kScalar), update)[0];
      (p.getBuffer(to).base + row).store(peak);
    });
    return peaks;
  };
  int64_t rows = op.getType().getRows();
  return reduceRows(
      reduceRows(b.getView(op.getInput()), rows, op.getType().getColumns()), 1,
      rows);
}

/// What `get` gives, in 4 lanes of i32, for `count` indices from `first` on.
/// They shift through the values of a loop, so that its formula stands once.
static Exprs collect(ProgramBuilder &p, Expr first, int64_t count,
                     function_ref<Expr(Expr)> get) {
  Expr zero = Expr::constant(p, VectorType::get(4, p.getI32Type()), 0);
  return p.loop(0, count, 1, Exprs(count, zero), [&](Expr i, Exprs values) {
    values.push_back(get(first + i));
    values.erase(values.begin());
    return values;
  });
}

namespace {
/// A thread that fills a group of four rows, and so writes only whole words.
struct GroupWriter {
  /// `load` for each row, given where it is in the source. Rows that pad the
  /// last panel get the panel's first.
  Expr loadRows(function_ref<Expr(Pointer, Expr row)> load) const {
    Expr first = row - row % kRows;
    return gatherLanes(4, [&](int64_t lane) {
      Expr own =
          select(row + lane < chunks.layout.type.getRows(), row + lane, first);
      Pointer panel = source.at(row / kRows);
      return load(panel + own % kRows * sourceColumns, own);
    });
  }

  Expr zeroPadding(Expr values) const {
    return select(countLanes(row, 4) < chunks.layout.type.getRows(), values, 0);
  }

  void storeField(int64_t start, Expr elements) const {
    chunks.storeField(matrix, row, group, start, elements);
  }
  /// Stores the scales of a group, or a float scheme's column.
  void storeFloats(Expr floats) const {
    storeField(chunks.layout.getScaleOffset(), floats);
  }

  void storeFactors(ArrayRef<Expr> factors) const {
    int64_t number = 0;
    for (Expr word : chunks.layout.packFactors(factors))
      storeField(chunks.layout.getFactorWordOffset(number++), word);
  }

  void storeCodes(function_ref<Expr(Expr column)> getCodes) const {
    int64_t size = chunks.layout.scheme.getGroupSize(),
            run = size % 32 ? size : 32;
    p.loop(0, size, run, [&](Expr start) {
      Exprs codes = collect(p, group * size + start, run, getCodes);
      chunks.storeCodes(matrix, row, group, start, codes);
    });
  }

  ProgramBuilder &p;
  const Chunks &chunks;
  View matrix, source;
  int64_t sourceColumns;
  Expr row, group;
};
} // namespace

/// Makes `matrix` from the rows of `source` and, if given, the whole of
/// `extra`.
static void
launchPacking(Host host, Value matrix, Value source, std::optional<View> extra,
              function_ref<void(const GroupWriter &, const View &extra)> body) {
  KernelBuilder &b = host.b;
  Chunks chunks(cast<QuantizedType>(matrix.getType()));
  Launch launch(host, matrix.getDefiningOp()->getName().stripDialect());
  launch.write(matrix, Extent::Rows);
  // The source in panels too, so that both have the same windows.
  auto type = cast<ShapedType>(source.getType());
  View panels = b.getView(source);
  panels.sizes[0] = b.index(chunks.layout.getPanels());
  panels.strides[0] = b.index(kRows * type.getDimSize(1));
  size_t input =
      launch.add(panels, Extent::Rows, false, b.index(type.getNumElements()));
  size_t last = extra ? launch.add(*extra, Extent::Whole, false) : input;

  constexpr int64_t kPerGroup = kRows / 4;
  launch.runThreads(chunks.layout.getPanels(),
                    chunks.layout.type.getGroupsPerRow() * kPerGroup,
                    [&](ProgramBuilder &p, Expr panel, Expr item) {
                      Expr first = panel * kRows;
                      body({p, chunks, p.getView(matrix), p.getBuffer(input),
                            type.getDimSize(1), first + item % kPerGroup * 4,
                            item / kPerGroup},
                           p.getBuffer(last));
                    });
}

static void emitSearchedGroup(const GroupWriter &writer,
                              function_ref<Expr(Expr)> loadColumn) {
  ProgramBuilder &p = writer.p;
  SchemeAttr scheme = writer.chunks.layout.scheme;
  Expr first = writer.group * scheme.getGroupSize(), zero = p.splat(0, 4);
  auto load = [&](Expr i) { return loadColumn(first + i); };
  ScaleSearch search(scheme, zero, load);
  Expr scale = search.chooseScale();
  writer.storeFloats(scale);
  Exprs factors =
      collect(p, p.index(0), scheme.getNumFactors(),
              [&](Expr span) { return search.chooseFactor(span, scale); });
  writer.storeFactors(factors);
  writer.storeCodes([&](Expr column) {
    Expr factor = selectAmong((column - first) / scheme.getSpan(), factors);
    return computeSearchedCode(scheme, loadColumn(column), scale, factor);
  });
}

void llm::launchQuantize(Host host, QuantizeOp op) {
  QuantizedType type = op.getType();
  SchemeAttr scheme = type.getScheme();
  int64_t size = scheme.getGroupSize();
  std::optional<View> tensorPeak;
  if (scheme.getRule() == QuantRule::TensorMax)
    tensorPeak = launchTensorPeak(host, op);

  launchPacking(
      host, op, op.getInput(), tensorPeak,
      [&](const GroupWriter &writer, const View &extra) {
        auto loadColumn = [&](Expr column) {
          return writer.zeroPadding(writer.loadRows([&](Pointer row, Expr) {
            return loadPadded(row, column, type.getColumns(),
                              type.getGroupsPerRow() * size);
          }));
        };
        if (!scheme.isCoded())
          return writer.storeFloats(
              saturate(loadColumn(writer.group), scheme.getElementType()));
        if (scheme.isSearched())
          return emitSearchedGroup(writer, loadColumn);

        Expr first = writer.group * size, peak = writer.p.splat(0, 4);
        auto update = [&](Expr column, Exprs peak) -> Exprs {
          return {updatePeak(peak[0], loadColumn(column))};
        };
        peak = tensorPeak
                   ? peak.like(extra.base.load())
                   : writer.p.loop(first, first + size, 1, peak, update)[0];
        writer.storeFloats(computeScale(scheme, peak));
        writer.storeCodes([&](Expr column) {
          return computeCode(scheme, loadColumn(column), peak);
        });
      });
}

/// Each has a launch of its own, since a program may get only four buffers.
static void launchExtras(Host host, AssembleOp op) {
  PanelLayout layout(op.getType());
  SchemeAttr scheme = layout.scheme;
  auto copyOffsets = [&](const GroupWriter &writer, const View &) {
    Expr block = writer.group * scheme.getGroupSize() / op.getBlock()[1];
    writer.storeField(
        layout.getOffsetsStart(), writer.loadRows([&](Pointer row, Expr) {
          return saturate((row + block).load(), layout.getOffsetType());
        }));
  };
  int64_t count = scheme.getNumFactors();
  auto packFactors = [&](const GroupWriter &writer, const View &) {
    Exprs factors = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return writer.loadRows([&](Pointer row, Expr) {
        return (row + writer.group * count + i).load();
      });
    });
    writer.storeFactors(factors);
  };
  if (scheme.hasOffsets())
    launchPacking(host, op, op.getExtras()[0], std::nullopt, copyOffsets);
  if (count)
    launchPacking(host, op, op.getExtras().back(), std::nullopt, packFactors);
}

void llm::launchAssemble(Host host, AssembleOp op) {
  launchExtras(host, op);
  SchemeAttr scheme = op.getType().getScheme();
  int64_t columns = op.getType().getColumns();
  int64_t packed = scheme.getCodesPer(getElementTypeOrSelf(op.getCodes()));
  launchPacking(
      host, op, op.getCodes(), host.b.getView(op.getScales()),
      [&](const GroupWriter &writer, const View &scales) {
        Expr block = writer.group * scheme.getGroupSize() / op.getBlock()[1];
        writer.storeFloats(writer.loadRows([&](Pointer, Expr row) {
          Exprs indices{row / op.getBlock()[0], block};
          Expr scale =
              scales.at(ArrayRef(indices).take_front(scales.strides.size()))
                  .load();
          return saturate(scale, scheme.getScaleType());
        }));
        writer.storeCodes([&](Expr column) {
          Expr code = writer.loadRows([&](Pointer row, Expr) {
            Expr stored = (row + minimum(column, columns - 1) / packed).load();
            return readCode(scheme, stored, column % packed);
          });
          return select(column < columns, code, scheme.getZeroPoint());
        });
      });
}

View llm::launchActivationRounding(Host host, QuantizedMatmulOp op, Expr rows) {
  KernelBuilder &b = host.b;
  QuantizedType type = op.getWeight().getType();
  int64_t size = type.getScheme().getGroupSize(), columns = type.getColumns();
  View rounded = allocateTemporary(b, b.getF32Type(), {rows, b.index(columns)});
  Launch launch(host, "round_activations");
  launch.read(op.getInput(), Extent::Rows);
  size_t output = launch.add(rounded, Extent::Rows, true);

  launch.runThreads(
      rows, type.getGroupsPerRow(),
      [&](ProgramBuilder &p, Expr row, Expr group) {
        Expr begin = group * size, end = minimum(begin + size, columns);
        auto load = [&](Expr i) {
          return p.getView(op.getInput()).at({row, i}).load().toF32();
        };
        // As integers, magnitudes keep their order and NaN is the largest.
        Expr zero = Expr::constant(p, p.getI32Type(), 0);
        Expr absMax =
            p.loop(begin, end, 1, zero,
                   [&](Expr i, Exprs max) -> Exprs {
                     return {maximum(magnitude(load(i)).bitcast(p.getI32Type()),
                                     max[0])};
                   })[0]
                .bitcast(p.getF32Type());
        p.loop(begin, end, 1, [&](Expr i) {
          Expr code = computeActivationCode(load(i), absMax).toF32();
          Expr value = code * computeActivationScale(absMax);
          p.getBuffer(output).at({row, i}).store(value);
        });
      });
  return rounded;
}
