//===- Machine.h - CPUs, by LLVM's names ------------------------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_MACHINE_H
#define LLMDIALECT_TARGET_MACHINE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Target/HostFacts.h"
#include "llvm/Support/Error.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mlir::llm {

/// The machine that the options `target=` and `cpu=` of `llm-detect-target`
/// describe on the build host `host`.
llvm::Expected<MachineAttr>
resolveMachine(MLIRContext *context, StringRef target, StringRef cpu,
               const HostFacts &host = HostFacts::probe());

/// This process's triple, and the CPU and features that it runs on.
inline llvm::Expected<MachineAttr> getProcessMachine(MLIRContext *context) {
  return resolveMachine(context, "host", "native");
}

/// The enabled features of `machine`, without their signs.
SmallVector<StringRef> getFeatureNames(MachineAttr machine);

/// A generator of position-independent code with just the features of
/// `machine`.
llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createTargetMachine(MachineAttr machine);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_MACHINE_H
