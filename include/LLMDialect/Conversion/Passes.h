//===- Passes.h - Passes out of the llm dialect -*- C++ -*-===//

#ifndef LLMDIALECT_CONVERSION_PASSES_H
#define LLMDIALECT_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::llm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "LLMDialect/Conversion/Passes.h.inc"

} // namespace mlir::llm

#endif // LLMDIALECT_CONVERSION_PASSES_H
