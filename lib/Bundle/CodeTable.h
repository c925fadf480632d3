//===- CodeTable.h - The one symbol that a bundle exports -------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_CODETABLE_H
#define LLMDIALECT_LIB_BUNDLE_CODETABLE_H

#include "mlir/Support/LLVM.h"

#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::llm {

/// Hides the entry points of `module` behind an `LlmCode` of `llm/abi.h`, and
/// returns its symbol. That holds a hash of the code, so it is reproducible and
/// yet any bundles can be linked into one program.
std::string exportCodeTable(llvm::Module &module);

/// Prints the C header through which a program reaches the table `symbol`.
void printCodeHeader(StringRef symbol, raw_ostream &stream);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_CODETABLE_H
