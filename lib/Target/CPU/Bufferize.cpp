//===- Bufferize.cpp - Turn tensors into dense buffers --------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Target/Dtypes.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::llm {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::llm;

/// Whether an `LlmBuffer` and a manifest can describe `type`.
static bool isPassable(Type type) {
  constexpr int64_t kMaxRank = 8;
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (tensor.getRank() > kMaxRank || tensor.getEncoding())
      return false;
    type = tensor.getElementType();
  }
  return getDtype(type).has_value();
}

static LogicalResult recordEntry(func::FuncOp function) {
  FunctionType type = function.getFunctionType();
  Builder b(function);
  SmallVector<Type> inputs;
  SmallVector<int64_t> mutableInputs;
  StringRef writable = BufferizationDialect::kWritableAttrName;
  for (auto [i, input] : llvm::enumerate(type.getInputs())) {
    auto isWritable = function.getArgAttrOfType<BoolAttr>(i, writable);
    if (!isWritable && isa<TensorType>(input))
      function.setArgAttr(i, writable, b.getBoolAttr(false));
    if (function.getArgAttr(i, LLMDialect::WeightIndexAttrHelper::getNameStr()))
      continue;
    if (isWritable && isWritable.getValue())
      mutableInputs.push_back(static_cast<int64_t>(inputs.size()));
    inputs.push_back(input);
  }

  for (Type passed : llvm::concat<const Type>(inputs, type.getResults()))
    if (!isPassable(passed))
      return emitError(function.getLoc(), "public function '")
             << function.getName() << "' passes " << passed
             << ", but callers can pass only ranked tensors, of up to 8 axes, "
                "and scalars of index, "
             << llvm::join(ArrayRef(kDtypes), ", ");
  function->setAttr(
      LLMDialect::EntryAttrHelper::getNameStr(),
      b.getAttr<EntryAttr>(function.getSymNameAttr(),
                           b.getFunctionType(inputs, type.getResults()),
                           b.getDenseI64ArrayAttr(mutableInputs)));
  return success();
}

/// Gives each use an empty tensor of its own, so that buffers live no longer
/// than their contents and the analysis has no conflicts to resolve.
static void splitEmptyTensor(tensor::EmptyOp empty) {
  for (OpOperand &use : llvm::make_early_inc_range(empty->getUses()))
    use.set(OpBuilder(use.getOwner()).clone(*empty)->getResult(0));
  empty.erase();
}

/// Copies a new tensor that a loop carries over the one that it replaces. The
/// loop would otherwise hold a buffer for each iteration until the call ends.
static void reuseCarriedBuffers(scf::ForOp loop) {
  Operation *yield = loop.getBody()->getTerminator();
  OpBuilder b(yield);
  for (auto [yielded, carried] :
       llvm::zip_equal(yield->getOpOperands(), loop.getRegionIterArgs())) {
    auto dispatch = yielded.get().getDefiningOp<DispatchOp>();
    auto type = dyn_cast<RankedTensorType>(carried.getType());
    // Any other user might keep the old value alive past the copy.
    auto onlyReads = [&](Operation *user) {
      auto reader = dyn_cast<DispatchOp>(user);
      return reader && !llvm::is_contained(reader.getOutputs(), carried);
    };
    if (!dispatch || !type || !llvm::all_of(carried.getUsers(), onlyReads))
      continue;
    Value output =
        dispatch.getOutputs()[cast<OpResult>(yielded.get()).getResultNumber()];
    if (output.getDefiningOp<tensor::EmptyOp>() && type.hasStaticShape())
      yielded.set(MaterializeInDestinationOp::create(b, loop.getLoc(),
                                                     yielded.get(), carried)
                      .getResult());
  }
}

/// Spells out the strides of an axis that is expanded into several of dynamic
/// size, on which `expand-strided-metadata` would crash.
static void expandStrides(memref::ExpandShapeOp op) {
  MemRefType type = op.getType();
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  auto isDynamic = [&](int64_t axis) { return type.isDynamicDim(axis); };
  if (llvm::all_of(groups, [&](auto &axes) {
        return llvm::count_if(axes, isDynamic) < 2;
      }))
    return;
  IRRewriter b(op);
  auto source =
      memref::ExtractStridedMetadataOp::create(b, op.getLoc(), op.getSrc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape(),
                            strides(sizes.size());
  AffineExpr product = b.getAffineSymbolExpr(0) * b.getAffineSymbolExpr(1);
  for (auto [axes, stride] :
       llvm::zip_equal(groups, source.getConstifiedMixedStrides())) {
    OpFoldResult next = stride;
    for (int64_t axis : llvm::reverse(axes)) {
      strides[axis] = next;
      next = affine::makeComposedFoldedAffineApply(b, op.getLoc(), product,
                                                   {next, sizes[axis]});
    }
  }
  b.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      op, type, op.getSrc(), source.getConstifiedMixedOffset(), sizes, strides);
}

namespace {
struct BufferizePass : llm::impl::BufferizePassBase<BufferizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    WalkResult result = module.walk([](Operation *op) -> WalkResult {
      if (isa_and_present<LLMDialect>(op->getDialect()) &&
          !isa<DispatchOp, LaunchOp, AddressOp>(op))
        return op->emitOpError(
            "has no buffers; run convert-llm-to-vector first");
      auto function = dyn_cast<func::FuncOp>(op);
      if (function && function.isPublic() &&
          !op->hasAttr(LLMDialect::EntryAttrHelper::getNameStr()))
        return success(succeeded(recordEntry(function)));
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    SmallVector<tensor::EmptyOp> empties;
    module.walk([&](tensor::EmptyOp empty) { empties.push_back(empty); });
    llvm::for_each(empties, splitEmptyTensor);
    module.walk(reuseCarriedBuffers);

    OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = true;
    options.allowReturnAllocsFromLoops = true;
    options.setFunctionBoundaryTypeConversion(
        LayoutMapOption::IdentityLayoutMap);
    BufferizationState state;
    if (failed(runOneShotModuleBufferize(module, options, state)))
      return signalPassFailure();

    module.walk(expandStrides);
    // A strided `memref.copy` would lower to a call into MLIR's runtime.
    module.walk([](memref::CopyOp copy) {
      OpBuilder b(copy);
      linalg::CopyOp::create(b, copy.getLoc(), copy.getSource(),
                             copy.getTarget());
      copy.erase();
    });
  }
};
} // namespace
