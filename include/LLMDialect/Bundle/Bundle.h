//===- Bundle.h - From lowered IR to files ----------------------*- C++ -*-===//

#ifndef LLMDIALECT_BUNDLE_BUNDLE_H
#define LLMDIALECT_BUNDLE_BUNDLE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace mlir::llm {

// Each function takes what a lowering pipeline leaves. Those that compile the
// host's code record its triple and data layout, and erase the device modules.

/// Writes the optimized LLVM IR of `module` as text.
llvm::Error emitLLVM(ModuleOp module, raw_ostream &stream);

/// Writes a position-independent object file for the module's target.
llvm::Error emitObject(ModuleOp module, raw_ostream &stream);

enum class DeviceLanguage { SPIRV, Metal, OpenCL, PTX };

/// Writes a file for each device module into `folder`, or prints their content
/// if that is "-".
llvm::Error emitPrograms(ModuleOp module, DeviceLanguage language,
                         StringRef folder);

struct BundleOptions {
  /// If false, no weight is read and the bundle has no weights file.
  bool withWeights = true;
  /// Told how many bytes of the weights file are done, from any thread but
  /// never from two at once.
  std::function<void(uint64_t done, uint64_t total)> progress;
};

/// Writes the folder that docs/bundle.md describes. A bundle that is already
/// there is replaced in one step, once the new one is complete.
llvm::Error emitBundle(ModuleOp module, StringRef folder,
                       const BundleOptions &options);

} // namespace mlir::llm

#endif // LLMDIALECT_BUNDLE_BUNDLE_H
