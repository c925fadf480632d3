//===- Link.h - Linking in this process -------------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_LINK_H
#define LLMDIALECT_LIB_BUNDLE_LINK_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::llm {

/// The name of a bundle's library. Fails for a platform that cannot be linked.
llvm::Expected<StringRef> getLibraryName(const llvm::Triple &triple);

bool canJoinObjects(const llvm::Triple &triple);

/// Writes the one object file that has all these `contents`. If there are
/// several, their hidden symbols become local.
llvm::Error joinObjects(ArrayRef<std::string> contents,
                        const std::string &path);

/// Links an object into a shared library, without the platform's SDK.
llvm::Error linkLibrary(const llvm::Triple &triple, const std::string &object,
                        const std::string &library);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_LINK_H
