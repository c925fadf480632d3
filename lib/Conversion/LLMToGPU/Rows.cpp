//===- Rows.cpp - Elementwise ops, and ops on one token at a time ---------===//

#include "../Schedule/NormOperand.h"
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
  launch.read(getStoredVector(op.getWeight()));
  if (bias)
    launch.read(getStoredVector(bias));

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
          Expr value =
              normalized * loadNormOperand(p, op.getWeight(), i, kScalar);
          if (bias)
            value = value + loadNormOperand(p, bias, i, kScalar);
          (p.getView(op).at(row) + start + i).store(value);
        });
      });
}

static void bindResult(KernelBuilder &b, Operation *op, Expr rows) {
  Value result = op->getResult(0);
  if (!b.isBound(result)) {
    auto type = cast<ShapedType>(result.getType());
    Exprs sizes{rows};
    for (int64_t size : type.getShape().drop_front())
      sizes.push_back(b.index(size));
    b.bind(result, allocateTemporary(b, type.getElementType(), sizes));
  }
}

void llm::launchRowOp(Host host, Operation *op, Expr rows) {
  bindResult(host.b, op, rows);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RmsNormOp op) { launchNorm(host, op, Value(), rows); })
      .Case([&](LayerNormOp op) { launchNorm(host, op, op.getBias(), rows); })
      .Case([&](RopeOp op) { launchRopes(host, op, nullptr, rows); })
      .Case([&](EmbeddingOp op) { launchEmbedding(host, op, rows); })
      .Case([&](linalg::GenericOp op) { launchElementwise(host, op); })
      .Case([&](KVAppendOp op) { launchRopes(host, {}, op, rows); });
}

void llm::launchRowOps(Host host, ArrayRef<Operation *> ops, Expr rows) {
  auto found = llvm::find_if(ops, llvm::IsaPred<KVAppendOp>);
  auto append = found == ops.end() ? nullptr : cast<KVAppendOp>(*found);
  // The ropes that no other program waits for share the append's.
  auto joinsAppend = [&](RopeOp rope) {
    return append && rope.getResult() != append.getValue() &&
           llvm::all_of(rope->getUsers(),
                        llvm::IsaPred<KVAppendOp, func::ReturnOp>);
  };
  SmallVector<RopeOp> ropes;
  for (Operation *op : ops) {
    if (auto rope = dyn_cast<RopeOp>(op); rope && joinsAppend(rope))
      ropes.push_back(rope);
    else if (op != append)
      launchRowOp(host, op, rows);
  }
  if (append)
    launchRopes(host, ropes, append, rows);
}
