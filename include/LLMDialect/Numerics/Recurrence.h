//===- Recurrence.h - One step of a recurrence ------------------*- C++ -*-===//

#ifndef LLMDIALECT_NUMERICS_RECURRENCE_H
#define LLMDIALECT_NUMERICS_RECURRENCE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Expr.h"

namespace mlir::llm {

/// What an `llm.recurrence` does for one token, over scalars or over vectors of
/// channels.
struct RecurrenceStep {
  /// `getPage` reads a column of the token's row of the page table.
  RecurrenceStep(RecurrenceOp op, Expr position,
                 function_ref<Expr(Expr)> getPage);

  struct Results {
    SmallVector<Expr> variables, outputs;
  };
  /// Runs the body on the variables that the page `from` holds.
  Results apply(ArrayRef<Expr> stored, ArrayRef<Expr> inputs) const;

  RecurrenceOp op;
  Expr position;
  /// The pages of the old variables and of the new ones, as indices.
  Expr from, to;
};

} // namespace mlir::llm

#endif // LLMDIALECT_NUMERICS_RECURRENCE_H
