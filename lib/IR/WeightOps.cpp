//===- WeightOps.cpp - Weights and their products -------------------------===//

#include "Detail.h"

#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

LogicalResult WeightOp::verify() {
  if (!llvm::sys::path::is_absolute(getFile()))
    return emitOpError("needs an absolute path, but has ") << getFileAttr();
  if (!getType().getElementType().isIntOrFloat())
    return emitOpError("needs integer or float elements, but has ")
           << getType();
  return verifyTensors(*this);
}

//===----------------------------------------------------------------------===//
// QuantizeOp and DequantizeOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyMatrix(Operation *op, NamedValue tensor,
                                  QuantizedType type) {
  if (failed(verifyTensors(op)))
    return failure();
  return verifySizes(op, tensor, 0, {type.getRows(), type.getColumns()});
}

LogicalResult QuantizeOp::verify() {
  return verifyMatrix(*this, {"input", getInput()}, getType());
}

LogicalResult DequantizeOp::verify() {
  return verifyMatrix(*this, {"result", getResult()}, getInput().getType());
}

OpFoldResult DequantizeOp::fold(FoldAdaptor) {
  auto quantize = getInput().getDefiningOp<QuantizeOp>();
  if (!quantize || quantize.getInput().getType() != getType())
    return {};
  // Any other scheme rounds.
  if (quantize.getType().getScheme() !=
      SchemeAttr::getCast(getType().getElementType()))
    return {};
  return quantize.getInput();
}

//===----------------------------------------------------------------------===//
// QuantizedMatmulOp
//===----------------------------------------------------------------------===//

LogicalResult QuantizedMatmulOp::verify() {
  QuantizedType weight = getWeight().getType();
  if (getActivations() == Activations::Int8 && !weight.getScheme().isInteger())
    return emitOpError(
               "int8 activations need an integer scheme, but the weight is ")
           << weight;
  return failure(
      failed(verifyTensors(*this)) ||
      failed(
          verifySizes(*this, {"input", getInput()}, 1, weight.getColumns())) ||
      failed(verifySizes(*this, {"result", getResult()}, 1, weight.getRows())));
}

LogicalResult
QuantizedMatmulOp::reifyResultShapes(OpBuilder &builder,
                                     ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

//===----------------------------------------------------------------------===//
// EmbeddingOp
//===----------------------------------------------------------------------===//

LogicalResult EmbeddingOp::verify() {
  if (failed(verifyTensors(*this)))
    return failure();
  NamedValue result{"result", getResult()};
  if (auto table = dyn_cast<QuantizedType>(getTable().getType()))
    return verifySizes(*this, result, 1, table.getColumns());
  if (failed(verifyStaticSizes(*this, {"table", getTable()}, 1)))
    return failure();
  auto table = cast<RankedTensorType>(getTable().getType());
  return verifySizes(*this, result, 1, table.getDimSize(1));
}

LogicalResult
EmbeddingOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  return reifyTokenResults(*this, builder, shapes);
}

/// Dequantizes only the rows that are looked up. A table narrower than f32
/// would have rounded them.
static LogicalResult lookUpQuantizedRows(EmbeddingOp op,
                                         PatternRewriter &rewriter) {
  auto dequantize = op.getTable().getDefiningOp<DequantizeOp>();
  if (!dequantize || !dequantize.getType().getElementType().isF32())
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.getTableMutable().assign(dequantize.getInput()); });
  return success();
}

void EmbeddingOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                              MLIRContext *) {
  patterns.add(lookUpQuantizedRows);
}
