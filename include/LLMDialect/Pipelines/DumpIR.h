//===- DumpIR.h - The IR after each stage, as files -------------*- C++ -*-===//

#ifndef LLMDIALECT_PIPELINES_DUMPIR_H
#define LLMDIALECT_PIPELINES_DUMPIR_H

#include "mlir/Pass/PassManager.h"

namespace mlir::llm {

/// Makes `pm` write its input to `folder/00-input.mlir`, and the IR after each
/// of its passes that changes it to `NN-pass-name.mlir`, with locations. Passes
/// that are nested together count as one. The run fails if it cannot write.
void dumpIRToFolder(PassManager &pm, StringRef folder);

} // namespace mlir::llm

#endif // LLMDIALECT_PIPELINES_DUMPIR_H
