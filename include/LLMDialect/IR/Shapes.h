//===- Shapes.h - Sizes in the llm dialect ----------------------*- C++ -*-===//

#ifndef LLMDIALECT_IR_SHAPES_H
#define LLMDIALECT_IR_SHAPES_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

/// Limits on static sizes, which keep every offset in bytes far below 2^63.
constexpr int64_t kMaxSize = int64_t{1} << 24;
constexpr int64_t kMaxElements = int64_t{1} << 40;
constexpr int64_t kMaxHeadSize = 1024;

/// An operand or a result, with its name in messages.
struct NamedValue {
  StringRef name;
  Value value;
};

/// The operands and then the results of `op` whose first axis counts its
/// tokens. A result that has the type of an operand is left out.
SmallVector<NamedValue> getTokenValues(Operation *op);

} // namespace mlir::llm

#endif // LLMDIALECT_IR_SHAPES_H
