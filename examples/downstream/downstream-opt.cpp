//===- downstream-opt.cpp - A compiler built on the llm dialect -----------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace downstream {
#define GEN_PASS_DECL
#include "Passes.h.inc"
#define GEN_PASS_DEF_USEQ6PASS
#define GEN_PASS_DEF_DROPFAKEQUANTIZATIONPASS
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"
#include "Patterns.inc"

/// Codes of 6 bits in groups of 16. A scheme is data, so this is all it takes:
/// every target derives its quantizer, layout and kernels from these fields.
static llm::SchemeAttr getQ6(MLIRContext *context) {
  Builder b(context);
  return llm::SchemeAttr::get(context, b.getIntegerType(6), /*groupSize=*/16,
                              b.getF16Type(), /*zeroPoint=*/31,
                              llm::QuantRule::AbsMax);
}

struct UseQ6Pass : impl::UseQ6PassBase<UseQ6Pass> {
  void runOnOperation() override {
    getOperation().walk([&](llm::QuantizeOp op) {
      // These take a matrix of any scheme, where a function's signature, say,
      // would have to change too.
      if (!llvm::all_of(
              op->getUsers(),
              llvm::IsaPred<llm::QuantizedMatmulOp, llm::EmbeddingOp>))
        return;
      llm::QuantizedType old = op.getType();
      op.getResult().setType(
          llm::QuantizedType::get(&getContext(), old.getRows(),
                                  old.getColumns(), getQ6(&getContext())));
    });
  }
};

struct DropFakeQuantizationPass
    : impl::DropFakeQuantizationPassBase<DropFakeQuantizationPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateWithGenerated(patterns);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace downstream

int main(int argc, char **argv) {
  DialectRegistry registry;
  llm::registerDialects(registry);
  llm::registerPasses();
  downstream::registerDownstreamPasses();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "A downstream compiler\n", registry));
}
