//===- Recurrence.cpp - A recurrence's step on buffers --------------------===//

#include "Recurrence.h"

using namespace mlir;
using namespace mlir::llm;

static RecurrenceStep findPages(KernelBuilder &b, RecurrenceOp op, Expr token) {
  Expr sequence = b.getView(op.getSequences()).at(token).load().toIndex();
  Expr position = b.getView(op.getPositions()).at(token).load();
  return {op, position, [&](Expr column) {
            return b.getView(op.getPageTable()).at({sequence, column}).load();
          }};
}

TokenStep::TokenStep(KernelBuilder &b, RecurrenceOp op, Expr token)
    : RecurrenceStep(findPages(b, op, token)), b(b), token(token) {}

Pointer TokenStep::getVariable(Expr page, int64_t number, Expr channel) {
  return b.getView(op.getNewState()).at({page, b.index(number), channel});
}

Exprs TokenStep::load(Expr channel, int64_t lanes) {
  return llvm::map_to_vector(
      llvm::seq(op.getNumVariables()), [&](int64_t number) {
        return getVariable(from, number, channel).load(lanes);
      });
}

Exprs TokenStep::emit(ArrayRef<Expr> stored, Expr channel, int64_t lanes) {
  auto locate = [&](Value tensor) {
    View view = b.getView(tensor);
    return view.at(ArrayRef({token, channel}).take_back(view.strides.size()));
  };
  Exprs inputs = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return locate(input).load(lanes); });
  auto [variables, outputs] = apply(stored, inputs);
  for (auto [number, variable] : llvm::enumerate(variables))
    getVariable(to, static_cast<int64_t>(number), channel).store(variable);
  for (auto [tensor, output] : llvm::zip_equal(op.getOutputs(), outputs))
    locate(tensor).store(output);
  return variables;
}
