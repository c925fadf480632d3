//===- CacheTypes.h - The element type of KV caches -------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_CACHETYPES_H
#define LLMDIALECT_LIB_TRANSFORMS_CACHETYPES_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

/// Gives each cache in `root` these elements, unless one cannot have them.
LogicalResult retypeCaches(Operation *root, Type elementType);

/// Narrows the caches of `function`, which is `model`, to the default type for
/// weights in `scheme`.
void chooseCacheType(Operation *function, ModelAttr model, StringRef scheme);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_CACHETYPES_H
