//===- Dtypes.h - The element types of a bundle's arrays --------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_DTYPES_H
#define LLMDIALECT_TARGET_DTYPES_H

#include "mlir/IR/Types.h"
#include "llvm/Support/ScopedPrinter.h"

namespace mlir::llm {

/// The names that a manifest has for element types.
inline constexpr StringLiteral kDtypes[] = {
    "f16",        "bf16",      "f32",      "f64",      "i1",     "i8",
    "i16",        "i32",       "i64",      "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ",
    "f8E5M2FNUZ", "f8E8M0FNU", "f4E2M1FN", "i4"};

/// The name of `element` in a manifest, if it has one.
inline std::optional<std::string> getDtype(Type element) {
  std::string name = element.isIndex() ? "i64" : llvm::to_string(element);
  return llvm::is_contained(kDtypes, name) ? std::optional(name) : std::nullopt;
}

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_DTYPES_H
