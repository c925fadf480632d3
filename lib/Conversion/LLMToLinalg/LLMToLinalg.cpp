//===- LLMToLinalg.cpp - Every op's plain meaning -------------------------===//

#include "LLMDialect/Conversion/LLMToLinalg.h"

#include "Patterns.h"

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTLLMTOLINALGPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static LogicalResult refuseKernels(ModuleOp module) {
  return failure(module
                     .walk([](DispatchOp op) -> WalkResult {
                       return op.emitOpError(
                           "has no lowering to linalg; run "
                           "convert-llm-to-linalg before llm-form-kernels");
                     })
                     .wasInterrupted());
}

static LogicalResult convertWeights(ModuleOp module, StringRef mode) {
  if (mode == "keep")
    return success();
  if (mode == "arguments")
    return convertWeightsToArguments(module);
  if (mode == "resources")
    return convertWeightsToResources(module);
  return emitError(module.getLoc(), "unknown weights option '")
         << mode << "'; use keep, arguments or resources";
}

static LogicalResult convertOps(ModuleOp module) {
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  RewritePatternSet patterns(module.getContext());
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<LLMDialect>();
  target.addLegalOp<WeightOp>();
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return converter.isLegal(op); });

  populateQuantizedPatterns(converter, patterns);
  populateLayerPatterns(converter, patterns);
  populateAttentionPatterns(converter, patterns);
  populateRecurrencePatterns(converter, patterns);
  populateCacheToLinalgPatterns(converter, patterns);
  populateStructuralConversions(converter, patterns, target);
  return applyFullConversion(module, target, std::move(patterns));
}

/// Drops the target, a model's facts and the like, which others cannot parse.
static void removeAttributes(ModuleOp module) {
  module.walk([](Operation *op) {
    for (NamedAttribute attr : llvm::to_vector(op->getDiscardableAttrs()))
      if (isa_and_present<LLMDialect>(attr.getNameDialect()))
        op->removeDiscardableAttr(attr.getName());
  });
}

namespace {
struct ConvertLLMToLinalgPass
    : llm::impl::ConvertLLMToLinalgPassBase<ConvertLLMToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(refuseKernels(module)) ||
        failed(convertWeights(module, weights)))
      return signalPassFailure();
    insertRuntimeChecks(module);
    if (failed(convertOps(module)))
      return signalPassFailure();
    if (weights != "keep")
      removeAttributes(module);
  }
};
} // namespace
