//===- PlanMemory.cpp - Place temporary buffers in workspaces -------------===//

#include "LLMDialect/Numerics/Expr.h"
#include "LLMDialect/Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::llm {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kAlignment = 64;
/// The product of the dynamic sizes is rounded up to this, which aligns buffers
/// without padding each of their rows.
static constexpr int64_t kCountMultiple = 16;

namespace {
/// Sizes and offsets are bytes for each unit of the dynamic sizes' product.
struct Temporary {
  memref::AllocOp alloc;
  Operation *lastUser;
  int64_t offset, size;
};

/// The temporaries of a block that have the same dynamic sizes, in order.
using Workspace = SmallVector<Temporary>;
} // namespace

/// The last op in the block of `alloc` that uses it, or null if the buffer
/// leaves that block or is freed by hand.
static Operation *findLastUser(memref::AllocOp alloc,
                               const BufferViewFlowAnalysis &aliases) {
  Operation *last = alloc;
  for (Value alias : aliases.resolve(alloc)) {
    for (Operation *user : alias.getUsers()) {
      Operation *ancestor = alloc->getBlock()->findAncestorOpInBlock(*user);
      if (!ancestor || ancestor->hasTrait<OpTrait::IsTerminator>() ||
          isa<memref::DeallocOp>(user))
        return nullptr;
      if (last->isBeforeInBlock(ancestor))
        last = ancestor;
    }
  }
  return last;
}

static int64_t getUnitSize(MemRefType type) {
  uint64_t bytes =
      llvm::PowerOf2Ceil(DataLayout().getTypeSize(type.getElementType()));
  for (int64_t size : type.getShape())
    bytes *= ShapedType::isDynamic(size) ? 1 : size;
  return static_cast<int64_t>(llvm::alignTo(
      bytes, type.hasStaticShape() ? kAlignment : kAlignment / kCountMultiple));
}

/// Puts each temporary in the first gap among the live ones. Returns the size.
static int64_t assignOffsets(Workspace &workspace) {
  SmallVector<Temporary *> live;
  int64_t total = 0;
  for (Temporary &next : workspace) {
    llvm::erase_if(live, [&](Temporary *other) {
      return other->lastUser->isBeforeInBlock(next.alloc);
    });
    auto *place = live.begin();
    for (; place != live.end() && (*place)->offset < next.offset + next.size;
         ++place)
      next.offset = (*place)->offset + (*place)->size;
    live.insert(place, &next);
    total = std::max(total, next.offset + next.size);
  }
  return total;
}

static void materialize(Workspace &workspace) {
  int64_t total = assignOffsets(workspace);
  memref::AllocOp first = workspace.front().alloc;
  ImplicitLocOpBuilder b(first.getLoc(), first);
  Expr count = Expr::constant(b, b.getIndexType(), 1);
  for (Value size : first.getDynamicSizes())
    count = count * Expr(b, size);
  if (!first.getType().hasStaticShape())
    count = ceilDiv(count, kCountMultiple) * kCountMultiple;
  Value bytes = memref::AllocOp::create(
      b, MemRefType::get(ShapedType::kDynamic, b.getI8Type()),
      ValueRange{count * total});

  // They say which memory it is in.
  bytes.getDefiningOp()->setDiscardableAttrs(
      first->getDiscardableAttrDictionary());

  b.setInsertionPointAfter(
      llvm::max_element(workspace, [](const Temporary &a, const Temporary &b) {
        return a.lastUser->isBeforeInBlock(b.lastUser);
      })->lastUser);
  memref::DeallocOp::create(b, bytes);

  for (Temporary &temporary : workspace) {
    memref::AllocOp alloc = temporary.alloc;
    b.setInsertionPoint(alloc);
    alloc.replaceAllUsesWith(memref::ViewOp::create(b, alloc.getLoc(),
                                                    alloc.getType(), bytes,
                                                    count * temporary.offset,
                                                    alloc.getDynamicSizes())
                                 .getResult());
    alloc.erase();
  }
}

namespace {
struct PlanMemoryPass : llm::impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    BufferViewFlowAnalysis aliases(getOperation());
    using Key = std::tuple<Block *, Attribute, SmallVector<Value, 2>>;
    llvm::MapVector<Key, Workspace> workspaces;
    getOperation().walk([&](memref::AllocOp alloc) {
      MemRefType type = alloc.getType();
      Operation *lastUser = findLastUser(alloc, aliases);
      if (lastUser && type.getLayout().isIdentity() && !type.getMemorySpace())
        workspaces[{alloc->getBlock(), alloc->getDiscardableAttrDictionary(),
                    SmallVector<Value, 2>(alloc.getDynamicSizes())}]
            .push_back({alloc, lastUser, 0, getUnitSize(type)});
    });
    for (Workspace &workspace : llvm::make_second_range(workspaces))
      materialize(workspace);
  }
};
} // namespace
