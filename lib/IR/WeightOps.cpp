//===- WeightOps.cpp - Weights and their products -------------------------===//

#include "Detail.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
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

LogicalResult BalanceOp::verify() {
  if (failed(verifyTensors(*this)) ||
      failed(verifyStaticSizes(*this, {"input", getInput()}, 0)))
    return failure();
  ArrayRef<int64_t> shape = getInput().getType().getShape();
  return failure(failed(verifySizes(*this, {"gain", getGain()}, 0, shape[1])) ||
                 failed(verifySizes(*this, {"result", getResult()}, 0, shape)));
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

LogicalResult llm::detail::verifyHasRule(EmitErrorFn emitError,
                                         QuantizedType type) {
  if (type.getScheme().getRule() == QuantRule::Given)
    return emitError() << "cannot choose the codes of " << type
                       << ", which only llm.assemble makes";
  return success();
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyHasRule([&] { return emitOpError(); }, getType())))
    return failure();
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
// AssembleOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyExtras(EmitErrorFn emitError, QuantizedType type,
                                  ArrayRef<Type> extras, int64_t blockRows) {
  SchemeAttr scheme = type.getScheme();
  size_t count = scheme.hasOffsets() + (scheme.getNumFactors() != 0);
  if (extras.size() != count)
    return emitError() << "needs " << count << " parts after the scales of "
                       << type << ", but has " << extras.size();
  if (count && blockRows != 1)
    return emitError() << "needs blocks of one row for " << type;
  if (scheme.hasOffsets() &&
      !(scheme.getOffsetType().isInteger() ? extras[0].isSignlessInteger(8)
                                           : isComputeFloat(extras[0])))
    return emitError() << "cannot take offsets of " << extras[0];
  if (scheme.getNumFactors() && !extras.back().isSignlessInteger(8))
    return emitError() << "cannot take factors of " << extras.back();
  return success();
}

LogicalResult llm::detail::verifyParts(EmitErrorFn emitError,
                                       QuantizedType type,
                                       ArrayRef<Type> elements,
                                       ArrayRef<int64_t> block) {
  Type codes = elements[0], scales = elements[1];
  SchemeAttr scheme = type.getScheme();
  int64_t group = scheme.getGroupSize();
  // Kernels count on the bound that this rule keeps.
  if (scheme.isSearched())
    return emitError() << "cannot take the codes of " << type
                       << ", which only llm.quantize makes";
  bool isOwnFloat = !scheme.isInteger() && codes == scheme.getElementType();
  if (!scheme.isCoded() ||
      !(isOwnFloat || codes.isSignlessInteger(8) ||
        codes.isSignlessInteger(32)) ||
      group % scheme.getCodesPer(codes))
    return emitError() << "cannot make " << type << " from codes of " << codes;
  if (!isComputeFloat(scales) && !scales.isF64())
    return emitError() << "cannot take scales of " << scales;
  if (block.size() != 2 || block[0] < 1 || block[1] < 1)
    return emitError() << "needs a block of two positive sizes";
  if (block[1] < type.getColumns() && block[1] % group)
    return emitError() << "needs blocks of whole groups of " << group
                       << ", but they have " << block[1] << " columns";
  return verifyExtras(emitError, type, elements.drop_front(2), block[0]);
}

LogicalResult AssembleOp::verify() {
  auto elements = llvm::map_to_vector(
      getOperands(), [](Value part) { return getElementTypeOrSelf(part); });
  if (failed(verifyParts([&] { return emitOpError(); }, getType(), elements,
                         getBlock())))
    return failure();
  SmallVector<int64_t, 4> scales = getType().getScalesShape(getBlock());
  while (std::ssize(scales) > getScales().getType().getRank() &&
         scales.back() == 1)
    scales.pop_back();
  if (getScales().getType().getShape() != ArrayRef(scales))
    return emitOpError("needs scales of type ")
           << getScales().getType().clone(scales) << ", but has "
           << getScales().getType();
  auto shapes = getType().getOperandShapes(elements[0], getBlock());
  for (auto [i, extra] : llvm::enumerate(getExtras())) {
    bool isOffsets = i == 0 && getType().getScheme().hasOffsets();
    NamedValue part =
        isOffsets ? NamedValue{"offsets", extra} : NamedValue{"factors", extra};
    if (failed(verifySizes(*this, part, 0, shapes[2 + i])))
      return failure();
  }
  return verifySizes(*this, {"codes", getCodes()}, 0, shapes[0]);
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
