//===- ExpandX86.h - x86 instructions as portable vector code ---*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TARGET_CPU_EXPANDX86_H
#define LLMDIALECT_LIB_TARGET_CPU_EXPANDX86_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::llm {

/// Expands the x86 instructions that schedules ask for and that `cpu` lacks, so
/// that code which was scheduled for one CPU runs on any other.
void populateX86ExpansionPatterns(RewritePatternSet &patterns, MachineAttr cpu);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TARGET_CPU_EXPANDX86_H
