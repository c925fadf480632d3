//===- Recurrence.cpp - A recurrence as loops on tensors ------------------===//

#include "Patterns.h"

#include "LLMDialect/Numerics/Recurrence.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

/// Runs one channel of one token. `results` are the state and the outputs.
static SmallVector<Value> updateChannel(TensorBuilder &b,
                                        const RecurrenceStep &step,
                                        ValueRange inputs, Expr token,
                                        Expr channel, ValueRange results) {
  RecurrenceOp op = step.op;
  SmallVector<Expr> stored, elements;
  for (int64_t i : llvm::seq(op.getNumVariables()))
    stored.push_back(b.extract(results[0], {step.from, b.index(i), channel}));
  SmallVector<Value> place{token, channel};
  for (Value input : inputs)
    elements.push_back(
        b.extract(input, ArrayRef(place).take_back(
                             cast<ShapedType>(input.getType()).getRank())));
  auto [variables, outputs] = step.apply(stored, elements);

  SmallVector<Value> updated(results);
  for (auto [i, variable] : llvm::enumerate(variables))
    updated[0] = tensor::InsertOp::create(
        b, variable, updated[0],
        ValueRange{step.to, b.index(static_cast<int64_t>(i)), channel});
  for (auto [output, tensor] :
       llvm::zip_equal(outputs, llvm::drop_begin(updated)))
    tensor = tensor::InsertOp::create(
        b, output.to(getElementTypeOrSelf(tensor)), tensor, place);
  return updated;
}

static Replacements lowerRecurrence(TensorBuilder &b, RecurrenceOp op,
                                    Expanded<RecurrenceOp> operands) {
  Value positions = operands.getPositions()[0];
  Value tokens = b.size(positions, 0);
  SmallVector<Value> inputs, initial{operands.getState()[0]};
  for (ValueRange input : operands.getInputs())
    inputs.push_back(input[0]);
  for (Type type : op.getOutputs().getTypes())
    initial.push_back(b.empty(cast<RankedTensorType>(type), tokens));

  auto updateToken = [&](Expr token, ValueRange results) -> SmallVector<Value> {
    Expr sequence = b.extract(operands.getSequences()[0], {token});
    RecurrenceStep step(op, b.extract(positions, {token}), [&](Expr column) {
      return b.extract(operands.getPageTable()[0], {sequence, column});
    });
    return b.loop(b.index(0), b.index(op.getNumChannels()), results,
                  [&](Expr channel, ValueRange carried) {
                    return updateChannel(b, step, inputs, token, channel,
                                         carried);
                  });
  };
  Replacements replacements;
  for (Value result : b.loop(b.index(0), tokens, initial, updateToken))
    replacements.push_back({result});
  return replacements;
}

void llm::populateRecurrencePatterns(const TypeConverter &converter,
                                     RewritePatternSet &patterns) {
  addLowering(converter, patterns, lowerRecurrence);
}
