//===- Conversion.h - The parts of llm-convert-gpu-to-spirv -----*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TARGET_SPIRV_CONVERSION_H
#define LLMDIALECT_LIB_TARGET_SPIRV_CONVERSION_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::llm {

/// The variables through which a program reaches its memory and constants.
class ProgramInterface {
public:
  /// Moves the body of `kernel` into the entry point of `module`. Its loads and
  /// stores go on naming the kernel's memrefs until they are converted.
  ProgramInterface(gpu::GPUFuncOp kernel, ProgramAttr program, GPUAttr gpu,
                   spirv::ModuleOp module);

  spirv::FuncOp getFunction() const { return function; }
  /// Matrices need Vulkan's memory model, in which sharing is explicit.
  bool hasVulkanMemoryModel() const { return program.getMatrix() != 0; }

  /// The type that holds one element of `memref`, or null if there is none.
  static Type getStoredType(MemRefType memref);
  /// A pointer to the `lanes` elements from `index` of a memref of the kernel,
  /// or null for another memref. `index` is a multiple of `lanes`.
  Value getPointer(OpBuilder &builder, Location loc, Value memref, Value index,
                   int64_t lanes = 1);
  /// The memory operand of an access through `pointer`, or null.
  spirv::MemoryAccessAttr getAccess(Value pointer) const;

  /// Declares the entry point, once the body is converted.
  void finish();

private:
  /// A memref as an array of one type.
  struct View {
    spirv::GlobalVariableOp variable;
    /// Where a buffer starts in the array; null in workgroup memory.
    Value start;
  };

  spirv::GlobalVariableOp addVariable(const Twine &name, Type type,
                                      spirv::StorageClass storage);
  Value loadConstant(OpBuilder &builder, int64_t word);
  View createBufferView(BlockArgument buffer, Type element);
  View createSharedView(BlockArgument memory, Type element);

  gpu::GPUFuncOp kernel;
  ProgramAttr program;
  GPUAttr gpu;
  spirv::ModuleOp module;
  spirv::FuncOp function;
  spirv::GlobalVariableOp constants;
  llvm::MapVector<std::pair<Value, Type>, View> views;
};

/// The patterns that take the place of upstream's.
void populateProgramPatterns(const TypeConverter &converter,
                             ProgramInterface &interface,
                             RewritePatternSet &patterns);

/// All that a program may use on some Vulkan device.
spirv::TargetEnvAttr getWidestTargetEnv(MLIRContext *context);

/// Declares the capabilities and extensions that `module` uses, and reports the
/// first op that needs one which `target` lacks.
LogicalResult declareCapabilities(spirv::ModuleOp module, TargetAttr target);

/// The features of `#llm.gpu` that `module` declares.
SmallVector<StringRef> getDeclaredFeatures(spirv::ModuleOp module);

/// The size of the workgroup memory that `module` declares.
int64_t getSharedBytes(spirv::ModuleOp module);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TARGET_SPIRV_CONVERSION_H
