//===- Passes.h - Passes that know a target -*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_PASSES_H
#define LLMDIALECT_TARGET_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::llm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "LLMDialect/Target/Passes.h.inc"

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_PASSES_H
