//===- Import.h - Checkpoints into the llm dialect --------------*- C++ -*-===//

#ifndef LLMDIALECT_IMPORT_IMPORT_H
#define LLMDIALECT_IMPORT_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

struct ImportOptions {
  /// The longest sequence; by default the model's own limit.
  std::optional<int64_t> maxSeqLen;
  /// If false, tensors' names and types are derived from config.json alone.
  bool withWeights = true;
};

/// Describes the Hugging Face or MLC-LLM checkpoint in `folder` as a module
/// whose function `forward` has the signature in docs/bundle.md. Weights stay
/// in their files.
llvm::Expected<OwningOpRef<ModuleOp>> importModel(MLIRContext *context,
                                                  StringRef folder,
                                                  const ImportOptions &options);

} // namespace mlir::llm

#endif // LLMDIALECT_IMPORT_IMPORT_H
