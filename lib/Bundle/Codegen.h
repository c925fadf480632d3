//===- Codegen.h - From the LLVM dialect to machine code --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_CODEGEN_H
#define LLMDIALECT_LIB_BUNDLE_CODEGEN_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::llm {

/// The target of `module`. Fails unless the module has been lowered.
llvm::Expected<TargetAttr> getLoweredTarget(ModuleOp module);

/// Defines memcpy, memmove, memset and, on Apple platforms, bzero, which LLVM's
/// back ends call even from freestanding code.
void defineMemoryFunctions(llvm::Module &module);

struct BundleCode {
  /// Of the table through which the entry points are reached.
  std::string symbol;
  /// The contents of object files, for `joinObjects`.
  std::vector<std::string> objects;
};

/// Generates the code for `host` on all cores, while this thread runs
/// `meanwhile`, which may use the MLIR context.
llvm::Expected<BundleCode>
compileBundleCode(ModuleOp module, MachineAttr host,
                  function_ref<llvm::Error()> meanwhile);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_CODEGEN_H
