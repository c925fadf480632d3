//===- Tuning.h - Tile sizes that were measured -----------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_TUNING_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_TUNING_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::llm {

/// Sets `llm.tiles` on each op that has none, that `isOpen`, and that has an
/// entry for `cpu` in the tuning file at `path`.
LogicalResult applyTuning(ModuleOp module, MachineAttr cpu, StringRef path,
                          function_ref<bool(Operation *)> isOpen);

/// Emits the tiles of each distinct op as a remark, which is an entry for such
/// a file.
void reportTiles(ModuleOp module, MachineAttr cpu);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_TUNING_H
