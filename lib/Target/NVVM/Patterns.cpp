//===- Patterns.cpp - What upstream's patterns need or lack ---------------===//

#include "Conversion.h"
#include "LLMDialect/Numerics/MathPatterns.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/LLVMCommon/VectorPattern.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kWarpSize = 32;

/// Warps are runs of threads, which LLVM can reason about.
static void resolveSubgroups(gpu::GPUFuncOp kernel, int64_t threads) {
  kernel.walk([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto getThread = [&] {
      return Expr(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x));
    };
    Value known;
    if (isa<gpu::SubgroupSizeOp>(op))
      known = arith::ConstantIndexOp::create(b, kWarpSize);
    else if (isa<gpu::NumSubgroupsOp>(op))
      known = arith::ConstantIndexOp::create(
          b, llvm::divideCeilSigned(threads, kWarpSize));
    else if (isa<gpu::SubgroupIdOp>(op))
      known = getThread() / kWarpSize;
    else if (isa<gpu::LaneIdOp>(op))
      known = getThread() % kWarpSize;
    else
      return;
    op->getResult(0).replaceAllUsesWith(known);
    op->erase();
  });
}

/// An index within a buffer has not wrapped. Knowing that, LLVM moves its
/// constant terms into the instruction.
static void markAsExact(Value index) {
  Operation *op = index.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return;
  auto flags = cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  if (flags.hasNoSignedWrap())
    return;
  op->setAttr(flags.getIntegerOverflowAttrName(),
              arith::IntegerOverflowFlagsAttr::get(
                  op->getContext(), arith::IntegerOverflowFlags::nsw));
  llvm::for_each(op->getOperands(), markAsExact);
}

static void populateVectorPatterns(RewritePatternSet &patterns) {
  using namespace vector;
  populateVectorToVectorCanonicalizationPatterns(patterns);
  populateVectorBitCastLoweringPatterns(patterns);
  populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorContractLoweringPatterns(patterns, VectorContractLowering::Dot);
  populateVectorFromElementsUnrollPatterns(patterns);
  populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorInterleaveLoweringPatterns(patterns);
  populateVectorMaskMaterializationPatterns(patterns,
                                            /*force32BitVectorIndices=*/true);
  populateVectorMaskOpLoweringPatterns(patterns);
  populateVectorMultiReductionLoweringPatterns(
      patterns, VectorMultiReductionLowering::InnerParallel);
  populateVectorRankReducingFMAPattern(patterns);
  populateVectorShapeCastLoweringPatterns(patterns);
  populateVectorStepLoweringPatterns(patterns);
  populateVectorToElementsUnrollPatterns(patterns);
  populateVectorTransposeLoweringPatterns(patterns,
                                          VectorTransposeLowering::EltWise);
}

LogicalResult llm::simplifyForNVVM(gpu::GPUFuncOp kernel, ProgramAttr program) {
  resolveSubgroups(kernel, program.getThreads());

  RewritePatternSet patterns(kernel.getContext());
  populateGpuBreakDownSubgroupReducePatterns(patterns);
  populateGpuLowerSubgroupReduceToShufflePatterns(patterns, kWarpSize);
  populateGpuLowerClusteredSubgroupReduceToShufflePatterns(patterns, kWarpSize);
  populateGpuShufflePatterns(patterns);
  populateVectorPatterns(patterns);
  expand<math::ExpOp>(patterns, [](math::ExpOp op, ArrayRef<Expr> x) {
    if (!isApproximate(op))
      return Expr();
    return (x[0] * std::numbers::log2e).apply<math::Exp2Op>(op.getFastmath());
  });
  if (failed(applyPatternsGreedily(kernel, std::move(patterns))))
    return kernel.emitOpError("could not be simplified");

  kernel.walk([](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<memref::LoadOp, memref::StoreOp, vector::LoadOp, vector::StoreOp>(
            [](auto access) {
              llvm::for_each(access.getIndices(), markAsExact);
            });
  });
  return success();
}

namespace {
struct ConvertAddress : ConvertOpToLLVMPattern<AddressOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(AddressOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value pointer =
        MemRefDescriptor(adaptor.getOperands()[0])
            .bufferPtr(rewriter, op.getLoc(), *getTypeConverter(),
                       cast<MemRefType>(op->getOperand(0).getType()));
    // A buffer has the same number in both spaces, and this undoes a cast.
    if (pointer.getType() == getPtrType())
      pointer = LLVM::AddrSpaceCastOp::create(
          rewriter, op.getLoc(), getPtrType(kGlobalSpace), pointer);
    rewriter.replaceOpWithNewOp<LLVM::PtrToIntOp>(op, op.getType(), pointer);
    return success();
  }
};

/// Without `ftz` the instruction takes three more to scale subnormal results.
struct ConvertApproximateExp2 : ConvertOpToLLVMPattern<math::Exp2Op> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(math::Exp2Op op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!isApproximate(op) || !getElementTypeOrSelf(op).isF32())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto raise = [&](Value x) -> Value {
      return LLVM::CallIntrinsicOp::create(
                 b, x.getType(), b.getStringAttr("llvm.nvvm.ex2.approx.ftz"), x)
          .getResult(0);
    };
    auto type = dyn_cast<VectorType>(op.getType());
    if (!type) {
      rewriter.replaceOp(op, raise(adaptor.getOperand()));
      return success();
    }
    auto raiseLanes = [&](Type flat, ValueRange x) -> Value {
      auto lanes = vector::ToElementsOp::create(b, x[0]).getResults();
      return vector::FromElementsOp::create(b, flat,
                                            llvm::map_to_vector(lanes, raise));
    };
    if (type.getRank() > 1)
      return LLVM::detail::handleMultidimensionalVectors(
          op, adaptor.getOperands(), *getTypeConverter(), raiseLanes, rewriter);
    rewriter.replaceOp(op, raiseLanes(type, adaptor.getOperands()));
    return success();
  }
};
} // namespace

void llm::populateProgramToNVVMPatterns(const LLVMTypeConverter &converter,
                                        RewritePatternSet &patterns) {
  patterns.add<ConvertAddress, ConvertApproximateExp2>(converter,
                                                       /*benefit=*/2);
}
