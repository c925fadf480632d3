//===- DeviceCode.h - Programs as drivers take them -------------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_DEVICECODE_H
#define LLMDIALECT_TARGET_DEVICECODE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

/// One alternative of a program, and what it needs of a device.
struct DeviceCode {
  /// The content of its file.
  std::string bytes;
  /// By their names in `#llm.gpu`.
  SmallVector<StringRef> features;
  int64_t sharedBytes = 0;
};

/// The buffers for which `gpu` has no binding share its last one.
inline int64_t getBinding(GPUAttr gpu, int64_t buffer) {
  return std::min(buffer, gpu.getMaxBuffers() - 1);
}

/// The number of the first workgroup, an offset a buffer, and the scalars.
inline int64_t getConstantWords(ProgramAttr program) {
  return 1 + program.getWrites().size() + program.getScalars();
}

inline bool isOpenCL(GPUAttr gpu) { return gpu && gpu.getApi() == "opencl"; }
inline bool isCUDA(GPUAttr gpu) { return gpu && gpu.getApi() == "cuda"; }

/// Whether instructions convert f8E4M3FN and f8E5M2.
inline bool hasNativeFP8(GPUAttr gpu) {
  return isCUDA(gpu) && gpu.getComputeCapability() >= 89;
}

/// The size of the push constants, or of a kernel's arguments. On OpenCL a
/// pointer and its offset are padded to 16 bytes.
inline int64_t getConstantBytes(GPUAttr gpu, ProgramAttr program) {
  if (!isOpenCL(gpu) && !isCUDA(gpu))
    return 4 * getConstantWords(program);
  return (isCUDA(gpu) ? 8 : 16) * program.getWrites().size() +
         4 * program.getScalars();
}

/// Serializes a `spirv.module` of `llm-convert-gpu-to-spirv`, and validates it
/// where the build has SPIRV-Tools.
llvm::Expected<DeviceCode> emitSPIRV(Operation *module);

/// The name of the kernel in Metal source, where `main` is reserved.
inline constexpr StringLiteral kMetalEntryPoint = "main0";

/// Translates `spirv` to Metal source. Binding `i` becomes `[[buffer(i)]]`, and
/// the constants follow the last of the `bindings`.
llvm::Expected<std::string> translateToMetal(StringRef spirv, int64_t bindings);

inline constexpr StringLiteral kOpenCLEntryPoint = "run";

/// Prints a module of `llm-convert-gpu-to-opencl` as OpenCL C.
llvm::Expected<DeviceCode> emitOpenCL(Operation *module);

inline constexpr StringLiteral kPTXEntryPoint = "run";

/// Must come before `emitPTX`, which may then run on any thread.
void preparePTX(MLIRContext &context);

/// Optimizes a module of `llm-convert-gpu-to-nvvm` and prints it as PTX.
llvm::Expected<DeviceCode> emitPTX(Operation *module, GPUAttr gpu);

/// The path of `ptxas`, or nothing.
std::string findAssembler();

/// Runs `assembler` to write `cubinFile`, and gives its content.
llvm::Expected<std::string> assemblePTX(StringRef assembler, StringRef ptxFile,
                                        StringRef cubinFile, GPUAttr gpu);

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_DEVICECODE_H
