//===- Platform.h - Named targets and their triples -------------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_PLATFORM_H
#define LLMDIALECT_TARGET_PLATFORM_H

#include "mlir/Support/LLVM.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::llm {

/// The names that `target=` takes besides LLVM triples.
SmallVector<StringRef> getTargetNames();

/// The one spelling of a triple, or of a name other than `host`. An Apple
/// platform always gets a minimum version.
llvm::Triple getCanonicalTriple(StringRef target);

/// The oldest CPU of a platform that demands more than its architecture does.
std::optional<StringRef> getPlatformCPU(const llvm::Triple &triple);

/// Whether code for one triple runs where code for the other does.
bool isSamePlatform(const llvm::Triple &a, const llvm::Triple &b);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_PLATFORM_H
