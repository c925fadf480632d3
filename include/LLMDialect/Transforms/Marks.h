//===- Marks.h - What profiles know of kernels ------------------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_MARKS_H
#define LLMDIALECT_TRANSFORMS_MARKS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::llm {

/// The name of a function without a body that stands for `LlmServices.mark`.
/// It takes a site, rows and keys, each an `index`.
constexpr llvm::StringLiteral kMarkFunction = "llm.mark";

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_MARKS_H
