//===- ExpandMath.cpp - Arithmetic without a library ----------------------===//

#include "ExpandX86.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/FloatCodec.h"
#include "LLMDialect/Numerics/InlineMath.h"
#include "LLMDialect/Numerics/MathPatterns.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Threading.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/TargetParser/Triple.h"

namespace mlir::llm {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// Expands the instructions that `cpu` lacks.
static void populateInstructionPatterns(RewritePatternSet &patterns,
                                        MachineAttr cpu) {
  populateX86ExpansionPatterns(patterns, cpu);
  llvm::Triple triple(cpu.getTriple());
  if (triple.isX86() && !cpu.hasFeature("sse4.1")) {
    expandUnary<math::RoundEvenOp>(patterns, roundToEven, /*takesF64=*/true);
    expandUnary<math::FloorOp>(patterns, roundDown, /*takesF64=*/true);
    expandUnary<math::CeilOp>(patterns, roundUp, /*takesF64=*/true);
    expandUnary<math::TruncOp>(patterns, roundTowardsZero, /*takesF64=*/true);
    expandUnary<math::RoundOp>(patterns, roundHalfAway, /*takesF64=*/true);
  }
}

/// Whether LLVM compiles `op` to instructions on every CPU that is left with
/// it.
static bool needsNoLibrary(Operation *op) {
  if (!isa_and_present<math::MathDialect>(op->getDialect()))
    return !isa<arith::RemFOp>(op);
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::CountTrailingZerosOp,
             math::CtPopOp, math::FloorOp, math::IsFiniteOp, math::IsNaNOp,
             math::RoundEvenOp, math::RoundOp, math::RsqrtOp, math::SqrtOp,
             math::TruncOp>(op);
}

namespace {
struct ExpandMathPass : llm::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();

    // Constant powers become products before the general formula sees them.
    RewritePatternSet simplifications(&getContext()), patterns(&getContext());
    populateMathAlgebraicSimplificationPatterns(simplifications);
    populateMathFunctionPatterns(patterns, /*hasF64=*/true);
    populateInstructionPatterns(patterns, target->getHost());
    FrozenRewritePatternSet stages[] = {std::move(simplifications),
                                        std::move(patterns)};
    // A device's modules are finished, and must not even be folded.
    auto expand = [&](FunctionOpInterface function) {
      return success(llvm::all_of(stages, [&](const auto &stage) {
        return succeeded(applyPatternsGreedily(function, stage));
      }));
    };
    auto functions =
        llvm::to_vector(getOperation().getOps<FunctionOpInterface>());
    if (failed(failableParallelForEach(&getContext(), functions, expand)))
      return signalPassFailure();

    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      if (needsNoLibrary(op))
        return WalkResult::advance();
      if (isNarrowFloat(getElementTypeOrSelf(op->getOperand(0))))
        return op->emitOpError(
            "is on a narrow float; run llm-legalize-dtypes first");
      return op->emitOpError("on ") << getElementTypeOrSelf(op->getOperand(0))
                                    << " would need a math library, which "
                                       "generated code does not have";
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
