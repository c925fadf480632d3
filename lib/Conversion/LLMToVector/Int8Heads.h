//===- Int8Heads.h - Rounding heads for an int8 cache -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8HEADS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8HEADS_H

#include "../Schedule/KernelBuilder.h"
#include "LLMDialect/Numerics/Int8Page.h"

namespace mlir::llm {

/// A head of floats, as codes and a scale.
struct Int8Head {
  /// The i32 codes of `kLanes` elements.
  Expr getCodes(Expr first) const {
    return computeActivationCode((elements + first).load(kLanes).toF32(),
                                 range);
  }
  Expr getScale() const { return computeActivationScale(range); }

  Pointer elements;
  Expr range;
};

/// Writes a rotated key or query to `rotated`, which is f32.
void rotateHead(KernelBuilder &b, Int8Page page, Pointer head, Pointer rotated);
/// The `range` of such a head.
Expr findRotatedRange(KernelBuilder &b, Int8Page page, Pointer rotated);

/// For each span of a head, the sums of `getTerms` over its two groups.
Exprs sumGroups(KernelBuilder &b, Int8Page page,
                function_ref<Expr(Expr first)> getTerms);

/// Write one head to a slot of a page.
void storeInt8Key(KernelBuilder &b, Int8Page page, Pointer key, Pointer keys,
                  Expr slot);
void storeInt8Value(KernelBuilder &b, Int8Page page, Pointer value,
                    Pointer values, Expr slot);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8HEADS_H
