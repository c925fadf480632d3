//===- LinkRuntime.h - Generated code's side of llm/abi.h -------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TARGET_CPU_LINKRUNTIME_H
#define LLMDIALECT_LIB_TARGET_CPU_LINKRUNTIME_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::llm {

/// The functions that lowered code declares and `linkRuntime` resolves. The
/// first two names are those of upstream's memref lowering.
constexpr StringLiteral kAllocateFunction = "_mlir_memref_to_llvm_alloc";
constexpr StringLiteral kReleaseFunction = "_mlir_memref_to_llvm_free";
constexpr StringLiteral kFailFunction = "llm.fail";

/// These are named after the field of `LlmServices`.
constexpr StringLiteral kAllocateOnDeviceFunction = "llm.allocateOnDevice";
constexpr StringLiteral kCopyFunction = "llm.copy";
constexpr StringLiteral kClearFunction = "llm.clear";
constexpr StringLiteral kLaunchFunction = "llm.launch";

/// Lowers the host's work on a device to calls of those functions.
void populateDeviceToLLVMPatterns(const LLVMTypeConverter &converter,
                                  RewritePatternSet &patterns);

/// A number in a memref's descriptor.
struct BufferField {
  enum Kind : uint8_t { Offset, Size, Stride } kind;
  int64_t axis;
};

/// What follows the address of a strided memref in a call: whatever its type
/// leaves open.
SmallVector<BufferField> getPassedFields(MemRefType type);

/// Gives those arguments to each function with a body, and to its calls. A
/// function that is passed a view cannot free the buffer behind it.
void passBuffersByAddress(ModuleOp module, const LLVMTypeConverter &converter);

/// A public function as it was before its memrefs were taken apart.
struct EntryPoint {
  StringAttr symbol;
  FunctionType type;
  /// For each argument, its position among the weights if it is one.
  SmallVector<std::optional<int64_t>> weights;
  /// Whether only the runtime calls it, which leaves its signature free.
  bool isOutermost = false;
  /// For each result, the argument that it is if the function no longer returns
  /// it.
  SmallVector<std::optional<unsigned>> sameAs;
};

/// Passes `LlmServices` to every function of a module in the LLVM dialect,
/// sends allocations, failures and tasks there, and adds the entry points.
LogicalResult linkRuntime(ModuleOp module, ArrayRef<EntryPoint> entries);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TARGET_CPU_LINKRUNTIME_H
