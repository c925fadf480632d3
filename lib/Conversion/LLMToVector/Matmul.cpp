//===- Matmul.cpp - The schedule of matmuls that share an input -----------===//
//
// A first parallel loop computes the input a token at a time and packs it. In
// the second, each task sums a block of results on its stack and hands it to
// the elementwise op that follows, so neither the input nor the product goes
// through memory as f32.
//
//===----------------------------------------------------------------------===//

#include "PanelRoutines.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

namespace {
/// The results that a task computes.
struct ResultBlock {
  Expr firstToken, tokens, firstOutput, outputs;
};

/// The matmuls of one scheme, and their input in the form that they take.
struct Format {
  PanelRoutines routines;
  Pointer packed = {};
};

class MatmulSchedule : MatmulKernel {
public:
  MatmulSchedule(KernelBuilder &b, ArrayRef<Operation *> ops,
                 QuantizedMatmulOp lead, MatmulTiles tiles);
  void emit();

private:
  void emitPacking();
  void emitBranch(Branch &branch, const ResultBlock &block, Pointer scratch);
  void emitSums(QuantizedMatmulOp op, const ResultBlock &block, Pointer sums);

  KernelBuilder &b;
  QuantizedMatmulOp lead;
  MatmulTiles tiles;
  llvm::MapVector<SchemeAttr, Format> formats;
  DenseMap<Value, View> outputs;
  Expr tokens, isSingle;
};
} // namespace

MatmulSchedule::MatmulSchedule(KernelBuilder &b, ArrayRef<Operation *> ops,
                               QuantizedMatmulOp lead, MatmulTiles tiles)
    : MatmulKernel(ops), b(b), lead(lead), tiles(tiles) {
  for (Operation *op :
       llvm::make_filter_range(ops, llvm::IsaPred<QuantizedMatmulOp>)) {
    auto matmul = cast<QuantizedMatmulOp>(op);
    formats.try_emplace(matmul.getWeight().getType().getScheme(),
                        PanelRoutines(matmul, b.getCPU(), tiles));
    if (b.isBound(matmul))
      outputs[matmul] = b.getView(matmul);
  }
  tokens = b.getView(ops.back()->getResult(0)).sizes[0];
  isSingle = equal(tokens, 1);
}

void MatmulSchedule::emitPacking() {
  // The last token repeats where a last tile reads beyond it.
  Expr tileTokens = select(isSingle, b.index(1), tiles.registerTokens);
  Expr padded = ceilDiv(tokens, tileTokens) * tileTokens;
  for (auto &[routines, packed] : formats.values())
    packed = b.allocateShared(b.getI8Type(), padded * routines.getTokenBytes());
  Expr rows = getRowsPerTask(b.index(lead.getWeight().getType().getColumns()));
  Expr grain = ceilDiv(rows, tiles.registerTokens) * tiles.registerTokens;
  Expr slots = select(isSingle, tokens,
                      formats.front().second.routines.countReadTokens(tokens));
  b.parallel(slots, grain, [&](Expr slot) {
    Expr token = minimum(slot, tokens - 1);
    Expr inTile = slot % tiles.registerTokens;
    emitRow(b, prologue, token);
    for (auto &[routines, packed] : formats.values())
      routines.packRow(b, b.getView(lead.getInput()).at(token),
                       packed + (slot - inTile) * routines.getTokenBytes(),
                       inTile, tileTokens);
  });
}

void MatmulSchedule::emit() {
  emitPacking();

  // Tokens are spread evenly, since each block unpacks all the weights.
  Expr blocks = ceilDiv(tokens, tiles.taskTokens);
  Expr height = ceilDiv(tokens, maximum(blocks, 1) * tiles.registerTokens) *
                tiles.registerTokens;
  // Tasks narrow until there are enough of them to balance.
  constexpr int64_t kMinTasks = 32;
  int64_t total = 0;
  for (Branch &branch : branches)
    total += branch.getOutputs();
  Expr width = clamp(blocks * total / (kMinTasks * kRows) * kRows, kRows,
                     tiles.taskOutputs);
  width = select(tokens <= kFewTokens, b.index(kRows), width);

  Exprs ends{b.index(0)};
  size_t mostMatmuls = 0;
  for (Branch &branch : branches) {
    ends.push_back(ends.back() + ceilDiv(branch.getOutputs(), width));
    mostMatmuls = std::max(mostMatmuls, branch.matmuls.size());
  }

  b.parallel(blocks * ends.back(), [&](Expr task) {
    Pointer scratch = b.allocateLocal(b.getF32Type(),
                                      static_cast<int64_t>(mostMatmuls) *
                                          tiles.taskTokens * tiles.taskOutputs);
    Expr firstToken = task / ends.back() * height;
    Expr column = task % ends.back();
    for (size_t i = 0; i < branches.size(); ++i) {
      b.branch((column >= ends[i]) & (column < ends[i + 1]), [&] {
        Expr firstOutput = (column - ends[i]) * width;
        emitBranch(branches[i],
                   {firstToken, minimum(tokens - firstToken, height),
                    firstOutput,
                    minimum(branches[i].getOutputs() - firstOutput, width)},
                   scratch);
      });
    }
  });
}

void MatmulSchedule::emitBranch(Branch &branch, const ResultBlock &block,
                                Pointer scratch) {
  for (QuantizedMatmulOp op : branch.matmuls) {
    emitSums(op, block, scratch);
    Expr origin = block.firstToken * tiles.taskOutputs + block.firstOutput;
    b.bind(op, View{scratch + -origin,
                    /*sizes=*/{},
                    {b.index(tiles.taskOutputs), b.index(1)}});
    scratch = scratch + tiles.taskTokens * tiles.taskOutputs;
  }

  Expr begin = block.firstOutput, end = begin + block.outputs;
  b.loop(block.firstToken, block.firstToken + block.tokens, 1, [&](Expr token) {
    if (branch.epilogue)
      emitElementwise(b, branch.epilogue, token, begin, end);
    for (QuantizedMatmulOp op : branch.matmuls) {
      auto output = outputs.find(op);
      if (output == outputs.end())
        continue;
      b.forRange(begin, end, branch.getOutputs(), [&](Expr i, int64_t lanes) {
        output->second.at({token, i})
            .store(b.getView(op).at({token, i}).load(lanes));
      });
    }
  });
}

void MatmulSchedule::emitSums(QuantizedMatmulOp op, const ResultBlock &block,
                              Pointer sums) {
  PanelLayout layout(op.getWeight().getType());
  auto &[routines, packed] = formats.find(layout.scheme)->second;
  routines.multiply(b,
                    b.getView(op.getWeight()).base +
                        block.firstOutput / kRows * layout.getPanelBytes(),
                    packed + block.firstToken * routines.getTokenBytes(), sums,
                    ceilDiv(block.outputs, kRows), block.tokens, isSingle);
}

LogicalResult llm::scheduleMatmuls(KernelBuilder &b,
                                   ArrayRef<Operation *> ops) {
  auto lead = cast<QuantizedMatmulOp>(
      *llvm::find_if(ops, llvm::IsaPred<QuantizedMatmulOp>));
  FailureOr<MatmulTiles> tiles = MatmulTiles::get(lead);
  if (failed(tiles))
    return failure();
  MatmulSchedule(b, ops, lead, *tiles).emit();
  return success();
}
