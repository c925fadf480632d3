//===- ConvertToLLVM.cpp - Convert to the LLVM dialect --------------------===//

#include "LLMDialect/Target/Passes.h"
#include "LinkRuntime.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTTOLLVMPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// Makes each failed assertion hand its message to the runtime.
static LogicalResult lowerAssertions(ModuleOp module) {
  SmallVector<cf::AssertOp> assertions;
  module.walk([&](cf::AssertOp op) { assertions.push_back(op); });
  IRRewriter rewriter(module.getContext());
  Type pointer = rewriter.getType<LLVM::LLVMPointerType>();
  FailureOr<LLVM::LLVMFuncOp> fail =
      LLVM::lookupOrCreateFn(rewriter, module, kFailFunction, pointer,
                             rewriter.getType<LLVM::LLVMVoidType>());
  if (failed(fail))
    return failure();

  DenseMap<Attribute, LLVM::GlobalOp> messages;
  for (cf::AssertOp op : llvm::reverse(assertions)) {
    Location loc = op.getLoc();
    if (!isa<FunctionOpInterface>(op->getParentOp()))
      return op.emitOpError(
          "is in a nested region; run convert-scf-to-cf first");
    LLVM::GlobalOp &message = messages[op.getMsgAttr()];
    if (!message) {
      std::string text = op.getMsg().str() + '\0';
      rewriter.setInsertionPointToStart(module.getBody());
      message = LLVM::GlobalOp::create(
          rewriter, loc,
          LLVM::LLVMArrayType::get(rewriter.getI8Type(), text.size()),
          /*isConstant=*/true, LLVM::Linkage::Private,
          "llm.message." + std::to_string(messages.size()),
          rewriter.getStringAttr(text));
    }
    Block *before = op->getBlock();
    Block *after = rewriter.splitBlock(before, op->getIterator());
    Block *failing = rewriter.createBlock(after);
    LLVM::CallOp::create(
        rewriter, loc, *fail,
        LLVM::AddressOfOp::create(rewriter, loc, message).getResult());
    LLVM::UnreachableOp::create(rewriter, loc);
    rewriter.setInsertionPointToEnd(before);
    LLVM::CondBrOp::create(rewriter, loc, op.getArg(), after, failing);
    rewriter.eraseOp(op);
  }
  return success();
}

/// Takes away the results that are arguments, as a model's caches are.
static void dropReturnedBuffers(func::FuncOp function, EntryPoint &entry) {
  auto exits = llvm::to_vector(function.getOps<func::ReturnOp>());
  if (exits.size() != 1)
    return;
  llvm::BitVector dropped(function.getNumResults());
  for (auto [i, result] : llvm::enumerate(exits.front().getOperands())) {
    auto argument = dyn_cast<BlockArgument>(result);
    if (!argument || !argument.getOwner()->isEntryBlock() ||
        !isa<MemRefType>(argument.getType()))
      continue;
    entry.sameAs[i] = argument.getArgNumber();
    dropped.set(i);
  }
  exits.front()->eraseOperands(dropped);
  (void)function.eraseResults(dropped);
}

static FailureOr<SmallVector<EntryPoint>> findEntryPoints(ModuleOp module) {
  SmallVector<EntryPoint> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    if (!function->hasAttr(LLMDialect::EntryAttrHelper::getNameStr()))
      return emitError(function.getLoc(), "function '")
             << function.getName()
             << "' is no entry point; run llm-bufferize first";
    EntryPoint &entry = entries.emplace_back(
        EntryPoint{function.getSymNameAttr(), function.getFunctionType(), {}});
    for (unsigned i = 0; i < function.getNumArguments(); ++i) {
      auto weight = function.getArgAttrOfType<IntegerAttr>(
          i, LLMDialect::WeightIndexAttrHelper::getNameStr());
      entry.weights.push_back(weight ? std::optional(weight.getInt())
                                     : std::nullopt);
    }
    entry.sameAs.resize(function.getNumResults());
    entry.isOutermost = SymbolTable::symbolKnownUseEmpty(function, module);
    if (entry.isOutermost)
      dropReturnedBuffers(function, entry);
  }
  return entries;
}

namespace {
/// Widens the shorter vector of a shuffle. Upstream moves such a shuffle's
/// lanes one by one, and LLVM takes long to put them together again.
struct ConvertUnequalShuffle : ConvertOpToLLVMPattern<vector::ShuffleOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(vector::ShuffleOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    VectorType left = op.getV1VectorType(), right = op.getV2VectorType();
    if (left.getRank() != 1 || left == right)
      return failure();
    int64_t first = left.getNumElements(), second = right.getNumElements();
    int64_t width = std::max(first, second);
    auto widen = [&](Value vector, int64_t lanes) -> Value {
      if (lanes == width)
        return vector;
      auto mask = llvm::to_vector_of<int32_t>(llvm::seq(lanes));
      mask.resize(width, vector::ShuffleOp::kPoisonIndex);
      return LLVM::ShuffleVectorOp::create(rewriter, op.getLoc(), vector,
                                           vector, mask);
    };
    auto mask = llvm::map_to_vector(op.getMask(), [&](int64_t lane) {
      return static_cast<int32_t>(lane < first ? lane : lane - first + width);
    });
    Value low = widen(adaptor.getV1(), first);
    Value high = widen(adaptor.getV2(), second);
    rewriter.replaceOpWithNewOp<LLVM::ShuffleVectorOp>(op, low, high, mask);
    return success();
  }
};
} // namespace

static LogicalResult convertOps(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useGenericFunctions = true;
  LLVMTypeConverter converter(context, options);
  // The runtime's memory is aligned already.
  module.walk([](memref::AllocOp alloc) { alloc.removeAlignmentAttr(); });
  passBuffersByAddress(module, converter);

  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  patterns.add<ConvertUnequalShuffle>(converter, /*benefit=*/2);
  populateDeviceToLLVMPatterns(converter, patterns);
  LLVMConversionTarget target(*context);
  auto isProgram = [](Operation *op) {
    return op->hasAttr(LLMDialect::ProgramAttrHelper::getNameStr());
  };
  for (Operation &op : *module.getBody()) {
    if (!isProgram(&op))
      continue;
    target.setOpAction(op.getName(),
                       ConversionTarget::LegalizationAction::Legal);
    target.markOpRecursivelyLegal(op.getName(), isProgram);
  }
  target.addLegalOp<ModuleOp>();
  ConversionConfig config;
  config.allowPatternRollback = false;
  if (failed(applyFullConversion(module, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts, remaining;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts, &remaining);
  if (!remaining.empty())
    return emitError(remaining.front().getLoc(), "cannot convert ")
           << remaining.front().getOperandTypes() << " to "
           << remaining.front().getResultTypes() << " on a CPU";
  return success();
}

namespace {
struct ConvertToLLVMPass : llm::impl::ConvertToLLVMPassBase<ConvertToLLVMPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (llvm::any_of(module.getOps<LLVM::LLVMFuncOp>(),
                     [](Operation *function) {
                       return function->hasAttr(
                           LLMDialect::EntryAttrHelper::getNameStr());
                     }))
      return;
    FailureOr<SmallVector<EntryPoint>> entries = findEntryPoints(module);
    if (failed(entries) || failed(lowerAssertions(module)) ||
        failed(convertOps(module)) || failed(linkRuntime(module, *entries)))
      signalPassFailure();
  }
};
} // namespace
