//===- SplitCode.h - A module in parts that compile apart -------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_SPLITCODE_H
#define LLMDIALECT_LIB_BUNDLE_SPLITCODE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir::llm {

/// Divides an unoptimized module by its size alone, so that the code does not
/// depend on the number of cores. What was local is hidden in the parts.
class SplitCode {
public:
  SplitCode(llvm::Module &module, unsigned maxParts);

  unsigned getNumParts() const { return numParts; }
  /// Threads may do this at the same time, each with a context of its own.
  llvm::Expected<std::unique_ptr<llvm::Module>>
  load(unsigned part, llvm::LLVMContext &context) const;

private:
  SmallString<0> bitcode;
  unsigned numParts = 1;
  /// The part that defines each function, unless every caller inlines its own.
  llvm::StringMap<unsigned> owners;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_SPLITCODE_H
