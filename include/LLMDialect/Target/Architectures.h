//===- Architectures.h - NVIDIA's GPUs, by PTX's names ----------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_ARCHITECTURES_H
#define LLMDIALECT_TARGET_ARCHITECTURES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

struct Architecture {
  StringLiteral name;
  /// Ten times the major number, plus the minor one.
  int capability;
  /// The first that has the instructions of its kernels, in the same form.
  int ptxVersion;
  /// What a workgroup can have on each GPU for which this is detected.
  int64_t sharedKiB;
};

llvm::Expected<const Architecture *> findArchitecture(StringRef name);

/// The newest architecture that this machine's first NVIDIA GPU runs, or sm_80
/// if no driver reports one.
llvm::Expected<const Architecture *> detectArchitecture();

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_ARCHITECTURES_H
