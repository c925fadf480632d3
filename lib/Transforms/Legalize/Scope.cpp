//===- Scope.cpp - Find and classify ops ----------------------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

static Type findTypeIn(TypeRange types, TypeFilter filter) {
  for (Type type : types) {
    Type found = filter(type) ? type : Type();
    if (auto function = dyn_cast<FunctionType>(type)) {
      found = findTypeIn(function.getInputs(), filter);
      found = found ? found : findTypeIn(function.getResults(), filter);
    }
    if (found)
      return found;
  }
  return {};
}

Type legalize::findType(Operation *op, TypeFilter filter) {
  SmallVector<Type, 8> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  if (auto function = dyn_cast<FunctionOpInterface>(op))
    types.push_back(function.getFunctionType());
  if (auto global = dyn_cast<memref::GlobalOp>(op))
    types.push_back(global.getType());
  return findTypeIn(types, filter);
}

SmallVector<Operation *> Scope::findOps(TypeFilter filter) const {
  SmallVector<Operation *> ops;
  module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != module && op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (findType(op, filter))
      ops.push_back(op);
    return WalkResult::advance();
  });
  return ops;
}

void Scope::applyPatterns(TypeFilter filter, RewritePatternSet patterns) const {
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
  // What is left unconverted is reported by the final check.
  (void)applyOpPatternsGreedily(findOps(filter), std::move(patterns), config);
}

void Scope::expand(
    TypeFilter filter,
    function_ref<Expr(ImplicitLocOpBuilder &, Operation *)> formula) const {
  for (Operation *op : findOps(filter)) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (Expr result = formula(b, op)) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  }
}

static bool isInDialects(Operation *op, ArrayRef<StringRef> names) {
  return llvm::is_contained(names, op->getName().getDialectNamespace());
}

bool legalize::isComputation(Operation *op) {
  if (isInDialects(op, {"arith", "math"}))
    return !isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op);
  if (auto reduce = dyn_cast<gpu::AllReduceOp>(op))
    return reduce.getBody().empty();
  return isa<vector::ContractionOp, vector::FMAOp, vector::MultiDimReductionOp,
             vector::OuterProductOp, vector::PrintOp, vector::ReductionOp,
             vector::ScanOp, gpu::PrintfOp, gpu::SubgroupReduceOp>(op);
}

bool legalize::isControlFlow(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>())
    return isa<BranchOpInterface>(op) || isControlFlow(op->getParentOp());
  return isInDialects(op, {"func", "scf"}) ||
         isa<affine::AffineForOp, affine::AffineIfOp, arith::SelectOp,
             gpu::GPUFuncOp, gpu::LaunchFuncOp, gpu::LaunchOp,
             memref::AllocaScopeOp, AddressOp, DispatchOp, LaunchOp,
             UnrealizedConversionCastOp>(op);
}

bool legalize::isElementAccess(Operation *op) {
  if (isControlFlow(op) || isForeign(op))
    return false;
  if (op->hasTrait<OpTrait::IsTerminator>())
    return isElementAccess(op->getParentOp());
  return static_cast<bool>(
      findType(op, llvm::IsaPred<TensorType, BaseMemRefType>));
}

bool legalize::isForeign(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>() && !op->getNumSuccessors())
    return isForeign(op->getParentOp());
  if (isInDialects(op, {"linalg"}))
    return !isa<linalg::LinalgOp, linalg::PackOp, linalg::UnPackOp>(op);
  if (isa<affine::AffineParallelOp>(op))
    return true;
  return !isa<AddressOp, DispatchOp, LaunchOp>(op) &&
         !isInDialects(op, {"affine", "arith", "bufferization", "builtin", "cf",
                            "func", "gpu", "math", "memref", "scf", "tensor",
                            "ub", "vector"});
}
