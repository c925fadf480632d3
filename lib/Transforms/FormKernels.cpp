//===- FormKernels.cpp - Fuse ops into kernels ----------------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "LLMDialect/Transforms/NormFormulas.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::llm {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

// Fused values live on a thread's stack, which these limits bound.
static constexpr int64_t kMaxFusedRowBytes = 65536;
static constexpr size_t kMaxProducers = 3;
static constexpr size_t kMaxMatmuls = 4;

/// Whether row `t` of the user's result needs only row `t` of `use`.
static bool isUsedByRow(OpOperand &use) {
  return llvm::TypeSwitch<Operation *, bool>(use.getOwner())
      .Case<RmsNormOp, LayerNormOp, RopeOp, QuantizedMatmulOp>(
          [&](auto op) { return &use == &op.getInputMutable(); })
      .Case([&](KVAppendOp op) {
        return &use == &op.getKeyMutable() || &use == &op.getValueMutable();
      })
      .Case([&](linalg::GenericOp op) {
        return op.getMatchingIndexingMap(&use).isIdentity();
      })
      .Default(false);
}

/// Whether `use` only gives a `linalg.generic` the shape of a result.
static bool isUnreadInit(OpOperand &use) {
  auto generic = dyn_cast<linalg::GenericOp>(use.getOwner());
  return generic && generic.isDpsInit(&use) &&
         !generic.payloadUsesValueFromOperand(&use);
}

static bool isUpdated(OpOperand &use) {
  return llvm::any_of(use.getOwner()->getResults(), [&](Value result) {
    return getUpdatedOperand(result) == use.get();
  });
}

/// The operand that has the dynamic sizes of `result`, on the same axes.
static Value getShapeOperand(OpResult result) {
  return llvm::TypeSwitch<Operation *, Value>(result.getOwner())
      .Case([&](linalg::GenericOp op) {
        return op.getTiedOpOperand(result)->get();
      })
      .Case([](EmbeddingOp op) { return op.getIds(); })
      .Case<KVReadOp, RecurrenceOp>([](auto op) { return op.getPositions(); })
      .Default([](Operation *op) { return op->getOperand(0); });
}

namespace {
/// Ops of one block that will become a kernel, in the block's order.
class Group {
public:
  explicit Group(Operation *root) : ops{root} {}

  ArrayRef<Operation *> getOps() const { return ops; }
  bool contains(Operation *op) const { return llvm::is_contained(ops, op); }

  /// Adds `op` if all members could then run at the last one's place.
  bool tryAdd(Operation *op) {
    if (op->getBlock() != ops.front()->getBlock() || contains(op))
      return false;
    auto *place = llvm::find_if(
        ops, [&](Operation *member) { return op->isBeforeInBlock(member); });
    place = ops.insert(place, op);
    if (succeeded(getEarlyUsers()))
      return true;
    ops.erase(place);
    return false;
  }

  /// The ops between the members that need a member's result. Fails if they
  /// cannot move behind the last member.
  FailureOr<SetVector<Operation *>> getEarlyUsers() const {
    SetVector<Operation *> users;
    for (Operation &op :
         llvm::make_range(ops.front()->getIterator(),
                          std::next(ops.back()->getIterator()))) {
      bool needsMember = false, needsUser = false, captures = false;
      op.walk([&](Operation *nested) {
        for (Value operand : nested->getOperands()) {
          bool fromMember = contains(operand.getDefiningOp());
          needsMember |= fromMember;
          captures |= fromMember && nested != &op;
          needsUser |= users.contains(operand.getDefiningOp());
        }
      });
      if (contains(&op)) {
        if (needsUser || captures)
          return failure();
      } else if (needsMember || needsUser) {
        if (!isMemoryEffectFree(&op))
          return failure();
        users.insert(&op);
      }
    }
    return users;
  }

private:
  SmallVector<Operation *> ops;
};

/// Turns groups into dispatches, with one function for all equal groups.
class Outliner {
public:
  explicit Outliner(ModuleOp module) : symbols(module) {}
  void outline(const Group &group);

private:
  func::FuncOp share(func::FuncOp kernel);

  SymbolTable symbols;
  DenseMap<Type, SmallVector<func::FuncOp>> kernels;
};
} // namespace

static int64_t getRowBytes(Value value) {
  return getRowSize(value) * static_cast<int64_t>(DataLayout().getTypeSize(
                                 getElementTypeOrSelf(value)));
}

/// Adds the row ops that only `consumers`, or other such ops, use.
static void addProducers(Group &group, SmallVector<Operation *> consumers) {
  size_t limit = consumers.size() + kMaxProducers;
  for (size_t i = 0; i < consumers.size(); ++i) {
    for (Value operand : consumers[i]->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!producer || consumers.size() == limit || !isRowOp(producer) ||
          isa<KVAppendOp>(producer) || getRowBytes(operand) > kMaxFusedRowBytes)
        continue;
      bool isInternal = llvm::all_of(operand.getUses(), [&](OpOperand &use) {
        return llvm::is_contained(consumers, use.getOwner()) &&
               isUsedByRow(use);
      });
      if (isInternal && group.tryAdd(producer))
        consumers.push_back(producer);
    }
  }
}

/// The users of `value` in `block`, in order.
static SmallVector<Operation *> getUsersIn(Block *block, Value value) {
  auto users = llvm::filter_to_vector(value.getUsers(), [&](Operation *user) {
    return user->getBlock() == block;
  });
  llvm::sort(users,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return users;
}

static bool combinesSchemes(Operation *op, const Group &group) {
  SmallPtrSet<Attribute, 2> schemes;
  for (Value operand : op->getOperands())
    if (auto matmul = operand.getDefiningOp<QuantizedMatmulOp>();
        matmul && group.contains(matmul))
      schemes.insert(matmul.getWeight().getType().getScheme());
  return schemes.size() > 1;
}

static Group groupMatmuls(QuantizedMatmulOp root, bool hasGPU) {
  Group group(root);
  for (Operation *user : getUsersIn(root->getBlock(), root.getInput())) {
    // Siblings share the packed input, so they must agree on its form.
    auto sibling = dyn_cast<QuantizedMatmulOp>(user);
    if (sibling && group.getOps().size() < kMaxMatmuls &&
        sibling->getAttrDictionary() == root->getAttrDictionary())
      group.tryAdd(sibling);
  }

  SmallVector<Operation *> matmuls(group.getOps());
  SmallPtrSet<Operation *, 4> unclaimed(llvm::from_range, matmuls);
  auto isEpilogue = [&](Operation *op) {
    // On a GPU, one loop reads all the matrices of an epilogue.
    return isElementwise(op) && !(hasGPU && combinesSchemes(op, group)) &&
           llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
             Operation *producer = use.get().getDefiningOp();
             return !group.contains(producer) ||
                    (unclaimed.contains(producer) && isUsedByRow(use));
           });
  };
  for (Operation *matmul : matmuls)
    for (Operation *user : getUsersIn(root->getBlock(), matmul->getResult(0)))
      if (isEpilogue(user) && group.tryAdd(user))
        for (Value operand : user->getOperands())
          unclaimed.erase(operand.getDefiningOp());

  addProducers(group, matmuls);
  return group;
}

/// Adds the nearest earlier rope at the same positions, usually the query's.
/// On a GPU, a program of its own would take longer to start than to run.
static void addQueryRope(Group &group, KVAppendOp append) {
  for (Operation *op = append; op && !isa<DispatchOp>(op);
       op = op->getPrevNode()) {
    auto rope = dyn_cast<RopeOp>(op);
    if (rope && rope.getPositions() == append.getPositions() &&
        group.tryAdd(rope))
      return;
  }
}

static void addNormFormulas(Group &group) {
  for (Operation *op : llvm::to_vector(group.getOps()))
    for (Value operand : op->getOperands())
      if (isNormFormula(operand.getDefiningOp()))
        group.tryAdd(operand.getDefiningOp());
}

/// A new tensor for a member's result, sized from outside the group.
static Value createDestination(ImplicitLocOpBuilder &b, const Group &group,
                               Value result) {
  if (Value updated = getUpdatedOperand(result))
    return updated;
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type)
    return EmptyOp::create(b, result.getType());
  Value source = result;
  while (group.contains(source.getDefiningOp()))
    source = getShapeOperand(cast<OpResult>(source));
  SmallVector<Value> sizes;
  for (int64_t axis = 0; axis < type.getRank(); ++axis)
    if (type.isDynamicDim(axis))
      sizes.push_back(b.createOrFold<tensor::DimOp>(source, axis));
  return tensor::EmptyOp::create(b, type, sizes);
}

void Outliner::outline(const Group &group) {
  ArrayRef<Operation *> ops = group.getOps();
  SetVector<Operation *> earlyUsers = *group.getEarlyUsers();
  for (Operation *user : llvm::reverse(earlyUsers))
    user->moveAfter(ops.back());

  SetVector<Value> inputs, constants;
  SmallVector<Value> results, outputs;
  ImplicitLocOpBuilder b(ops.back()->getLoc(), ops.back());
  auto addInput = [&](OpOperand *use) {
    Value value = use->get();
    if (group.contains(value.getDefiningOp()) || isUnreadInit(*use) ||
        isUpdated(*use))
      return;
    bool isScalarConstant =
        matchPattern(value, m_Constant()) && !isa<ShapedType>(value.getType());
    (isScalarConstant ? constants : inputs).insert(value);
  };
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands())
      addInput(&use);
    visitUsedValuesDefinedAbove(op->getRegions(), addInput);
    for (Value result : op->getResults()) {
      auto isMember = [&](Operation *user) { return group.contains(user); };
      if (!result.use_empty() && llvm::all_of(result.getUsers(), isMember))
        continue;
      results.push_back(result);
      outputs.push_back(createDestination(b, group, result));
    }
  }

  auto operands = llvm::to_vector(llvm::concat<const Value>(inputs, outputs));
  auto matmul = llvm::find_if(ops, llvm::IsaPred<QuantizedMatmulOp>);
  Operation *namesake = matmul == ops.end() ? ops.back() : *matmul;
  auto kernel = func::FuncOp::create(
      namesake->getLoc(),
      (namesake->getName().stripDialect() + "_kernel").str(),
      b.getFunctionType(ValueRange(operands), ValueRange(results)));
  kernel.setPrivate();
  kernel->setAttr(LLMDialect::KernelAttrHelper::getNameStr(), b.getUnitAttr());

  auto body =
      ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), kernel.addEntryBlock());
  IRMapping mapping;
  mapping.map(operands, kernel.getArguments());
  for (Value constant : constants)
    body.clone(*constant.getDefiningOp(), mapping);
  for (Operation *op : ops) {
    // A generic's result goes to its output. Otherwise it is a row op, whose
    // number of rows is that of the kernel.
    auto generic = dyn_cast<linalg::GenericOp>(op);
    SmallVector<std::pair<unsigned, Value>> inits;
    for (OpOperand &use : op->getOpOperands()) {
      if (!isUnreadInit(use))
        continue;
      Value result = generic.getTiedOpResult(&use);
      auto *output = llvm::find(results, result);
      Value init;
      if (output != results.end()) {
        init = mapping.lookup(outputs[output - results.begin()]);
      } else {
        auto type = cast<RankedTensorType>(result.getType());
        auto append = dyn_cast<KVAppendOp>(ops.back());
        Value rows = append ? append.getPositions() : outputs.back();
        SmallVector<Value> sizes;
        if (type.isDynamicDim(0))
          sizes.push_back(tensor::DimOp::create(body, mapping.lookup(rows), 0));
        init = tensor::EmptyOp::create(body, type, sizes);
      }
      inits.emplace_back(use.getOperandNumber(), init);
    }
    Operation *clone = body.clone(*op, mapping);
    for (auto [number, init] : inits)
      clone->setOperand(number, init);
  }
  func::ReturnOp::create(body, llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));

  auto dispatch = DispatchOp::create(
      b, namesake->getLoc(), ValueRange(outputs).getTypes(),
      share(kernel).getSymName(), inputs.getArrayRef(), outputs);
  for (auto [result, value] : llvm::zip_equal(results, dispatch.getResults()))
    result.replaceAllUsesWith(value);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

func::FuncOp Outliner::share(func::FuncOp kernel) {
  SmallVector<func::FuncOp> &candidates = kernels[kernel.getFunctionType()];
  for (func::FuncOp candidate : candidates) {
    if (OperationEquivalence::isRegionEquivalentTo(
            &candidate.getBody(), &kernel.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      kernel.erase();
      return candidate;
    }
  }
  symbols.insert(kernel);
  return candidates.emplace_back(kernel);
}

namespace {
struct FormKernelsPass : llm::impl::FormKernelsPassBase<FormKernelsPass> {
  void runOnOperation() override {
    // What is not hoisted of these is plain elementwise work.
    getOperation().walk([](BalanceOp op) {
      TensorBuilder b(op.getLoc(), op);
      op.replaceAllUsesWith(multiplyByBalance(b, op.getInput(), op.getGain()));
      op.erase();
    });
    // A CPU reads a cache with plain loops.
    bool hasGPU = findGPU(getOperation()) != nullptr;
    SmallVector<Operation *> pending;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op->hasAttr(LLMDialect::KernelAttrHelper::getNameStr()))
        return WalkResult::skip();
      if (isRowOp(op) || isElementwise(op) || (hasGPU && isa<KVReadOp>(op)) ||
          isa<QuantizedMatmulOp, AttentionOp, RecurrenceOp, QuantizeOp,
              AssembleOp, DequantizeOp>(op))
        pending.push_back(op);
      return WalkResult::advance();
    });

    Outliner outliner(getOperation());
    DenseSet<Operation *> done;
    auto outline = [&](Group group) {
      addNormFormulas(group);
      done.insert_range(group.getOps());
      outliner.outline(group);
    };
    // Matmuls go first and in order, so that a residual sum joins the matmul
    // before it. The others go backwards, so that they take their producers.
    for (Operation *op : pending)
      if (!done.contains(op) && isa<QuantizedMatmulOp>(op))
        outline(groupMatmuls(cast<QuantizedMatmulOp>(op), hasGPU));
    for (Operation *op : llvm::reverse(pending)) {
      if (done.contains(op))
        continue;
      Group group(op);
      if (isRowOp(op))
        addProducers(group, {op});
      if (auto append = dyn_cast<KVAppendOp>(op); append && hasGPU)
        addQueryRope(group, append);
      outline(group);
    }
  }
};
} // namespace
