//===- Kernels.cpp - What may be in a kernel ------------------------------===//

#include "LLMDialect/Transforms/Kernels.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Transforms/NormFormulas.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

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

bool llm::isNormFormula(Operation *op) {
  if (!op || !op->hasOneUse() || !isElementwise(op))
    return false;
  OpOperand &use = *op->use_begin();
  if (!isa<RmsNormOp, LayerNormOp>(use.getOwner()) ||
      use.getOperandNumber() == 0)
    return false;
  // With only one input, the norm binds no more buffers than without it.
  auto generic = cast<linalg::GenericOp>(op);
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return generic.isSingleInputOutput() &&
         llvm::all_of(generic.getIndexingMapsArray(),
                      std::mem_fn(&AffineMap::isIdentity)) &&
         !generic.isInitTensor(generic.getDpsInitOperand(0)) &&
         llvm::all_of(captured, [](Value value) {
           return isScalar(value.getType()) &&
                  matchPattern(value, m_Constant());
         });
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
