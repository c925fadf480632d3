//===- Transforms.h - Rewrites that several passes share --------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_TRANSFORMS_H
#define LLMDIALECT_TRANSFORMS_TRANSFORMS_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::llm {

/// Does what `llm-insert-checks` does, to the ops nested in `root`.
void insertRuntimeChecks(Operation *root);

/// Whether `op` is a static transpose or slice of its first operand, which
/// `llm-hoist-weights` folds into the weight that it is applied to.
bool isWeightView(Operation *op);

/// Whether `op` multiplies float tensors, summing in f32, and its right side is
/// static: what `rewriteAsQuantizedMatmul` takes.
bool isQuantizableMatmul(linalg::MatmulOp op);

/// Replaces `op` with `llm.quantized_matmul` by `llm.quantize` of its right
/// side, with the transposes that its maps need, plus its initial value unless
/// that is zero.
void rewriteAsQuantizedMatmul(RewriterBase &rewriter, linalg::MatmulOp op,
                              SchemeAttr scheme, Activations activations);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_TRANSFORMS_H
