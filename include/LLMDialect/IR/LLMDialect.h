//===- LLMDialect.h - The llm dialect ---------------------------*- C++ -*-===//

#ifndef LLMDIALECT_IR_LLMDIALECT_H
#define LLMDIALECT_IR_LLMDIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/StringExtras.h"

#include "LLMDialect/IR/LLMEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "LLMDialect/IR/LLMAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "LLMDialect/IR/LLMTypes.h.inc"

#include "LLMDialect/IR/LLMDialect.h.inc"

#define GET_OP_CLASSES
#include "LLMDialect/IR/LLMOps.h.inc"

namespace mlir::llm {
/// The `llm.target` of `module`. Without one, reports what to run first.
FailureOr<TargetAttr> getTarget(Operation *module);
} // namespace mlir::llm

#endif // LLMDIALECT_IR_LLMDIALECT_H
