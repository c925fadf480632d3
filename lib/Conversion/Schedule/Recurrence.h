//===- Recurrence.h - A recurrence's step on buffers ------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_SCHEDULE_RECURRENCE_H
#define LLMDIALECT_LIB_CONVERSION_SCHEDULE_RECURRENCE_H

#include "KernelBuilder.h"
#include "LLMDialect/Numerics/Recurrence.h"

namespace mlir::llm {

/// The step of one token, whose pages it looks up once for all channels.
class TokenStep : public RecurrenceStep {
public:
  TokenStep(KernelBuilder &b, RecurrenceOp op, Expr token);

  /// The old variables of some `lanes` of channels.
  Exprs load(Expr channel, int64_t lanes);
  /// Stores the outputs and the new variables, and returns the latter.
  Exprs emit(ArrayRef<Expr> stored, Expr channel, int64_t lanes);

private:
  Pointer getVariable(Expr page, int64_t number, Expr channel);

  KernelBuilder &b;
  Expr token;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_SCHEDULE_RECURRENCE_H
