//===- Recurrence.cpp - One step of a recurrence --------------------------===//

#include "LLMDialect/Numerics/Recurrence.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::llm;

RecurrenceStep::RecurrenceStep(RecurrenceOp op, Expr position,
                               function_ref<Expr(Expr)> getPage)
    : op(op), position(position.toIndex()) {
  // The first token reads its own page, and makes no use of what it finds.
  from = getPage(maximum(this->position - 1, 0) / op.getPageSize()).toIndex();
  to = getPage(this->position / op.getPageSize()).toIndex();
}

RecurrenceStep::Results RecurrenceStep::apply(ArrayRef<Expr> stored,
                                              ArrayRef<Expr> inputs) const {
  RecurrenceOp recurrence = op;
  ImplicitLocOpBuilder &b = position.getBuilder();
  Expr shape = stored.front();
  SmallVector<Value> arguments;
  for (auto [variable, initial] :
       llvm::zip_equal(stored, recurrence.getInitial()))
    arguments.push_back(select(equal(position, 0), initial, variable));
  for (Expr input : inputs)
    arguments.push_back(input.toF32());

  Block &body = recurrence.getBody().front();
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &nested : body.without_terminator()) {
    Operation *clone = b.clone(nested, mapping);
    for (OpResult result : clone->getResults()) {
      if (clone->hasTrait<OpTrait::ConstantLike>())
        mapping.map(nested.getResult(0), Value(shape.like(Expr(b, result))));
      else
        result.setType(shape.getTypeWith(result.getType()));
    }
  }

  Results results;
  for (Value yielded : body.getTerminator()->getOperands())
    (results.variables.size() < stored.size() ? results.variables
                                              : results.outputs)
        .emplace_back(b, mapping.lookup(yielded));
  return results;
}
