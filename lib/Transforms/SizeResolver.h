//===- SizeResolver.h - Traces sizes to where they come from ----*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_SIZERESOLVER_H
#define LLMDIALECT_LIB_TRANSFORMS_SIZERESOLVER_H

#include "mlir/IR/Builders.h"

namespace mlir::llm {

/// Gives sizes that are equal by construction as the same value, which
/// dominates every use of their tensors.
class SizeResolver {
public:
  /// `listener` hears of the ops that are made, some of which end up unused.
  explicit SizeResolver(OpBuilder::Listener *listener) : listener(listener) {}

  OpFoldResult getSize(Value tensor, int64_t axis);
  /// Likewise for an index that may be the size of some tensor.
  OpFoldResult simplify(OpFoldResult size);

private:
  OpFoldResult trace(Value tensor, int64_t axis);

  OpBuilder::Listener *listener;
  DenseMap<std::pair<Value, int64_t>, OpFoldResult> sizes;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_SIZERESOLVER_H
