//===- DefaultScheme.h - What q4 gives each matrix --------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_DEFAULTSCHEME_H
#define LLMDIALECT_LIB_TRANSFORMS_DEFAULTSCHEME_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

/// The scheme that an option of `llm-quantize-weights` calls `name`, or null.
/// For `q4` it is a first choice, which `refineDefaultScheme` completes.
SchemeAttr lookupSchemeOption(MLIRContext *context, StringRef name);

/// Gives each matrix the groups that suit its width, and spends the bytes that
/// this saves against `q4_0` where they help most.
void refineDefaultScheme(ArrayRef<QuantizeOp> matrices);

/// Whether `op` computes a model's logits.
bool returnsLogits(Operation *op);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_DEFAULTSCHEME_H
