//===- Variants.h - Code for CPUs above the baseline ------------*- C++ -*-===//
//
// The features of a `#llm.machine` may end in optional ones, as in
// "+neon,?dotprod,?i8mm". Each adds a variant of the machine, which has that
// feature and those before it. Code that gains from them is emitted for each
// variant, and the runtime says which one runs.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_IR_VARIANTS_H
#define LLMDIALECT_IR_VARIANTS_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

struct Variant {
  StringRef getName() const {
    return features.empty() ? "baseline" : features.back();
  }

  /// What it has beyond the baseline, without signs.
  SmallVector<StringRef> features;
  MachineAttr machine;
};

/// The baseline, and then ever better variants.
SmallVector<Variant> getVariants(MachineAttr machine);

/// The name of a function without a body that gives, as an `index`, the
/// position of the variant that runs. Tasks may call it.
constexpr StringLiteral kVariantFunction = "llm.variant";

} // namespace mlir::llm

#endif // LLMDIALECT_IR_VARIANTS_H
