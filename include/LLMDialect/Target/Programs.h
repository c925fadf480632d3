//===- Programs.h - What all conversions of programs share ------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_PROGRAMS_H
#define LLMDIALECT_TARGET_PROGRAMS_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::llm {

/// Gives a module that is in no block, or null after an error.
using ProgramConversion = function_ref<OwningOpRef<Operation *>(
    gpu::GPUModuleOp source, gpu::GPUFuncOp kernel, ProgramAttr program)>;

/// Replaces each `gpu.module` that has an `llm.program`, once its kernel is
/// known to be what that says. `convert` runs on several threads.
LogicalResult convertPrograms(ModuleOp module, ProgramConversion convert);

/// Checks the threads, the workgroup memory and what the device calls its
/// `constants`.
LogicalResult checkLimits(gpu::GPUModuleOp source, TargetAttr target,
                          ProgramAttr program, int64_t sharedBytes,
                          StringRef constants);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_PROGRAMS_H
