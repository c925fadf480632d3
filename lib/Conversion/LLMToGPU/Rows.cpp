//===- Rows.cpp - Elementwise ops, and ops on one token at a time ---------===//

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "Schedules.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;

void llm::importScalars(ProgramBuilder &p, const Host &host,
                        linalg::GenericOp op) {
  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  for (Value value : used)
    if (Value scalar = host.b.scalars.lookupOrNull(value))
      p.scalars.map(value, Value(p.import(scalar)));
}

static void launchElementwise(Host host, linalg::GenericOp op) {
  View result = host.b.getView(op.getResult(0));
  Launch launch(host, "elementwise");
  launch.addOperands(op);
  launch.runThreads(result.sizes[0], result.strides[0],
                    [&](ProgramBuilder &p, Expr row, Expr item) {
                      Exprs indices{row};
                      for (Expr stride : llvm::drop_begin(
                               p.getView(op.getResult(0)).strides)) {
                        indices.push_back(item / stride);
                        item = item % stride;
                      }
                      importScalars(p, host, op);
                      emitElement(p, op, indices, kScalar);
                    });
}

/// A workgroup normalizes each vector.
template <typename NormOp>
static void launchNorm(Host host, NormOp op, Value bias, Expr rows) {
  int64_t size = op.getType().getShape().back();
  int64_t vectors = getRowSize(op) / size;
  Launch launch(host, "norm");
  launch.write(op, Extent::Rows);
  launch.read(op.getInput(), Extent::Rows);
  launch.read(op.getWeight());
  if (bias)
    launch.read(bias);

  launch.run(
      rows, [&](Expr rows, Expr) { return rows * vectors; },
      [&](ProgramBuilder &p) {
        Expr group = p.getGroup(), thread = p.getSummingThread();
        Expr row = p.getRows().first + group / vectors,
             start = group % vectors * size;
        Pointer input = p.getView(op.getInput()).at(row) + start;
        auto load = [](Pointer from, Expr i) {
          return (from + i).load().toF32();
        };
        auto sum = [&](function_ref<Expr(Expr)> term) {
          Exprs own = p.loop(thread, size, kThreads, p.splat(0, kScalar),
                             [&](Expr i, Exprs sum) -> Exprs {
                               return {sum[0] + term(load(input, i))};
                             });
          return p.sumOverGroup(own, 1)(thread, p.index(0));
        };

        Expr mean = p.splat(0, kScalar);
        if (std::is_same_v<NormOp, LayerNormOp>)
          mean = sum([](Expr x) { return x; }) / size;
        Expr squares = sum([&](Expr x) {
          Expr centered = x - mean;
          return centered * centered;
        });
        Expr factor =
            computeNormFactor(squares, size, op.getEpsilon().convertToFloat());
        p.loop(thread, size, kThreads, [&](Expr i) {
          Expr normalized = (load(input, i) - mean) * factor;
          Expr value = normalized * load(p.getView(op.getWeight()).base, i);
          if (bias)
            value = value + load(p.getView(bias).base, i);
          (p.getView(op).at(row) + start + i).store(value);
        });
      });
}

/// A thread rotates each pair, or copies an element that is in none.
static void launchRope(Host host, RopeOp op, Expr rows) {
  SmallVector<float> frequencies = op.getPairFrequencies();
  auto pairs = static_cast<int64_t>(frequencies.size());
  int64_t perHead = op.getType().getDimSize(2) - pairs;
  Launch launch(host, "rope");
  launch.write(op, Extent::Rows);
  launch.read(op.getInput(), Extent::Rows);
  launch.read(op.getPositions());

  launch.runThreads(
      rows, op.getType().getDimSize(1) * perHead,
      [&](ProgramBuilder &p, Expr row, Expr item) {
        Expr head = item / perHead, pair = item % perHead;
        Pointer from = p.getView(op.getInput()).at({row, head});
        Pointer to = p.getView(op).at({row, head});
        auto rotate = [&] {
          Expr frequency = selectAmong(
              pair, llvm::map_to_vector(frequencies, [&](float value) {
                return p.splat(value, kScalar);
              }));
          Rotation rotation(p.getView(op.getPositions()).at(row).load(),
                            frequency);
          Expr first = op.getInterleaved() ? pair * 2 : pair;
          Expr second = first + (op.getInterleaved() ? 1 : pairs);
          Expr low = (from + first).load().toF32();
          auto [x, y] = rotation.apply(low, (from + second).load().toF32());
          (to + first).store(x);
          (to + second).store(y);
        };
        p.branch(pair < pairs, rotate, [&] {
          Expr element = pair + pairs;
          (to + element).store((from + element).load());
        });
      });
}

/// Gives a thread each element of the keys and of the values that `op` stores
/// or reads, with its place in the cache and in the plain tensor.
template <typename OpTy>
static void
launchOnCache(Host host, OpTy op, Value cache, Expr rows,
              function_ref<void(Pointer cached, Pointer plain)> move) {
  bool appends = std::is_same_v<OpTy, KVAppendOp>;
  PageLayout layout{op.getCache().getType()};
  int64_t size = layout.type.getHeadSize();
  Launch launch(host, op->getName().stripDialect());
  launch.add(cache, Extent::Table, appends);
  launch.add(op.getKey(), Extent::Rows, !appends);
  launch.add(op.getValue(), Extent::Rows, !appends);
  for (Value indices : {Value(op.getPageTable()), Value(op.getSequences()),
                        Value(op.getPositions())})
    launch.read(indices);

  launch.runThreads(
      rows, layout.type.getNumHeads() * size,
      [&](ProgramBuilder &p, Expr row, Expr item) {
        Expr sequence = p.getView(op.getSequences()).at(row).load().toIndex();
        Expr position = p.getView(op.getPositions()).at(row).load().toIndex();
        Expr page = p.getView(op.getPageTable())
                        .at({sequence, layout.getColumn(position)})
                        .load()
                        .toIndex();
        p.branch(p.getTable().contains(page), [&] {
          Expr head = item / size, element = item % size,
               slot = layout.getSlot(position);
          Pointer keys = p.getView(cache).at({page, head, p.index(0)});
          keys = keys + layout.getKeyIndex(slot, element);
          move(keys, p.getView(op.getKey()).at({row, head, element}));
          Pointer values = p.getView(cache).at({page, head, p.index(1)});
          values = values + layout.getValueIndex(slot, element);
          move(values, p.getView(op.getValue()).at({row, head, element}));
        });
      });
}

void llm::launchRead(Host host, KVReadOp op) {
  launchOnCache(
      host, op, op.getCache(), host.b.getView(op.getKey()).sizes[0],
      [](Pointer cached, Pointer plain) { plain.store(cached.load()); });
}

void llm::launchRowOp(Host host, Operation *op, Expr rows) {
  KernelBuilder &b = host.b;
  Value result = op->getResult(0);
  if (!b.isBound(result)) {
    auto type = cast<ShapedType>(result.getType());
    Exprs sizes{rows};
    for (int64_t size : type.getShape().drop_front())
      sizes.push_back(b.index(size));
    b.bind(result, allocateTemporary(b, type.getElementType(), sizes));
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RmsNormOp op) { launchNorm(host, op, Value(), rows); })
      .Case([&](LayerNormOp op) { launchNorm(host, op, op.getBias(), rows); })
      .Case([&](RopeOp op) { launchRope(host, op, rows); })
      .Case([&](EmbeddingOp op) { launchEmbedding(host, op, rows); })
      .Case([&](linalg::GenericOp op) { launchElementwise(host, op); })
      .Case([&](KVAppendOp op) {
        launchOnCache(
            host, op, result, rows,
            [](Pointer cached, Pointer plain) { cached.store(plain.load()); });
      });
}
