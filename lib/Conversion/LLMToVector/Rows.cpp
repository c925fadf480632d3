//===- Rows.cpp - Ops that work on one token at a time --------------------===//

#include "../Schedule/NormOperand.h"
#include "Int8Heads.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "Schedules.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;

static ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

/// The sum of `term` over the `size` elements at `input`.
static Expr emitSum(KernelBuilder &b, Pointer input, int64_t size,
                    function_ref<Expr(Expr)> term) {
  constexpr int64_t kStep = 2 * kLanes;
  int64_t rest = size % kStep;
  auto addStep = [&](Expr offset, Exprs sum) -> Exprs {
    return {sum[0] + term((input + offset).load(kStep).toF32())};
  };
  Expr sum =
      sumLanes(b.loop(0, size - rest, kStep, b.splat(0, kStep), addStep)[0]);
  if (rest)
    return sum + sumLanes(term((input + (size - rest)).load(rest).toF32()));
  return sum;
}

template <typename NormOp>
static void emitNorm(KernelBuilder &b, NormOp op, Value bias, Expr row) {
  int64_t size = getShape(op.getInput()).back();
  b.loop(0, getRowSize(op.getInput()), size, [&](Expr start) {
    Pointer input = b.getView(op.getInput()).at(row) + start;
    Pointer result = b.getView(op.getResult()).at(row) + start;
    Expr mean = b.splat(0, kScalar);
    if (std::is_same_v<NormOp, LayerNormOp>)
      mean = emitSum(b, input, size, [](Expr x) { return x; }) / size;
    Expr squares = emitSum(b, input, size, [&](Expr x) {
      Expr centered = x - mean;
      return centered * centered;
    });
    Expr factor =
        computeNormFactor(squares, size, op.getEpsilon().convertToFloat());

    b.forVectors(size, kLanes, [&](Expr offset, int64_t lanes) {
      auto load = [&](Value operand) {
        return loadNormOperand(b, operand, offset, lanes);
      };
      Expr normalized = ((input + offset).load(lanes).toF32() - mean) * factor;
      Expr value = normalized * load(op.getWeight());
      (result + offset).store(bias ? value + load(bias) : value);
    });
  });
}

void llm::emitCopy(KernelBuilder &b, Pointer from, Pointer to, int64_t size) {
  b.forVectors(size, kLanes, [&](Expr offset, int64_t lanes) {
    (to + offset).store((from + offset).load(lanes));
  });
}

static void emitRope(KernelBuilder &b, RopeOp op, Expr row) {
  SmallVector<float> frequencies = op.getPairFrequencies();
  auto pairs = static_cast<int64_t>(frequencies.size());
  int64_t size = getShape(op.getInput()).back();
  Pointer input = b.getView(op.getInput()).at(row);
  Pointer result = b.getView(op.getResult()).at(row);
  Expr position = b.getView(op.getPositions()).at(row).load();
  auto forHeads = [&](function_ref<void(Pointer, Pointer)> body) {
    b.loop(0, getRowSize(op.getInput()), size,
           [&](Expr start) { body(input + start, result + start); });
  };

  for (int64_t first = 0; first < pairs; first += kLanes) {
    int64_t lanes = std::min(kLanes, pairs - first);
    Rotation rotation(position, gatherLanes(lanes, [&](int64_t lane) {
                        return b.splat(frequencies[first + lane], kScalar);
                      }));
    forHeads([&](Pointer from, Pointer to) {
      if (op.getInterleaved()) {
        Expr both = (from + 2 * first).load(2 * lanes).toF32();
        auto split = vector::DeinterleaveOp::create(b, both);
        auto [x, y] =
            rotation.apply(b.wrap(split.getRes1()), b.wrap(split.getRes2()));
        return (to + 2 * first).store(x.apply<vector::InterleaveOp>(Value(y)));
      }
      Expr low = (from + first).load(lanes).toF32();
      Expr high = (from + (pairs + first)).load(lanes).toF32();
      auto [x, y] = rotation.apply(low, high);
      (to + first).store(x);
      (to + (pairs + first)).store(y);
    });
  }
  forHeads([&](Pointer from, Pointer to) {
    emitCopy(b, from + 2 * pairs, to + 2 * pairs, size - 2 * pairs);
  });
}

static void emitEmbedding(KernelBuilder &b, EmbeddingOp op, Expr row) {
  Expr id = b.getView(op.getIds()).at(row).load().toIndex();
  Pointer result = b.getView(op.getResult()).at(row);
  if (isa<QuantizedType>(op.getTable().getType()))
    return emitDequantizedRow(b, op.getTable(), id, result);
  emitCopy(b, b.getView(op.getTable()).at(id), result,
           getRowSize(op.getResult()));
}

static void emitAppend(KernelBuilder &b, KVAppendOp op, Expr row) {
  PageLayout layout{op.getCache().getType()};
  int64_t size = layout.type.getHeadSize();
  Expr sequence = b.getView(op.getSequences()).at(row).load().toIndex();
  Expr position = b.getView(op.getPositions()).at(row).load().toIndex();
  Expr page = b.getView(op.getPageTable())
                  .at({sequence, layout.getColumn(position)})
                  .load()
                  .toIndex();
  Expr slot = layout.getSlot(position);

  b.loop(0, layout.type.getNumHeads(), 1, [&](Expr head) {
    View cache = b.getView(op.getResult());
    Pointer keys = cache.at({page, head, b.index(0)});
    Pointer values = cache.at({page, head, b.index(1)});
    Pointer key = b.getView(op.getKey()).at({row, head});
    Pointer value = b.getView(op.getValue()).at({row, head});
    if (isInt8(layout.type)) {
      storeInt8Key(b, {layout.type}, key, keys, slot);
      storeInt8Value(b, {layout.type}, value, values, slot);
      return;
    }
    b.forVectors(size, kLanes, [&](Expr first, int64_t lanes) {
      Expr rounded = (key + first).load(lanes).to(keys.getElementType());
      for (int64_t lane = 0; lane < lanes; ++lane)
        (keys + layout.getKeyIndex(slot, first + lane))
            .store(extractLane(rounded, lane));
    });
    emitCopy(b, value, values + layout.getValueIndex(slot, b.index(0)), size);
  });
}

static void emitGenericRow(KernelBuilder &b, linalg::GenericOp op,
                           Exprs outer) {
  ArrayRef<int64_t> shape = getShape(op.getResult(0));
  if (outer.size() == shape.size() - 1)
    return emitElementwise(b, op, outer, b.index(0), b.index(shape.back()));
  b.loop(0, shape[outer.size()], 1, [&](Expr index) {
    outer.push_back(index);
    emitGenericRow(b, op, outer);
  });
}

/// Gives `value` one row of memory, which all its rows share.
static void bindToLocalRow(KernelBuilder &b, Value value) {
  ArrayRef<int64_t> shape = getShape(value);
  View view{b.allocateLocal(getElementTypeOrSelf(value), getRowSize(value)),
            /*sizes=*/{},
            {b.index(0)}};
  for (size_t axis = 1; axis < shape.size(); ++axis)
    view.strides.push_back(
        b.index(ShapedType::getNumElements(shape.drop_front(axis + 1))));
  b.bind(value, view);
}

void llm::emitRow(KernelBuilder &b, ArrayRef<Operation *> ops, Expr row) {
  for (Operation *op : ops) {
    if (!b.isBound(op->getResult(0)))
      bindToLocalRow(b, op->getResult(0));
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](RmsNormOp op) { emitNorm(b, op, Value(), row); })
        .Case([&](LayerNormOp op) { emitNorm(b, op, op.getBias(), row); })
        .Case([&](RopeOp op) { emitRope(b, op, row); })
        .Case([&](EmbeddingOp op) { emitEmbedding(b, op, row); })
        .Case([&](KVAppendOp op) { emitAppend(b, op, row); })
        .Case([&](linalg::GenericOp op) { emitGenericRow(b, op, {row}); });
  }
}

void llm::scheduleRows(KernelBuilder &b, ArrayRef<Operation *> ops) {
  Value sized = ops.back()->getResult(0);
  Expr grain;
  if (auto append = dyn_cast<KVAppendOp>(ops.back())) {
    // The keys of a page share their cache lines, so one thread writes them.
    sized = append.getPositions();
    grain = b.index(append.getCache().getType().getPageSize());
  } else {
    grain = getRowsPerTask(b.index(getRowSize(sized)));
  }
  b.parallel(b.getView(sized).sizes[0], grain,
             [&](Expr row) { emitRow(b, ops, row); });
}
