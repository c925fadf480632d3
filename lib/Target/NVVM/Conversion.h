//===- Conversion.h - The steps from a gpu.func to NVVM ---------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TARGET_NVVM_CONVERSION_H
#define LLMDIALECT_LIB_TARGET_NVVM_CONVERSION_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::llm {

inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// Rewrites the ops of `kernel` that have no direct form in LLVM.
LogicalResult simplifyForNVVM(gpu::GPUFuncOp kernel, ProgramAttr program);

/// Adds what upstream lacks, or would take from libdevice.
void populateProgramToNVVMPatterns(const LLVMTypeConverter &converter,
                                   RewritePatternSet &patterns);

/// Moves the body of `kernel` into a function of `module` that has the
/// arguments and the shared memory of docs/bundle.md.
LLVM::LLVMFuncOp createEntryPoint(gpu::GPUFuncOp kernel, ProgramAttr program,
                                  const LLVMTypeConverter &converter,
                                  ModuleOp module);

/// The dynamic shared memory that a launch of `module` needs.
int64_t getDynamicSharedBytes(ModuleOp module);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TARGET_NVVM_CONVERSION_H
