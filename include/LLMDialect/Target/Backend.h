//===- Backend.h - From the LLVM dialect through LLVM -----------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_BACKEND_H
#define LLMDIALECT_TARGET_BACKEND_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::llm {

/// Registers LLVM's targets, once.
void initializeBackends();

/// Must come before the functions below, which may then run on any thread.
void prepareBackends(MLIRContext &context);

/// Runs `use` with a new context. Fails too if LLVM reports an error in it.
llvm::Error withLLVMContext(function_ref<llvm::Error(llvm::LLVMContext &)> use);

/// Records the triple and data layout of `machine` in `module`, translates it,
/// and hands the result to `consume`, in such a context.
llvm::Error withLLVMModule(ModuleOp module, llvm::TargetMachine &machine,
                           function_ref<llvm::Error(llvm::Module &)> consume);

void optimize(llvm::Module &module, llvm::TargetMachine &machine);

/// Writes an object file, or for an NVIDIA GPU, PTX.
llvm::Error writeCode(llvm::Module &module, llvm::TargetMachine &machine,
                      raw_ostream &stream);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_BACKEND_H
