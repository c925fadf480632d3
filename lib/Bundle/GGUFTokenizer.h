//===- GGUFTokenizer.h - The tokenizer in a GGUF file -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_GGUFTOKENIZER_H
#define LLMDIALECT_LIB_BUNDLE_GGUFTOKENIZER_H

#include "StagedFolder.h"
#include "mlir/IR/Location.h"

namespace mlir::llm {

/// Writes the tokenizer and the chat template of the GGUF file `path`, if it
/// has them, as Hugging Face's files. A kind of tokenizer that is not supported
/// is a warning at `loc`, since the model still runs on token ids.
llvm::Error writeGGUFTokenizer(StringRef path, Location loc,
                               StagedFolder &folder);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_GGUFTOKENIZER_H
