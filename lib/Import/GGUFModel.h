//===- GGUFModel.h - A GGUF file as a Hugging Face checkpoint ---*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_GGUFMODEL_H
#define LLMDIALECT_LIB_IMPORT_GGUFMODEL_H

#include "Checkpoint.h"
#include "Storage.h"

namespace mlir::llm {

/// The settings and the tensors that a family's description asks for.
struct GGUFModel {
  /// Reports to `errors`, after which the result is of no use.
  static GGUFModel open(StringRef path, FirstError &errors);

  /// As config.json would have them.
  llvm::json::Object settings;
  Storage storage;
  Checkpoint checkpoint;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_GGUFMODEL_H
