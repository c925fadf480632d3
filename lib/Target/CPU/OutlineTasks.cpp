//===- OutlineTasks.cpp - Outline parallel loops --------------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Expr.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::llm {
#define GEN_PASS_DEF_OUTLINETASKSPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// Whether `root`, or a function that it calls, may need a service of the
/// runtime, which a task cannot have.
static bool needsRuntime(Operation *root, SymbolTable &symbols,
                         DenseSet<Operation *> &visited) {
  auto visit = [&](Operation *op) {
    bool needs = isa<memref::AllocOp, memref::DeallocOp, cf::AssertOp,
                     gpu::MemcpyOp, gpu::MemsetOp, LaunchOp>(op);
    if (auto call = dyn_cast<func::CallOp>(op)) {
      Operation *callee = symbols.lookup(call.getCallee());
      auto isParallel = [](scf::ParallelOp) { return WalkResult::interrupt(); };
      needs = callee->hasAttr(LLMDialect::TasksAttrHelper::getNameStr()) ||
              (visited.insert(callee).second &&
               (callee->walk(isParallel).wasInterrupted() ||
                needsRuntime(callee, symbols, visited)));
    }
    return needs ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

/// Makes each iteration along the first axis of `loop` a task.
static void outline(scf::ParallelOp loop, SymbolTable &symbols) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  used.insert_range(loop.getOperands());

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Expr lower(b, loop.getLowerBound()[0]), upper(b, loop.getUpperBound()[0]);
  Expr count = ceilDiv(maximum(upper - lower, 0), Expr(b, loop.getStep()[0]));
  SmallVector<Value> operands{count.like(0), count}, constants;
  for (Value value : used)
    (matchPattern(value, m_Constant()) ? constants : operands).push_back(value);

  auto parent = loop->getParentOfType<func::FuncOp>();
  auto tasks =
      func::FuncOp::create(loop.getLoc(), (parent.getName() + ".tasks").str(),
                           b.getFunctionType(ValueRange(operands), {}));
  tasks.setPrivate();
  tasks->setAttr(LLMDialect::TasksAttrHelper::getNameStr(), b.getUnitAttr());
  symbols.insert(tasks, parent->getIterator());
  func::CallOp::create(b, tasks, operands);

  b.setInsertionPointToStart(tasks.addEntryBlock());
  IRMapping mapping;
  mapping.map(ArrayRef(operands).drop_front(2),
              tasks.getArguments().drop_front(2));
  for (Value constant : constants)
    b.clone(*constant.getDefiningOp(), mapping);
  auto inner = cast<scf::ParallelOp>(b.clone(*loop, mapping));
  func::ReturnOp::create(b);

  b.setInsertionPoint(inner);
  Expr start(b, inner.getLowerBound()[0]), step(b, inner.getStep()[0]);
  inner.getLowerBoundMutable()[0].set(start +
                                      Expr(b, tasks.getArgument(0)) * step);
  inner.getUpperBoundMutable()[0].set(start +
                                      Expr(b, tasks.getArgument(1)) * step);
  loop.erase();
}

namespace {
struct OutlineTasksPass : llm::impl::OutlineTasksPassBase<OutlineTasksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<scf::ParallelOp> loops;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function->hasAttr(LLMDialect::TasksAttrHelper::getNameStr()))
        continue;
      // A loop inside another is too short to pay for waking the threads.
      function.walk([&](scf::ParallelOp loop) {
        DenseSet<Operation *> visited;
        if (loop.getNumResults() == 0 &&
            !loop->getParentOfType<LoopLikeOpInterface>() &&
            !needsRuntime(loop, symbols, visited))
          loops.push_back(loop);
      });
    }
    for (scf::ParallelOp loop : loops)
      outline(loop, symbols);

    // What is left of each loop is serial, so its iterations can share their
    // stack memory, which would otherwise grow with each.
    getOperation().walk([](memref::AllocaOp alloca) {
      auto function = alloca->getParentOfType<func::FuncOp>();
      if (function && alloca->getNumOperands() == 0)
        alloca->moveBefore(&function.front(), function.front().begin());
    });
  }
};
} // namespace
