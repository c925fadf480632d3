//===- Source.cpp - The text of a converted program -----------------------===//

#include "LLMDialect/Target/DeviceCode.h"
#include "SourceBuilder.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Target/Cpp/CppEmitter.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::opencl;

int64_t opencl::getLocalBytes(Operation *module) {
  int64_t bytes = 0;
  module->walk([&](emitc::VariableOp variable) {
    auto array = dyn_cast<emitc::ArrayType>(variable.getType());
    StringRef scalar = array ? getScalarName(array.getElementType()) : "";
    if (scalar.consume_front(kLocalPrefix))
      bytes += array.getNumElements() * getStoredBytes(scalar);
  });
  return bytes;
}

/// The embedded profile may lack 64-bit integers. It has all other types.
static bool usesLong(Operation *module) {
  return module
      ->walk([](Operation *op) {
        bool isLong = llvm::any_of(op->getResultTypes(), [](Type type) {
          return getScalarName(type).contains("long");
        });
        return isLong ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

llvm::Expected<DeviceCode> llm::emitOpenCL(Operation *module) {
  auto source = dyn_cast<ModuleOp>(module);
  if (!source || !source.lookupSymbol<emitc::FuncOp>(kOpenCLEntryPoint))
    return llvm::createStringError(
        "it is not OpenCL C; run llm-opt --llm-lower-to-opencl first");
  DeviceCode code;
  llvm::raw_string_ostream stream(code.bytes);
  if (failed(emitc::translateToCpp(module, stream)))
    return llvm::createStringError("it has an op that C cannot express");
  if (usesLong(module))
    code.features.push_back("i64");
  code.sharedBytes = getLocalBytes(module);
  return code;
}
