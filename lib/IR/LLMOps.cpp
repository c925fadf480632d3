//===- LLMOps.cpp - Generated ops, and llm.dispatch -----------------------===//

#include "LLMDialect/IR/LLMDialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::llm;

#define GET_OP_CLASSES
#include "LLMDialect/IR/LLMOps.cpp.inc"

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getCalleeAttr());
  if (!callee)
    return emitOpError() << getCalleeAttr() << " is not a function";
  if (callee.getNumArguments() != getNumOperands())
    return emitOpError("has ")
           << getNumOperands() << " inputs and outputs, but " << getCalleeAttr()
           << " takes " << callee.getNumArguments() << " arguments";
  return success();
}
