//===- Device.h - What runs the kernels, by name ----------------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_DEVICE_H
#define LLMDIALECT_TARGET_DEVICE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

/// The names that `device=` takes, without suffixes.
SmallVector<StringRef> getDeviceNames();

/// The GPU that the option `device=` of `llm-detect-target` describes, or null
/// for `cpu`. A GPU's name may be followed by `:+FEATURE`, `:-FEATURE` and
/// `:LIMIT=NUMBER`, and `cuda` by `:sm_NN`; without that it asks the driver.
llvm::Expected<GPUAttr> resolveDevice(MLIRContext *context, StringRef device);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_DEVICE_H
