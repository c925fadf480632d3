//===- Raise.h - The parts of llm-raise-linalg ------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LINALG_RAISE_H
#define LLMDIALECT_LIB_TRANSFORMS_LINALG_RAISE_H

#include "LoopNest.h"

namespace mlir::llm {

/// Rewrites what torch-mlir emits for dynamic sizes, `tensor.reshape` and
/// broadcasts that gather, in forms that elements can be traced through.
LogicalResult simplifyDynamicShapes(Operation *root);

/// Canonicalizes `root` with these further patterns, and runs CSE.
LogicalResult cleanUp(Operation *root, RewritePatternSet patterns);

/// Each replaces the op of `nest` if it is the last of such a layer. Otherwise
/// it may leave unused ops behind.
LogicalResult raiseAttention(const LoopNest &nest);
LogicalResult raiseRmsNorm(const LoopNest &nest);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LINALG_RAISE_H
