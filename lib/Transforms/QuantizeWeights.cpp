//===- QuantizeWeights.cpp - Quantize matmuls and embeddings --------------===//

#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::llm {
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static bool isFloatMatrix(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() == 2 &&
         isa<Float32Type, Float16Type, BFloat16Type>(type.getElementType());
}

static bool isQuantizableMatrix(Value value) {
  if (!isFloatMatrix(value))
    return false;
  auto type = cast<RankedTensorType>(value.getType());
  return type.hasStaticShape() && type.getNumElements() > 0;
}

static Value transpose(OpBuilder &builder, Location loc, Value matrix) {
  auto producer = matrix.getDefiningOp<linalg::TransposeOp>();
  if (producer && producer.getPermutation()[0] == 1)
    return producer.getInput();
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, loc, matrix);
  Value empty = tensor::EmptyOp::create(builder, loc, {sizes[1], sizes[0]},
                                        getElementTypeOrSelf(matrix));
  return linalg::TransposeOp::create(builder, loc, matrix, empty, {1, 0})
      ->getResult(0);
}

/// All who quantize a matrix alike share one op, next to its definition.
static Value quantize(RewriterBase &rewriter, Value matrix, SchemeAttr scheme) {
  ArrayRef<int64_t> shape = cast<ShapedType>(matrix.getType()).getShape();
  auto type =
      QuantizedType::get(scheme.getContext(), shape[0], shape[1], scheme);
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfterValue(matrix);
  for (Operation *user : matrix.getUsers()) {
    auto existing = dyn_cast<QuantizeOp>(user);
    if (!existing || existing.getType() != type)
      continue;
    if (user->getIterator() != rewriter.getInsertionPoint())
      rewriter.moveOpBefore(user, rewriter.getInsertionBlock(),
                            rewriter.getInsertionPoint());
    return existing;
  }
  return QuantizeOp::create(rewriter, matrix.getLoc(), type, matrix);
}

static bool isZero(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    tensor = fill.value();
  return matchPattern(tensor, m_AnyZeroFloat());
}

/// The loops of `linalg.matmul`.
enum MatmulLoop : unsigned { M, N, K };

/// Whether `map` indexes a matrix by `[row, column]`.
static bool isIndexedBy(AffineMap map, MatmulLoop row, MatmulLoop column) {
  return map == AffineMap::getMultiDimMapWithTargets(3, {row, column},
                                                     map.getContext());
}

bool llm::isQuantizableMatmul(linalg::MatmulOp op) {
  if (!llvm::all_of(op.getOperands(), isFloatMatrix) ||
      !isQuantizableMatrix(op.getInputs()[1]) ||
      !getElementTypeOrSelf(op.getOutputs()[0]).isF32())
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto uses = [](AffineMap map, MatmulLoop first, MatmulLoop second) {
    return isIndexedBy(map, first, second) || isIndexedBy(map, second, first);
  };
  return uses(maps[0], M, K) && uses(maps[1], N, K) && uses(maps[2], M, N);
}

void llm::rewriteAsQuantizedMatmul(RewriterBase &rewriter, linalg::MatmulOp op,
                                   SchemeAttr scheme, Activations activations) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto orient = [&](Value matrix, AffineMap map, MatmulLoop row,
                    MatmulLoop column) {
    return isIndexedBy(map, row, column) ? matrix
                                         : transpose(rewriter, loc, matrix);
  };
  Value input = orient(op.getInputs()[0], maps[0], M, K);
  Value weight = orient(op.getInputs()[1], maps[1], N, K);
  auto getRows = [](Value matrix) {
    return cast<ShapedType>(matrix.getType()).getDimSize(0);
  };
  auto type = RankedTensorType::get({getRows(input), getRows(weight)},
                                    rewriter.getF32Type());
  Value result = QuantizedMatmulOp::create(rewriter, loc, type, input,
                                           quantize(rewriter, weight, scheme),
                                           activations);
  result = orient(result, maps[2], M, N);

  Value initial = op.getOutputs()[0];
  if (!isZero(initial)) {
    Value empty = tensor::EmptyOp::create(
        rewriter, loc, tensor::getMixedSizes(rewriter, loc, result),
        rewriter.getF32Type());
    result = linalg::AddOp::create(rewriter, loc, ValueRange{result, initial},
                                   ValueRange{empty})
                 ->getResult(0);
  }
  if (result.getType() != initial.getType())
    result = tensor::CastOp::create(rewriter, loc, initial.getType(), result);
  rewriter.replaceOp(op, result);
}

static Value skipViews(Value value) {
  while (value.getDefiningOp() && isWeightView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` is a view of data that is known when compiling.
static bool isWeight(Value value) {
  return isa_and_present<WeightOp, arith::ConstantOp>(
      skipViews(value).getDefiningOp());
}

/// Whether `op` computes a model's logits, or shares an embedding's table.
static bool isHead(linalg::MatmulOp op) {
  auto returnsLogits = [](Operation *user) {
    return isa<func::ReturnOp>(user) &&
           user->getParentOp()->hasAttr(
               LLMDialect::ModelAttrHelper::getNameStr());
  };
  return llvm::any_of(op->getUsers(), returnsLogits) ||
         llvm::any_of(skipViews(op.getInputs()[1]).getUsers(),
                      llvm::IsaPred<EmbeddingOp>);
}

static void retypeCaches(Operation *root, Type elementType) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](KVCacheType type) -> Type {
    return KVCacheType::get(type.getContext(), type.getNumHeads(),
                            type.getHeadSize(), elementType,
                            type.getPageSize());
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

namespace {
struct QuantizeWeights : llm::impl::QuantizeWeightsPassBase<QuantizeWeights> {
  using Base::Base;

  void runOnOperation() override;
  LogicalResult chooseScheme();
  LogicalResult parseOptions();
  SchemeAttr getScheme(Value matrix, bool spansVocabulary) const;
  Activations getPrecision(SchemeAttr used) const {
    return used.isInteger() ? precision : Activations::F32;
  }
  void updateModel(func::FuncOp function);
  void rewrite(Operation *op, RewriterBase &rewriter);

  StringRef schemeName;
  SchemeAttr weightScheme;
  /// Whether the scheme is that of a checkpoint, whose values stay as they are.
  bool keepsValues = false;
  Activations precision = Activations::F32;
  bool roundsToF16 = false;
  /// Null unless `kv-dtype` is given.
  Type cacheType;
  DenseSet<Operation *> heads;
};
} // namespace

LogicalResult QuantizeWeights::chooseScheme() {
  Location loc = getOperation().getLoc();
  StringRef own;
  for (auto function : getOperation().getOps<func::FuncOp>()) {
    ModelAttr model =
        LLMDialect::ModelAttrHelper(&getContext()).getAttr(function);
    if (!model || !model.getQuantization())
      continue;
    own = model.getQuantization();
    if (model.getActivations())
      return emitError(function.getLoc())
             << "the model is already quantized with '" << own << "'";
  }

  keepsValues = !own.empty();
  schemeName = scheme;
  if (schemeName.empty())
    schemeName = keepsValues ? own : "q4";
  weightScheme = SchemeAttr::lookup(&getContext(), schemeName);
  if (!weightScheme)
    return emitError(loc) << "unknown quantization scheme '" << schemeName
                          << "'; the schemes are "
                          << llvm::join(SchemeAttr::getNames(), ", ");
  if (keepsValues && weightScheme != SchemeAttr::lookup(&getContext(), own))
    return emitError(loc) << "the checkpoint is already quantized with '" << own
                          << "' and cannot become '" << schemeName
                          << "'; name no scheme to keep its values, or start "
                             "from the float checkpoint";
  return success();
}

/// As in MLC-LLM, 8-bit floats leave out the embedding and the head.
SchemeAttr QuantizeWeights::getScheme(Value matrix,
                                      bool spansVocabulary) const {
  if (keepsValues)
    return SchemeAttr::getCast(getElementTypeOrSelf(matrix));
  if (spansVocabulary && weightScheme.isCoded() && !weightScheme.isInteger())
    return SchemeAttr::getCast(Float16Type::get(matrix.getContext()));
  return weightScheme;
}

LogicalResult QuantizeWeights::parseOptions() {
  Location loc = getOperation().getLoc();
  // Only a CPU is faster for rounding its activations.
  auto target =
      LLMDialect::TargetAttrHelper(&getContext()).getAttr(getOperation());
  bool hasGPU = target && target.getGpu();
  precision = weightScheme.isInteger() && !hasGPU ? Activations::Int8
                                                  : Activations::F32;
  // Tensor cores take f16, whose precision is far beyond that of the weights.
  roundsToF16 = activations.empty()
                    ? hasGPU && target.getGpu().getApi() == "cuda" &&
                          !weightScheme.getElementType().isF32()
                    : activations == "f16";
  if (roundsToF16) {
    precision = Activations::F32;
  } else if (!activations.empty()) {
    std::optional<Activations> named = symbolizeActivations(activations);
    if (!named)
      return emitError(loc) << "unknown activations '" << activations
                            << "'; expected f32, f16 or int8";
    if (*named == Activations::Int8 && !weightScheme.isInteger())
      return emitError(loc) << "int8 activations need an integer scheme, but '"
                            << schemeName << "' keeps weights as floats";
    precision = *named;
  }

  Builder builder(&getContext());
  cacheType = llvm::StringSwitch<Type>(kvDtype)
                  .Case("f16", builder.getF16Type())
                  .Case("f32", builder.getF32Type())
                  .Default({});
  if (!cacheType && !kvDtype.empty())
    return emitError(loc) << "kv-dtype '" << kvDtype
                          << "' is not supported; expected f16 or f32";
  return success();
}

void QuantizeWeights::updateModel(func::FuncOp function) {
  LLMDialect::ModelAttrHelper helper(&getContext());
  ModelAttr model = helper.getAttr(function);
  if (!model)
    return;

  Builder builder(&getContext());
  if (!cacheType && !weightScheme.getElementType().isF32())
    retypeCaches(function, builder.getF16Type());
  helper.setAttr(
      function,
      ModelAttr::get(&getContext(), model.getArchitecture(),
                     model.getCheckpoint(), model.getVocabSize(),
                     model.getMaxSeqLen(), model.getPageSize(),
                     model.getEndTokens(), builder.getStringAttr(schemeName),
                     builder.getStringAttr(
                         roundsToF16 ? "f16" : stringifyActivations(precision)),
                     model.getRecurrent(), model.getShortContext()));
}

void QuantizeWeights::rewrite(Operation *op, RewriterBase &rewriter) {
  if (auto matmul = dyn_cast<linalg::MatmulOp>(op)) {
    if (!isWeight(matmul.getInputs()[1]))
      return;
    if (!isQuantizableMatmul(matmul)) {
      emitWarning(op->getLoc(), "this weight is not quantized: only a product "
                                "of float matrices with an f32 result can be");
      return;
    }
    SchemeAttr used = getScheme(matmul.getInputs()[1], heads.contains(op));
    rewriteAsQuantizedMatmul(rewriter, matmul, used, getPrecision(used));
  } else if (auto embedding = dyn_cast<EmbeddingOp>(op)) {
    Value table = embedding.getTable();
    if (isQuantizableMatrix(table) && isWeight(table) &&
        !op->hasAttr(LLMDialect::KeepFloatAttrHelper::getNameStr()))
      embedding.getTableMutable().assign(quantize(
          rewriter, table, getScheme(table, /*spansVocabulary=*/true)));
  } else if (auto product = dyn_cast<QuantizedMatmulOp>(op)) {
    if ((keepsValues || !activations.empty()) &&
        product.getWeight().getType().getScheme().isInteger())
      product.setActivations(precision);
  }
}

void QuantizeWeights::runOnOperation() {
  ModuleOp module = getOperation();
  if (failed(chooseScheme()) || failed(parseOptions()))
    return signalPassFailure();
  for (auto function : module.getOps<func::FuncOp>())
    updateModel(function);
  if (cacheType)
    retypeCaches(module, cacheType);

  // Rewriting moves ops, which a walk does not allow.
  SmallVector<Operation *> ops;
  heads.clear();
  module.walk([&](Operation *op) {
    if (auto matmul = dyn_cast<linalg::MatmulOp>(op); matmul && isHead(matmul))
      heads.insert(op);
    if (isa<linalg::MatmulOp, EmbeddingOp, QuantizedMatmulOp>(op))
      ops.push_back(op);
  });
  IRRewriter rewriter(&getContext());
  for (Operation *op : ops)
    rewrite(op, rewriter);
  module.walk([&](Operation *op) {
    if (roundsToF16 && isa<QuantizedMatmulOp, AttentionOp>(op))
      LLMDialect::ProductTypeAttrHelper(&getContext())
          .setAttr(op, TypeAttr::get(rewriter.getF16Type()));
  });
  for (auto function : module.getOps<func::FuncOp>())
    (void)runRegionDCE(rewriter, function->getRegions());
}
