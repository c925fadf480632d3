//===- LLMToLinalg.h - Patterns that other lowerings share ------*- C++ -*-===//

#ifndef LLMDIALECT_CONVERSION_LLMTOLINALG_H
#define LLMDIALECT_CONVERSION_LLMTOLINALG_H

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/Support/Error.h"

namespace mlir::llm {

/// Lowers `kv_create`, `kv_pages`, `kv_append`, `kv_read` and `kv_copy_pages`
/// to ops on `PageLayout`'s tensor. Their run-time checks must be in place.
void populateCacheToLinalgPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns);

/// Adds the conversion of caches to `PageLayout`'s tensor, and the patterns and
/// legality of the ops that only pass values on: functions, calls, returns,
/// `scf`, branches and `arith.select`. A cache argument becomes writable. Add
/// the identity conversion and that of `QuantizedType` first.
void populateStructuralConversions(TypeConverter &converter,
                                   RewritePatternSet &patterns,
                                   ConversionTarget &target);

/// Reads a weight from its file into a `dense_resource`.
llvm::Expected<TypedAttr> readResource(WeightOp op);

} // namespace mlir::llm

#endif // LLMDIALECT_CONVERSION_LLMTOLINALG_H
