//===- StreamShape.h - The sizes of a matmul of few tokens ------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_STREAMSHAPE_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_STREAMSHAPE_H

#include "Matmuls.h"

namespace mlir::llm::cuda {

struct StreamShape {
  /// For `tokens` at a time and `panels` of each matmul.
  StreamShape(const Matmuls &matmuls, int64_t tokens, int64_t panels,
              int64_t maxWarps);

  /// The runs of 8 columns that a warp has, for each of its lanes.
  int64_t getLaneChunks() const {
    return llvm::divideCeilSigned(
        turns * columns / WeightFragments::kLaneColumns, kWarp);
  }
  int64_t getInputBytes() const {
    return tokens == 1 ? getLaneChunks() * kWarp * kChunk : 0;
  }
  /// A warp's ring later holds its sums.
  int64_t getRingBytes() const {
    return std::max(depth * streams * stageBytes,
                    streams * PanelLayout::kRows * tokens * 4 + kChunk);
  }
  int64_t getWarpBytes() const { return getRingBytes() + getInputBytes(); }
  int64_t getBytes() const { return warps * getWarpBytes(); }
  bool fits(const Chip &chip) const { return getBytes() <= chip.sharedBytes; }
  int64_t countStages() const { return turns * warps; }

  int64_t tokens, panels, streams;
  /// Of one panel in one stage.
  int64_t columns, stageBytes;
  /// Each warp has `turns` stages, of which its ring holds `depth`.
  int64_t warps, turns, depth;
};

/// One for each sibling, all with as many warps and panels. Gives each
/// multiprocessor one workgroup, or several if there are many panels.
SmallVector<StreamShape> chooseShapes(Siblings siblings, int64_t tokens);

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_STREAMSHAPE_H
