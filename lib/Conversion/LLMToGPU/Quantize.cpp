//===- Quantize.cpp - Into and out of quantized form ----------------------===//

#include "Chunks.h"
#include "LLMDialect/Numerics/Formulas.h"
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
  Expr scale = chunks.loadScale(view, row, kScalar, quad / chunks.getQuads());
  Expr first = quad * 4;
  p.loop(first, minimum(first + 4, chunks.layout.type.getColumns()), 1,
         [&](Expr column) {
           Expr value = selectAmong(column - first, values) * scale;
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

/// A thread takes a group of four rows, so that it writes only whole words.
void llm::launchQuantize(Host host, QuantizeOp op) {
  Chunks chunks(op.getType());
  SchemeAttr scheme = chunks.layout.scheme;
  int64_t rows = op.getType().getRows(), columns = op.getType().getColumns();
  int64_t groups = op.getType().getGroupsPerRow(), size = scheme.getGroupSize();
  Launch launch(host, "quantize");
  launch.write(op, Extent::Rows);
  // The input in panels too, so that both have the same windows.
  View panels = host.b.getView(op.getInput());
  Expr elements = host.b.index(rows * columns);
  panels.sizes[0] = host.b.index(chunks.layout.getPanels());
  panels.strides[0] = host.b.index(kRows * columns);
  size_t input = launch.add(panels, Extent::Rows, false, elements);
  std::optional<size_t> tensorPeak;
  if (scheme.getRule() == QuantRule::TensorMax)
    tensorPeak = launch.add(launchTensorPeak(host, op), Extent::Whole, false);

  launch.runThreads(
      chunks.layout.getPanels(), groups * (kRows / 4),
      [&](ProgramBuilder &p, Expr panel, Expr item) {
        Expr group = item / (kRows / 4), inPanel = item % (kRows / 4) * 4;
        Expr row = panel * kRows + inPanel;
        auto loadColumn = [&](Expr column) {
          return gatherLanes(4, [&](int64_t lane) {
            Expr valid = row + lane < rows;
            Pointer from = p.getBuffer(input).at(panel);
            from = from + select(valid, inPanel + lane, 0) * columns;
            return select(valid,
                          loadPadded(from, column, columns, groups * size), 0);
          });
        };
        View matrix = p.getView(op);
        if (!scheme.isCoded())
          return chunks.storeFloats(
              matrix, row, group,
              saturate(loadColumn(group), scheme.getElementType()));

        Expr first = group * size, peak = p.splat(0, 4);
        if (tensorPeak)
          peak = peak.like(p.getBuffer(*tensorPeak).base.load());
        else
          peak = p.loop(first, first + size, 1, peak,
                        [&](Expr column, Exprs peak) -> Exprs {
                          return {updatePeak(peak[0], loadColumn(column))};
                        })[0];
        chunks.storeFloats(matrix, row, group, computeScale(scheme, peak));

        // Codes shift through the values of a loop, so their formula stands
        // once.
        int64_t run = size % 32 ? size : 32;
        p.loop(0, size, run, [&](Expr start) {
          Expr zero = Expr::constant(p, peak.getTypeWith(p.getI32Type()), 0);
          Exprs codes = p.loop(start, start + run, 1, Exprs(run, zero),
                               [&](Expr i, Exprs codes) {
                                 codes.push_back(computeCode(
                                     scheme, loadColumn(first + i), peak));
                                 codes.erase(codes.begin());
                                 return codes;
                               });
          chunks.storeCodes(matrix, row, group, start, codes);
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
