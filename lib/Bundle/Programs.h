//===- Programs.h - The device code of a bundle -----------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_PROGRAMS_H
#define LLMDIALECT_LIB_BUNDLE_PROGRAMS_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::llm {

class StagedFolder;

/// Whether `op` holds a device's code and not the host's.
bool isProgram(Operation &op);

/// Writes the programs of `module` under `kernels/`, and gives the manifest's
/// `device` entry.
llvm::Expected<llvm::json::Object>
writePrograms(ModuleOp module, TargetAttr target, StagedFolder &folder);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_PROGRAMS_H
