//===- Errors.h - LLVM's errors as diagnostics ------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CAPI_ERRORS_H
#define LLMDIALECT_LIB_CAPI_ERRORS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

inline LogicalResult report(MLIRContext *context, llvm::Error error) {
  if (!error)
    return success();
  return emitError(UnknownLoc::get(context), toString(std::move(error)));
}

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CAPI_ERRORS_H
