//===- StreamShape.cpp - The sizes of a matmul of few tokens --------------===//

#include "StreamShape.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

/// A stage of a panel has at least this size, two chunks for each lane.
static constexpr int64_t kMinStageBytes = 1024;
static constexpr int64_t kMaxStreams = 4;

static int64_t getBudget(const Matmuls &matmuls) {
  return std::min(int64_t{matmuls.host.options.streamKiB} * 1024,
                  matmuls.chip.sharedBytes);
}

static int64_t chooseColumns(const WeightFragments &weights) {
  int64_t half = weights.layout.scheme.getGroupSize() / 2;
  if (half % WeightFragments::kStep == 0 && weights.splitsBlocks(half) &&
      weights.getBytes(half) >= kMinStageBytes)
    return half;
  int64_t granule = weights.getGranule(WeightFragments::kStep);
  return granule *
         llvm::divideCeilSigned(kMinStageBytes, weights.getBytes(granule));
}

StreamShape::StreamShape(const Matmuls &matmuls, int64_t tokens, int64_t panels,
                         int64_t maxWarps)
    : tokens(tokens), panels(panels), streams(panels * matmuls.getWidth()),
      columns(chooseColumns(matmuls.weights)),
      stageBytes(matmuls.weights.getBytes(columns)) {
  int64_t stages = llvm::divideCeilSigned(matmuls.input.columns, columns);
  for (warps = std::min<int64_t>(maxWarps, llvm::bit_floor<uint64_t>(stages));;
       warps /= 2) {
    turns = llvm::divideCeilSigned(stages, warps);
    depth = std::clamp((getBudget(matmuls) / warps - getInputBytes()) /
                           (streams * stageBytes),
                       std::min<int64_t>(2, turns), turns);
    if (warps == 1 || fits(matmuls.chip))
      return;
  }
}

SmallVector<StreamShape> cuda::chooseShapes(Siblings siblings, int64_t tokens) {
  const Matmuls &lead = siblings.front();
  auto getShapes = [&](int64_t panels) -> SmallVector<StreamShape> {
    int64_t warps = lead.host.options.streamWarps;
    for (const Matmuls &matmuls : siblings)
      warps = StreamShape(matmuls, tokens, panels, warps).warps;
    return llvm::map_to_vector(siblings, [&](const Matmuls &matmuls) {
      return StreamShape(matmuls, tokens, panels, warps);
    });
  };
  SmallVector<StreamShape> shapes = getShapes(1);
  auto isTooWide = [&](const StreamShape &wider) {
    return wider.streams > kMaxStreams || wider.warps < shapes[0].warps ||
           wider.getBytes() > getBudget(lead);
  };
  while (countShares(siblings, shapes[0].panels) > lead.chip.multiprocessors) {
    SmallVector<StreamShape> wider = getShapes(shapes[0].panels + 1);
    if (llvm::any_of(wider, isTooWide))
      break;
    shapes = wider;
  }
  return shapes;
}
