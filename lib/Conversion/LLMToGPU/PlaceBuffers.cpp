//===- PlaceBuffers.cpp - Which memory holds each buffer ------------------===//

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/IR/Dominance.h"

namespace mlir::llm {
#define GEN_PASS_DEF_PLACEBUFFERSPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static constexpr StringLiteral kOnDevice =
    LLMDialect::OnDeviceAttrHelper::getNameStr();

static Value getRoot(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer;
}

static bool isDense(Value buffer) {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return type && (type.getLayout().isIdentity() ||
                  memref::isStaticShapeAndContiguousRowMajor(type));
}

/// A copy that is one run of bytes, which works between any two memories.
static bool isPlainCopy(Operation *op) {
  return isa<linalg::CopyOp>(op) && llvm::all_of(op->getOperands(), isDense) &&
         getElementTypeOrSelf(op->getOperand(0)) ==
             getElementTypeOrSelf(op->getOperand(1));
}

static bool isClear(Operation *op) {
  return isa<linalg::FillOp>(op) &&
         op->getOperand(1).getDefiningOp<memref::AllocOp>() &&
         (matchPattern(op->getOperand(0), m_PosZeroFloat()) ||
          matchPattern(op->getOperand(0), m_Zero()));
}

/// A new dense buffer of the shape of `buffer`.
static memref::AllocOp allocateLike(OpBuilder &b, Location loc, Value buffer) {
  return memref::AllocOp::create(b, loc, memref::getMixedSizes(b, loc, buffer),
                                 getElementTypeOrSelf(buffer));
}

static void createCopy(OpBuilder &b, Location loc, Value to, Value from) {
  gpu::MemcpyOp::create(b, loc, Type(), ValueRange(), to, from);
}

namespace {
class Placement {
public:
  Placement(func::FuncOp function, SymbolTable &symbols)
      : function(function), symbols(symbols),
        entry(function->getAttrOfType<EntryAttr>(
            LLMDialect::EntryAttrHelper::getNameStr())) {}

  void run() {
    for (BlockArgument argument : function.getArguments())
      if (isResident(argument))
        placeResident(argument);
    function.walk([&](memref::AllocOp alloc) {
      if (!isUsedByHost(alloc, /*mayReturn=*/false))
        alloc->setAttr(kOnDevice, UnitAttr::get(alloc.getContext()));
    });

    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      OpBuilder b(op);
      auto isOnDevice = [&](Value value) { return this->isOnDevice(value); };
      if (func::FuncOp kernel = getKernel(op)) {
        transferOperands(op, kernel);
      } else if (isPlainCopy(op) &&
                 llvm::any_of(op->getOperands(), isOnDevice)) {
        createCopy(b, op->getLoc(), op->getOperand(1), op->getOperand(0));
        op->erase();
      } else if (isClear(op) && isOnDevice(op->getOperand(1))) {
        gpu::MemsetOp::create(b, op->getLoc(), Type(), ValueRange(),
                              op->getOperand(1), op->getOperand(0));
        op->erase();
      }
    }
  }

private:
  func::FuncOp getKernel(Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    auto callee =
        call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
    return callee && callee->hasAttr(LLMDialect::KernelAttrHelper::getNameStr())
               ? callee
               : nullptr;
  }

  bool isModel() {
    return entry &&
           function->hasAttr(LLMDialect::ModelAttrHelper::getNameStr());
  }

  bool isMutable(BlockArgument argument) {
    return !entry || llvm::is_contained(entry.getMutableInputs().asArrayRef(),
                                        argument.getArgNumber());
  }

  /// Whether the runtime passes `argument` in the device's memory.
  bool isResident(BlockArgument argument) {
    return function.getArgAttr(
               argument.getArgNumber(),
               LLMDialect::WeightIndexAttrHelper::getNameStr()) ||
           (isModel() && isMutable(argument));
  }

  bool isOnDevice(Value buffer) {
    Value root = getRoot(buffer);
    if (auto argument = dyn_cast<BlockArgument>(root))
      return argument.getOwner() == &function.front() &&
             function.getArgAttr(argument.getArgNumber(), kOnDevice);
    return root.getDefiningOp()->hasAttr(kOnDevice);
  }

  bool staysOnDevice(OpOperand &returned) {
    return function.getResultAttr(returned.getOperandNumber(), kOnDevice) !=
           nullptr;
  }

  bool isUsedByHost(Value buffer, bool mayReturn) {
    return llvm::any_of(buffer.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (auto view = dyn_cast<ViewLikeOpInterface>(user))
        return isUsedByHost(view.getViewDest(), mayReturn);
      if (isa<func::ReturnOp>(user))
        return !mayReturn && !staysOnDevice(use);
      return !isa<LaunchOp, memref::DimOp, gpu::MemcpyOp, gpu::MemsetOp>(
                 user) &&
             !getKernel(user) && !isPlainCopy(user) && !isClear(user);
    });
  }

  /// If the host needs the argument, the function works on a copy of it there.
  void placeResident(BlockArgument argument) {
    auto b = OpBuilder::atBlockBegin(&function.front());
    function.setArgAttr(argument.getArgNumber(), kOnDevice, b.getUnitAttr());
    bool isCache = isMutable(argument);
    if (!isUsedByHost(argument, /*mayReturn=*/isCache))
      return;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    Value copy = allocateLike(b, argument.getLoc(), argument);
    createCopy(b, argument.getLoc(), copy, argument);
    for (OpOperand *use : uses)
      if (!isCache || !isa<func::ReturnOp>(use->getOwner()))
        use->set(copy);
    if (isCache)
      function.walk([&](func::ReturnOp op) {
        b.setInsertionPoint(op);
        createCopy(b, op.getLoc(), argument, copy);
      });
  }

  /// Whether nothing writes `buffer` during a call.
  bool isConstant(Value buffer) {
    Value root = getRoot(buffer);
    if (auto argument = dyn_cast<BlockArgument>(root))
      return argument.getOwner() == &function.front() && !isMutable(argument) &&
             isa<TensorType>(
                 entry.getSignature().getInput(argument.getArgNumber()));
    auto global = root.getDefiningOp<memref::GetGlobalOp>();
    return global &&
           symbols.lookup<memref::GlobalOp>(global.getName()).getConstant();
  }

  /// Gives a kernel copies on the device of its operands on the host.
  void transferOperands(Operation *call, func::FuncOp kernel) {
    Location loc = call->getLoc();
    for (OpOperand &operand : call->getOpOperands()) {
      Value onHost = operand.get();
      if (!isa<MemRefType>(onHost.getType()) || isOnDevice(onHost))
        continue;
      Value &uploaded = uploads[onHost];
      if (uploaded && dominance.dominates(uploaded, call)) {
        operand.set(uploaded);
        continue;
      }
      OpBuilder b(call);
      // A model's inputs are small, and a copy between two kernels would keep
      // them from overlapping.
      if (isModel() && isa<BlockArgument>(onHost) && isConstant(onHost))
        b.setInsertionPointToStart(&function.front());
      auto alloc = allocateLike(b, loc, onHost);
      alloc->setAttr(kOnDevice, b.getUnitAttr());
      Value onDevice =
          b.createOrFold<memref::CastOp>(loc, onHost.getType(), alloc);
      operand.set(onDevice);
      auto access = kernel.getArgAttrOfType<StringAttr>(
          operand.getOperandNumber(),
          bufferization::BufferizationDialect::kBufferAccessAttrName);
      if (!access || access.getValue() != "write")
        createCopy(b, loc, onDevice, onHost);
      b.setInsertionPointAfter(call);
      if (access)
        createCopy(b, loc, onHost, onDevice);
      else if (isConstant(onHost))
        uploaded = onDevice;
    }
  }

  func::FuncOp function;
  SymbolTable &symbols;
  EntryAttr entry;
  DominanceInfo dominance;
  DenseMap<Value, Value> uploads;
};

struct PlaceBuffersPass : llm::impl::PlaceBuffersPassBase<PlaceBuffersPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    WalkResult result = getOperation().walk([](DispatchOp op) -> WalkResult {
      return op.emitOpError("is on tensors; run llm-bufferize first");
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal())
        Placement(function, symbols).run();
  }
};
} // namespace
