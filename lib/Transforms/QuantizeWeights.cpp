//===- QuantizeWeights.cpp - Quantize matmuls and embeddings --------------===//

#include "CacheTypes.h"
#include "DefaultScheme.h"
#include "LayerSchemes.h"
#include "Linalg/Contraction.h"

#include "LLMDialect/Transforms/Kernels.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::llm {
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static bool isQuantizableTable(Value table) {
  auto type = dyn_cast<RankedTensorType>(table.getType());
  return type && type.hasStaticShape() && type.getNumElements() > 0 &&
         isWeight(table);
}

namespace {
struct QuantizeWeights : llm::impl::QuantizeWeightsPassBase<QuantizeWeights> {
  using Base::Base;

  void runOnOperation() override;
  LogicalResult chooseScheme();
  LogicalResult chooseActivations();
  LogicalResult parseOptions();
  SchemeAttr getScheme(Operation *user, Value matrix);
  Activations getPrecision(SchemeAttr used) const {
    return used.isInteger() ? precision : Activations::F32;
  }
  void updateModel(func::FuncOp function);
  void rewriteContraction(Operation *op);
  void rewrite(Operation *op);

  StringRef schemeName, activationsName;
  SchemeAttr weightScheme;
  /// Whether the scheme is that of a checkpoint, whose values stay as they are.
  bool keepsValues = false;
  Activations precision = Activations::F32;
  /// Null unless operands may be rounded to a float type.
  Type productType;
  /// Null unless `kv-dtype` is given.
  Type cacheType;
  LayerSchemes layerSchemes;
  /// The weights that embeddings look up.
  DenseSet<Value> tables;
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
  // A checkpoint that is Q4_0 already is as much `q4` as it can become.
  if (schemeName.empty() || (schemeName == "q4" && own == "q4_0"))
    schemeName = keepsValues ? own : "q4";
  weightScheme = lookupSchemeOption(&getContext(), schemeName);
  if (!weightScheme)
    return emitError(loc) << "unknown quantization scheme '" << schemeName
                          << "'; the schemes are "
                          << llvm::join(SchemeAttr::getNames(), ", ");
  if (!keepsValues && weightScheme.getRule() == QuantRule::Given)
    return emitError(loc) << "only a checkpoint that is quantized already can "
                             "have the scheme '"
                          << schemeName << "'; floats can become "
                          << llvm::join(SchemeAttr::getNames(), ", ");
  if (keepsValues && weightScheme != SchemeAttr::lookup(&getContext(), own))
    return emitError(loc) << "the checkpoint is already quantized with '" << own
                          << "' and cannot become '" << schemeName
                          << "'; name no scheme to keep its values, or start "
                             "from the float checkpoint";
  return success();
}

/// As in MLC-LLM, 8-bit floats leave out the embedding and the head.
SchemeAttr QuantizeWeights::getScheme(Operation *user, Value matrix) {
  if (SchemeAttr chosen = layerSchemes.lookup(user, matrix))
    return chosen;
  bool spansVocabulary =
      returnsLogits(user) || tables.contains(skipWeightViews(matrix));
  if (keepsValues)
    return SchemeAttr::getCast(getElementTypeOrSelf(matrix));
  if (spansVocabulary && weightScheme.isCoded() && !weightScheme.isInteger())
    return SchemeAttr::getCast(Float16Type::get(matrix.getContext()));
  return weightScheme;
}

LogicalResult QuantizeWeights::chooseActivations() {
  Location loc = getOperation().getLoc();
  bool hasIntegers = weightScheme.isInteger() || layerSchemes.hasIntegers();
  // A CPU is faster with int8, and tensor cores with f16.
  GPUAttr gpu = findGPU(getOperation());
  if (!activations.empty())
    activationsName = activations;
  else if (!gpu)
    activationsName = hasIntegers ? "int8" : "f32";
  else if (gpu.getApi() == "cuda" && !weightScheme.getElementType().isF32())
    activationsName = "f16";
  else
    activationsName = "f32";

  Builder builder(&getContext());
  productType = llvm::StringSwitch<Type>(activationsName)
                    .Case("f16", builder.getF16Type())
                    .Case("fp8", builder.getType<Float8E4M3FNType>())
                    .Default({});
  std::optional<Activations> named = symbolizeActivations(activationsName);
  if (!named && !productType)
    return emitError(loc) << "unknown activations '" << activations
                          << "'; expected f32, f16, fp8 or int8";
  precision = named.value_or(Activations::F32);
  if (precision == Activations::Int8 && !hasIntegers)
    return emitError(loc) << "int8 activations need an integer scheme, but '"
                          << schemeName << "' keeps weights as floats";
  if (activationsName == "fp8" &&
      (weightScheme.isInteger() || !weightScheme.isCoded()))
    return emitError(loc)
           << "fp8 activations need a scheme of 8-bit floats, and not '"
           << schemeName << "'";
  return success();
}

LogicalResult QuantizeWeights::parseOptions() {
  Location loc = getOperation().getLoc();
  if (failed(layerSchemes.parse(loc, layers)))
    return failure();
  if (failed(chooseActivations()))
    return failure();

  Builder builder(&getContext());
  cacheType = llvm::StringSwitch<Type>(kvDtype)
                  .Case("f16", builder.getF16Type())
                  .Case("f32", builder.getF32Type())
                  .Case("int8", builder.getI8Type())
                  .Default({});
  if (!cacheType && !kvDtype.empty())
    return emitError(loc) << "kv-dtype '" << kvDtype
                          << "' is not supported; expected f16, f32 or int8";
  return success();
}

void QuantizeWeights::updateModel(func::FuncOp function) {
  LLMDialect::ModelAttrHelper helper(&getContext());
  ModelAttr model = helper.getAttr(function);
  if (!model)
    return;

  Builder builder(&getContext());
  if (!cacheType && !weightScheme.getElementType().isF32())
    chooseCacheType(function, model, schemeName);
  std::string mixture(schemeName);
  for (const std::string &rule : layers)
    mixture += "," + rule;
  helper.setAttr(function,
                 ModelAttr::get(&getContext(), model.getArchitecture(),
                                model.getCheckpoint(), model.getVocabSize(),
                                model.getMaxSeqLen(), model.getPageSize(),
                                model.getEndTokens(),
                                builder.getStringAttr(mixture),
                                builder.getStringAttr(activationsName),
                                model.getRecurrent(), model.getShortContext()));
}

void QuantizeWeights::rewriteContraction(Operation *op) {
  std::optional<Contraction> found = Contraction::match(op, Rounding::Drop);
  if (!found)
    return;
  Value matrices = found->getMatrices(), quantized = found->getQuantized();
  if (!quantized && !isWeight(matrices))
    return;
  if (StringRef obstacle = found->getObstacle(); !obstacle.empty()) {
    emitWarning(op->getLoc(), "this weight is not quantized: ") << obstacle;
    return;
  }
  SchemeAttr used = quantized
                        ? cast<QuantizedType>(quantized.getType()).getScheme()
                        : getScheme(op, matrices);
  found->rewrite(used, quantized && activations.empty() ? Activations::F32
                                                        : getPrecision(used));
}

void QuantizeWeights::rewrite(Operation *op) {
  if (auto embedding = dyn_cast<EmbeddingOp>(op)) {
    Value table = embedding.getTable();
    if (isQuantizableTable(table) &&
        !op->hasAttr(LLMDialect::KeepFloatAttrHelper::getNameStr()))
      embedding.getTableMutable().assign(
          getOrCreateQuantize(table, getScheme(op, table)));
  } else if (auto product = dyn_cast<QuantizedMatmulOp>(op)) {
    if ((keepsValues || !activations.empty()) &&
        product.getWeight().getType().getScheme().isInteger())
      product.setActivations(precision);
  } else {
    rewriteContraction(op);
  }
}

void QuantizeWeights::runOnOperation() {
  ModuleOp module = getOperation();
  if (failed(chooseScheme()) || failed(parseOptions()))
    return signalPassFailure();
  for (auto function : module.getOps<func::FuncOp>())
    updateModel(function);
  if (cacheType && failed(retypeCaches(module, cacheType)))
    return signalPassFailure();

  // Rewriting moves ops, which a walk does not allow.
  SmallVector<Operation *> ops;
  DenseSet<Operation *> written;
  tables.clear();
  module.walk([&](Operation *op) {
    if (auto embedding = dyn_cast<EmbeddingOp>(op))
      tables.insert(skipWeightViews(embedding.getTable()));
    if (isa<QuantizeOp>(op))
      written.insert(op);
    if (isa<linalg::LinalgOp, EmbeddingOp, QuantizedMatmulOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    rewrite(op);
  if (failed(layerSchemes.verifyAllUsed(module.getLoc())))
    return signalPassFailure();
  IRRewriter rewriter(&getContext());
  module.walk([&](Operation *op) {
    if (productType && isa<QuantizedMatmulOp, AttentionOp>(op))
      LLMDialect::ProductTypeAttrHelper(&getContext())
          .setAttr(op, TypeAttr::get(productType));
  });
  for (auto function : module.getOps<func::FuncOp>())
    (void)runRegionDCE(rewriter, function->getRegions());

  SmallVector<QuantizeOp> defaults;
  module.walk([&](QuantizeOp op) {
    if (op.getType().getScheme().isSearched() && !written.contains(op))
      defaults.push_back(op);
  });
  refineDefaultScheme(defaults);
}
