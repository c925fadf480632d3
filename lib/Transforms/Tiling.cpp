//===- Tiling.cpp - TilingInterface for llm ops ---------------------------===//
//
// The loops of an op are the first axes of its results: tokens, and then heads
// where it has those. A tile of the op is the same op on slices.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/Transforms/Tiling.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;

static ArrayRef<int64_t> getResultShape(Operation *op) {
  return cast<ShapedType>(op->getResult(0).getType()).getShape();
}

/// A cache cannot be sliced, so the ops that read one have no loop over heads.
static size_t getNumLoops(Operation *op) {
  bool hasCache =
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<KVCacheType>);
  return hasCache ? 1 : getResultShape(op).size() - 1;
}

namespace {
/// Builds one tile of an op.
class Tiler {
public:
  Tiler(OpBuilder &builder, Operation *op, ArrayRef<OpFoldResult> offsets,
        ArrayRef<OpFoldResult> sizes)
      : b(op->getLoc(), builder), op(op), offsets(offsets), sizes(sizes),
        operands(op->getOperands()) {}

  FailureOr<TilingResult> build();

private:
  Expr wrap(OpFoldResult size) {
    return b.wrap(getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
  }
  /// Replaces an operand with this range of its first axes.
  void slice(OpOperand &operand, ArrayRef<OpFoldResult> begins,
             ArrayRef<OpFoldResult> lengths);
  LogicalResult slicePlainAttention(AttentionOp attention);

  TensorBuilder b;
  Operation *op;
  ArrayRef<OpFoldResult> offsets, sizes;
  SmallVector<Value> operands;
  SmallVector<Operation *> slices;
};
} // namespace

/// The slice of `tensor` that has this range of its first axes.
static tensor::ExtractSliceOp sliceFront(OpBuilder &b, Location loc,
                                         Value tensor,
                                         ArrayRef<OpFoldResult> begins,
                                         ArrayRef<OpFoldResult> lengths) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  llvm::copy(begins.take_front(sizes.size()), offsets.begin());
  llvm::copy(lengths.take_front(sizes.size()), sizes.begin());
  // The ops need static sizes wherever they are known.
  (void)foldDynamicIndexList(sizes);
  return tensor::ExtractSliceOp::create(b, loc, tensor, offsets, sizes,
                                        strides);
}

void Tiler::slice(OpOperand &operand, ArrayRef<OpFoldResult> begins,
                  ArrayRef<OpFoldResult> lengths) {
  slices.push_back(sliceFront(b, b.getLoc(), operand.get(), begins, lengths));
  operands[operand.getOperandNumber()] = slices.back()->getResult(0);
}

LogicalResult Tiler::slicePlainAttention(AttentionOp attention) {
  int64_t group = getResultShape(op)[1] / attention.getNumKVHeads();
  int64_t heads = *getConstantIntValue(sizes[1]);
  if (heads % group && group % heads)
    return op->emitOpError("cannot have tiles of ")
           << heads << " heads, since a KV head serves " << group;

  // Causal queries are the last positions, so later keys must go.
  OpFoldResult keys =
      tensor::getMixedSize(b, b.getLoc(), attention.getKey(), 0);
  if (attention.getCausal()) {
    Expr later = b.size(attention.getQuery(), 0) - wrap(offsets[0]);
    later = later - wrap(sizes[0]);
    keys = Value(maximum(wrap(keys) - later, 0));
  }
  OpFoldResult zero = b.getIndexAttr(0);
  OpFoldResult firstHead = getAsOpFoldResult(wrap(offsets[1]) / group);
  for (const MutableOperandRange &half :
       {attention.getKeyMutable(), attention.getValueMutable()})
    slice(half[0], {zero, firstHead},
          {keys, b.getIndexAttr(llvm::divideCeilSigned(heads, group))});
  for (OpOperand &mask : attention.getMaskMutable())
    slice(mask, {offsets[0], zero}, {sizes[0], keys});
  return success();
}

FailureOr<TilingResult> Tiler::build() {
  SmallVector<int64_t> shape(getResultShape(op));
  for (auto [axis, size] : llvm::enumerate(sizes))
    shape[axis] = getConstantIntValue(size).value_or(ShapedType::kDynamic);
  if (ShapedType::isDynamic(shape[1]))
    return op->emitOpError("needs a tile size that divides its ")
           << getResultShape(op)[1] << " heads";

  // The first operand has the results' leading axes, if it has tokens at all.
  // Positions and masks have only tokens.
  auto attention = dyn_cast<AttentionOp>(op);
  bool isPlain = attention && attention.getKey();
  if (!isa<EmbeddingOp, KVReadOp>(op))
    slice(op->getOpOperand(0), offsets, sizes);
  auto sliceTokens = [&](MutableOperandRange lists) {
    for (OpOperand &list : lists)
      slice(list, offsets.front(), sizes.front());
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](EmbeddingOp op) { sliceTokens(op.getIdsMutable()); })
      .Case([&](RopeOp op) { sliceTokens(op.getPositionsMutable()); })
      .Case<AttentionOp, KVReadOp>([&](auto op) {
        sliceTokens(op.getSequencesMutable());
        sliceTokens(op.getPositionsMutable());
      });
  if (isPlain && failed(slicePlainAttention(attention)))
    return failure();
  if (attention && !isPlain)
    sliceTokens(attention.getMaskMutable());

  auto types =
      llvm::map_to_vector(op->getResultTypes(), [&](Type type) -> Type {
        return cast<RankedTensorType>(type).clone(shape);
      });
  Operation *tile = clone(b, op, types, operands);
  return TilingResult{{tile}, tile->getResults(), slices};
}

namespace {
template <typename OpTy>
struct TilingModel : TilingInterface::ExternalModel<TilingModel<OpTy>, OpTy> {
  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    return SmallVector<utils::IteratorType>(getNumLoops(op),
                                            utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    ReifiedRankedShapedTypeDims shapes;
    (void)cast<OpTy>(op).reifyResultShapes(b, shapes);
    return llvm::map_to_vector(ArrayRef(shapes[0]).take_front(getNumLoops(op)),
                               [&](OpFoldResult size) {
                                 return Range{b.getIndexAttr(0), size,
                                              b.getIndexAttr(1)};
                               });
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &b,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    return Tiler(b, op, offsets, sizes).build();
  }

  LogicalResult getResultTilePosition(
      Operation *op, OpBuilder &b, unsigned, ArrayRef<OpFoldResult> offsets,
      ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
      SmallVector<OpFoldResult> &resultSizes) const {
    resultOffsets.assign(offsets);
    resultOffsets.resize(getResultShape(op).size(), b.getIndexAttr(0));
    resultSizes.assign(sizes);
    (void)foldDynamicIndexList(resultSizes);
    for (int64_t size : getResultShape(op).drop_front(sizes.size()))
      resultSizes.push_back(b.getIndexAttr(size));
    return success();
  }

  /// Computes whole rows, since a consumer may ask for any part of them.
  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &b, unsigned resultNumber,
                          ArrayRef<OpFoldResult> offsets,
                          ArrayRef<OpFoldResult> sizes) const {
    SmallVector<OpFoldResult> begins(getNumLoops(op), b.getIndexAttr(0));
    SmallVector<OpFoldResult> lengths = getAsIndexOpFoldResult(
        b.getContext(), getResultShape(op).take_front(begins.size()));
    begins[0] = offsets[0];
    lengths[0] = sizes[0];
    FailureOr<TilingResult> rows = Tiler(b, op, begins, lengths).build();
    if (failed(rows))
      return failure();
    SmallVector<OpFoldResult> inRows(offsets);
    inRows[0] = b.getIndexAttr(0);
    SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
    rows->tiledValues = {b.createOrFold<tensor::ExtractSliceOp>(
        op->getLoc(), rows->tiledValues[resultNumber], inRows, sizes, strides)};
    return rows;
  }
};
} // namespace

template <typename... OpTy>
static void attachModels(MLIRContext &context) {
  (OpTy::template attachInterface<TilingModel<OpTy>>(context), ...);
}

void llm::registerTilingInterfaceExternalModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, LLMDialect *) {
    attachModels<AttentionOp, EmbeddingOp, KVReadOp, LayerNormOp,
                 QuantizedMatmulOp, RmsNormOp, RopeOp>(*context);
  });
}
