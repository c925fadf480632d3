//===- Tiles.cpp - Choosing and reading tile sizes ------------------------===//

#include "CostModel.h"
#include "LLMDialect/Conversion/Passes.h"
#include "Tuning.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::llm {
#define GEN_PASS_DEF_SELECTTILESPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static constexpr StringLiteral kTiles =
    LLMDialect::TilesAttrHelper::getNameStr();

int64_t llm::getRegisterLanes(MachineAttr cpu) {
  if (cpu.hasFeature("avx512f"))
    return 16;
  return cpu.hasFeature("avx") ? 8 : 4;
}

int64_t llm::getRegisterCount(MachineAttr cpu) {
  return cpu.hasFeature("sse2") && !cpu.hasFeature("avx512vl") ? 16 : 32;
}

Expr llm::getRowsPerTask(Expr rowSize) {
  constexpr int64_t kElementsPerTask = 8192;
  return ceilDiv(kElementsPerTask, maximum(rowSize, 1));
}

/// Reads four sizes, each from 1 to its limit.
static FailureOr<ArrayRef<int64_t>> getTiles(Operation *op,
                                             ArrayRef<int64_t> limits) {
  auto tiles = op->getAttrOfType<DenseI64ArrayAttr>(kTiles);
  if (!tiles)
    return op->emitOpError("has no tile sizes; run llm-select-tiles first");
  if (tiles.size() != static_cast<int64_t>(limits.size()))
    return op->emitOpError("needs ")
           << limits.size() << " tile sizes, but has " << tiles.size();
  for (auto [i, size, limit] : llvm::enumerate(tiles.asArrayRef(), limits))
    if (size < 1 || size > limit)
      return op->emitOpError("tile size #")
             << i << " must be from 1 to " << limit << ", but is " << size;
  return tiles.asArrayRef();
}

FailureOr<MatmulTiles> MatmulTiles::get(QuantizedMatmulOp op) {
  FailureOr<ArrayRef<int64_t>> sizes =
      getTiles(op, {16, 4096, 1024, getMaxDepth(op)});
  if (failed(sizes))
    return failure();
  MatmulTiles tiles{(*sizes)[0], (*sizes)[1], (*sizes)[2], (*sizes)[3]};
  if (tiles.taskTokens % tiles.registerTokens || tiles.taskOutputs % kLanes)
    return op.emitOpError("needs tasks of whole register tiles, which are ")
           << tiles.registerTokens << " tokens by " << kLanes << " outputs";
  return tiles;
}

FailureOr<AttentionTiles> AttentionTiles::get(AttentionOp op) {
  FailureOr<ArrayRef<int64_t>> sizes = getTiles(op, {16, 256, 4096, 64});
  if (failed(sizes))
    return failure();
  AttentionTiles tiles{(*sizes)[0], (*sizes)[1], (*sizes)[2], (*sizes)[3]};
  if (tiles.blockKeys % (2 * kLanes))
    return op.emitOpError("needs blocks of a multiple of ")
           << 2 * kLanes << " keys, but has " << tiles.blockKeys;
  return tiles;
}

/// How many of attention's rows of `kLanes` sums fit in registers.
static int64_t countFloatRows(MachineAttr cpu) {
  // Arm takes no operand from memory, and loads several ahead.
  int64_t spare = cpu.hasFeature("neon") ? 8 : 2;
  int64_t perRow = kLanes / getRegisterLanes(cpu);
  return std::clamp<int64_t>((getRegisterCount(cpu) - spare) / perRow - 1, 1,
                             6);
}

namespace {
/// The sizes that an option gives, where 0 leaves the choice to the pass.
struct Given {
  int64_t get(size_t position, int64_t otherwise) const {
    return position < sizes.size() && sizes[position] ? sizes[position]
                                                      : otherwise;
  }

  ArrayRef<int64_t> sizes;
};
} // namespace

static SmallVector<int64_t> selectTiles(QuantizedMatmulOp op, MachineAttr cpu,
                                        Given given) {
  MatmulTiles tiles = estimateBestTiles(
      op, cpu,
      {given.get(0, 0), given.get(1, 0), given.get(2, 0), given.get(3, 0)});
  return {tiles.registerTokens, tiles.taskTokens, tiles.taskOutputs,
          tiles.depth};
}

static SmallVector<int64_t> selectTiles(AttentionOp op, MachineAttr cpu,
                                        Given given) {
  ArrayRef<int64_t> shape = op.getQuery().getType().getShape();
  int64_t rows = given.get(0, countFloatRows(cpu));
  int64_t tokenSize = shape[1] / op.getNumKVHeads() * shape[2];
  // A multiple of `rows` tokens fills every register tile.
  int64_t tokens = std::clamp<int64_t>(8192 / tokenSize, 1, 48);
  if (tokens > rows)
    tokens -= tokens % rows;
  return {rows, given.get(1, tokens), given.get(2, 128),
          given.get(3, std::clamp<int64_t>(32 / op.getNumKVHeads(), 1, 8))};
}

namespace {
struct SelectTilesPass : llm::impl::SelectTilesPassBase<SelectTilesPass> {
  using Base::Base;

  void runOnOperation() override {
    for (ArrayRef<int64_t> sizes : {*matmul, *attention}) {
      if (sizes.size() > 4 ||
          llvm::any_of(sizes, [](int64_t n) { return n < 0; })) {
        emitError(getOperation().getLoc(),
                  "expected up to 4 tile sizes, none negative, but got ")
            << sizes;
        return signalPassFailure();
      }
    }
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    auto isOpen = [&](Operation *op) {
      return (isa<AttentionOp>(op) ? attention : matmul).empty();
    };
    if (!tuning.empty() &&
        failed(applyTuning(getOperation(), target->getHost(), tuning, isOpen)))
      return signalPassFailure();
    getOperation().walk([&](Operation *op) {
      if (op->hasAttr(kTiles))
        return;
      llvm::TypeSwitch<Operation *>(op).Case<QuantizedMatmulOp, AttentionOp>(
          [&](auto tiled) {
            Given given{isa<AttentionOp>(op) ? *attention : *matmul};
            op->setAttr(kTiles,
                        DenseI64ArrayAttr::get(
                            &getContext(),
                            selectTiles(tiled, target->getHost(), given)));
          });
    });
    if (report)
      reportTiles(getOperation(), target->getHost());
  }
};
} // namespace
