//===- CostModel.h - Estimating what tile sizes cost ------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_COSTMODEL_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_COSTMODEL_H

#include "Schedules.h"

namespace mlir::llm {

/// The most inputs that a matmul may unpack at once.
int64_t getMaxDepth(QuantizedMatmulOp op);

/// The tiles with which a long matmul is estimated to run fastest on `cpu`.
/// Those of the `given` sizes that are not 0 are kept.
MatmulTiles estimateBestTiles(QuantizedMatmulOp op, MachineAttr cpu,
                              MatmulTiles given);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_COSTMODEL_H
