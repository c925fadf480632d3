//===- Kernels.cpp - What may be in a kernel ------------------------------===//

#include "LLMDialect/Transforms/Kernels.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

static bool isScalar(Type type) { return type.isIntOrIndexOrFloat(); }

static bool isScalarComputation(Operation *root) {
  auto visit = [](Operation *op) {
    bool scalar = llvm::all_of(op->getOperandTypes(), isScalar) &&
                  llvm::all_of(op->getResultTypes(), isScalar) &&
                  !isa<linalg::IndexOp>(op);
    return scalar ? WalkResult::advance() : WalkResult::interrupt();
  };
  return isMemoryEffectFree(root) && !root->walk(visit).wasInterrupted();
}

bool llm::isElementwise(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || !generic.hasPureTensorSemantics() ||
      generic.getNumLoops() == 0 || !generic.isAllParallelLoops() ||
      generic.getNumResults() == 0)
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = generic.getMatchingIndexingMap(&operand);
    if (generic.isDpsInit(&operand)
            ? !map.isIdentity()
            : !map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return false;
  }
  return llvm::all_of(generic.getBody()->getArgumentTypes(), isScalar) &&
         llvm::all_of(*generic.getBody(), [](Operation &nested) {
           return isa<linalg::IndexOp, tensor::ExtractOp>(nested) ||
                  isScalarComputation(&nested);
         });
}

bool llm::isRowOp(Operation *op) {
  if (isa<RmsNormOp, LayerNormOp, RopeOp, EmbeddingOp, KVAppendOp>(op))
    return true;
  if (!isElementwise(op) || op->getNumResults() != 1)
    return false;
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getResult(0).getType()).getShape();
  return shape.size() >= 2 && ShapedType::isStaticShape(shape.drop_front());
}

Value llm::getUpdatedOperand(Value result) {
  Operation *op = result.getDefiningOp();
  bool updates = isa_and_present<KVAppendOp, RecurrenceOp>(op) &&
                 result == op->getResult(0);
  return updates ? op->getOperand(0) : Value();
}

int64_t llm::getRowSize(Value value) {
  return ShapedType::getNumElements(
      cast<ShapedType>(value.getType()).getShape().drop_front());
}

GPUAttr llm::findGPU(Operation *module) {
  TargetAttr target =
      LLMDialect::TargetAttrHelper(module->getContext()).getAttr(module);
  return target ? target.getGpu() : nullptr;
}
