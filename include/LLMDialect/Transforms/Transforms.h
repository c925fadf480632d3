//===- Transforms.h - Rewrites that several passes share --------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_TRANSFORMS_H
#define LLMDIALECT_TRANSFORMS_TRANSFORMS_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Support/StridedView.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::llm {

class TensorBuilder;

/// Does what `llm-insert-checks` does, to the ops nested in `root`.
void insertRuntimeChecks(Operation *root);

/// Whether `op` is a static transpose, slice or reshape of its first operand,
/// which `llm-hoist-weights` folds into the weight that it is applied to.
bool isWeightView(Operation *op);
/// What `value` is a view of.
Value skipWeightViews(Value value);
/// Whether `value` is a view of an `llm.weight` or of a constant.
bool isWeight(Value value);

/// What an `llm.quantize` or an `llm.assemble` is made from: its operands, or
/// those of an `llm.balance` that can be applied a few rows at a time.
OperandRange getMatrixSources(Operation *op);
/// What `llm.balance` computes, as a `linalg.generic`.
Value multiplyByBalance(TensorBuilder &b, Value matrix, Value balance);

/// Where a tensor's elements lie in the result of `root`, which is an
/// `llm.weight` or a constant that has `ConstantData`.
struct WeightView {
  Operation *root;
  StridedView view;
};
/// Fails for any other tensor, and for a reshape that no strides describe.
std::optional<WeightView> getWeightView(Value value);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_TRANSFORMS_H
