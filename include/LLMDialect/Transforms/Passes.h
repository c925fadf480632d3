//===- Passes.h - Passes from llm to llm -*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_PASSES_H
#define LLMDIALECT_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::llm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "LLMDialect/Transforms/Passes.h.inc"

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_PASSES_H
