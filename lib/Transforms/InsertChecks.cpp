//===- InsertChecks.cpp - Asserts what is known only at run time ----------===//

#include "SizeResolver.h"

#include "LLMDialect/IR/Shapes.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::llm {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;
using Predicate = arith::CmpIPredicate;

namespace {
/// Inserts the checks of one op after another, in program order. An assert
/// comes before any loop that would read out of bounds if it failed.
class Checker : public OpBuilder::Listener {
public:
  explicit Checker(MLIRContext *context)
      : b(UnknownLoc::get(context), context, this), sizes(this) {}

  void check(Operation *op);
  void eraseUnusedOps();

private:
  using Range = TensorBuilder::Range;
  /// For each key, the ops before which something was built, and what it gave.
  template <typename Key, typename T>
  using Memo = DenseMap<Key, SmallVector<std::pair<Operation *, T>, 1>>;

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) final {
    created.insert(op);
  }

  /// Calls `build`, unless an op that dominates this one did so for `key`.
  template <typename Key, typename T, typename Fn>
  T once(Memo<Key, T> &memo, const std::type_identity_t<Key> &key, Fn build) {
    for (auto [earlier, result] : memo[key])
      if (dominance.dominates(earlier, current))
        return result;
    T result = build();
    memo[key].emplace_back(current, result);
    return result;
  }

  Expr materialize(OpFoldResult size) {
    return b.wrap(getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
  }
  void require(Value condition, const Twine &cause);
  void require(OpFoldResult lhs, Predicate predicate, OpFoldResult rhs,
               const Twine &cause);
  void requireWithin(Range range, OpFoldResult size, const Twine &cause);
  Range getRange(Value tensor);
  OpFoldResult getPages(Value cache);

  void checkTokens();
  /// Checks the pages of the last `reach` positions up to each token's own.
  template <typename AccessOp>
  void checkPages(AccessOp op, OpFoldResult count, int64_t pageSize,
                  int64_t reach);
  template <typename AccessOp>
  void checkCache(AccessOp op, int64_t reach = 1) {
    checkPages(op, getPages(op.getCache()),
               op.getCache().getType().getPageSize(), reach);
  }
  void checkAttention(AttentionOp op);
  void checkEmbedding(EmbeddingOp op);
  void checkCreate(KVCreateOp op);
  void checkCopy(KVCopyPagesOp op);
  void checkLinalg(linalg::LinalgOp op);

  TensorBuilder b;
  SizeResolver sizes;
  DominanceInfo dominance;
  Operation *current = nullptr;
  SetVector<Operation *> created;
  using Size = llvm::PointerUnion<Attribute, Value>;
  Memo<std::tuple<Size, Predicate, Size>, bool> comparisons;
  Memo<Value, Range> ranges;
  /// By table, sequences, positions, page size, and keys that a token touches.
  Memo<std::tuple<Value, Value, Value, int64_t, int64_t>, Range> pageRanges;
};
} // namespace

void Checker::require(Value condition, const Twine &cause) {
  if (!matchPattern(condition, m_One()))
    cf::AssertOp::create(
        b, condition, (current->getName().getStringRef() + ": " + cause).str());
}

void Checker::require(OpFoldResult lhs, Predicate predicate, OpFoldResult rhs,
                      const Twine &cause) {
  once(comparisons, {lhs, predicate, rhs}, [&] {
    Value left = materialize(lhs);
    Value right = materialize(rhs);
    require(b.createOrFold<arith::CmpIOp>(predicate, left, right), cause);
    return true;
  });
}

void Checker::requireWithin(Range range, OpFoldResult size,
                            const Twine &cause) {
  require(range.min, Predicate::sge, b.getIndexAttr(0), cause);
  require(range.max, Predicate::slt, size, cause);
}

Checker::Range Checker::getRange(Value tensor) {
  return once(ranges, tensor, [&] { return b.getRange(tensor); });
}

OpFoldResult Checker::getPages(Value cache) {
  return b.createOrFold<KVPagesOp>(b.getIndexType(), cache);
}

void Checker::checkTokens() {
  SmallVector<NamedValue> values = getTokenValues(current);
  if (values.empty())
    return;
  NamedValue first = values.front();
  for (NamedValue other : llvm::drop_begin(values)) {
    // A dynamic result takes its size from the operands.
    if (other.value.getDefiningOp() == current &&
        cast<ShapedType>(other.value.getType()).isDynamicDim(0))
      continue;
    OpFoldResult tokens = sizes.getSize(first.value, 0);
    require(tokens, Predicate::eq, sizes.getSize(other.value, 0),
            first.name + " and " + other.name +
                " differ in their number of tokens");
  }
}

template <typename AccessOp>
void Checker::checkPages(AccessOp op, OpFoldResult count, int64_t pageSize,
                         int64_t reach) {
  Value table = op.getPageTable();
  Value sequences = op.getSequences();
  Value positions = op.getPositions();

  auto extendByToken = [&](Expr token, Range range) {
    Expr sequence = b.extract(sequences, {token});
    Expr last = b.extract(positions, {token}).toIndex();
    Expr begin = maximum(last - (reach - 1), 0) / pageSize;
    return b.loopOverRange(
        begin, last / pageSize + 1, range, [&](Expr column, Range range) {
          return b.extend(range, b.extract(table, {sequence, column}));
        });
  };
  Range pages =
      once(pageRanges, {table, sequences, positions, pageSize, reach}, [&] {
        requireWithin(getRange(sequences), sizes.getSize(table, 0),
                      "a sequence has no row in the page table");
        Range range = getRange(positions);
        require(range.min, Predicate::sge, b.getIndexAttr(0),
                "a position is negative");
        Value capacity = materialize(sizes.getSize(table, 1)) * pageSize;
        require(
            range.max, Predicate::slt, capacity,
            "the cache is full: a position is past the end of the page table");
        Range none = b.getEmptyRange();
        return b.loopOverRange(none.min, b.size(positions, 0), none,
                               extendByToken);
      });
  requireWithin(pages, count, "the page table names a page outside the cache");
}

void Checker::checkAttention(AttentionOp op) {
  Value mask = op.getMask();
  if (op.getCache()) {
    checkCache(op, op.getWindow().value_or(UINT32_MAX));
    if (mask) {
      Value last = getRange(op.getPositions()).max;
      require(last, Predicate::slt, sizes.getSize(mask, 1),
              "the mask is too narrow for a position");
    }
    return;
  }
  OpFoldResult keys = sizes.getSize(op.getKey(), 0);
  require(keys, Predicate::eq, sizes.getSize(op.getValue(), 0),
          "key and value differ in length");
  if (mask)
    require(keys, Predicate::eq, sizes.getSize(mask, 1),
            "the mask's width is not the number of keys");
}

void Checker::checkEmbedding(EmbeddingOp op) {
  auto quantized = dyn_cast<QuantizedType>(op.getTable().getType());
  OpFoldResult rows = quantized ? b.getIndexAttr(quantized.getRows())
                                : sizes.getSize(op.getTable(), 0);
  requireWithin(getRange(op.getIds()), rows, "an id is outside the table");
}

void Checker::checkCreate(KVCreateOp op) {
  RankedTensorType storage = PageLayout{op.getType()}.getStorageType();
  int64_t page = ShapedType::getNumElements(storage.getShape().drop_front());
  require(op.getPages(), Predicate::sge, b.getIndexAttr(0),
          "the number of pages is negative");
  require(op.getPages(), Predicate::sle, b.getIndexAttr(kMaxElements / page),
          "the cache would have more than 2^40 elements");
}

void Checker::checkCopy(KVCopyPagesOp op) {
  OpFoldResult count = sizes.getSize(op.getFrom(), 0);
  require(count, Predicate::eq, sizes.getSize(op.getTo(), 0),
          "from and to differ in length");
  OpFoldResult pages = getPages(op.getCache());
  requireWithin(getRange(op.getFrom()), pages,
                "a page to copy from is outside the cache");
  requireWithin(getRange(op.getTo()), pages,
                "a page to copy to is outside the cache");
}

void Checker::checkLinalg(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !op.hasDynamicShape())
    return;
  struct Axis {
    AffineExpr index;
    OpFoldResult size;
    std::string name;
  };
  SmallVector<Axis> loops(op.getNumLoops());
  SmallVector<Axis> computed;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (unsigned i : llvm::seq(map.getNumResults())) {
      Axis axis{map.getResult(i), sizes.getSize(operand.get(), i),
                ("axis " + Twine(i) + " of operand " +
                 Twine(operand.getOperandNumber()))
                    .str()};
      auto dim = dyn_cast<AffineDimExpr>(axis.index);
      if (!dim)
        computed.push_back(axis);
      else if (Axis &loop = loops[dim.getPosition()]; !loop.size)
        loop = axis;
      else
        require(loop.size, Predicate::eq, axis.size,
                loop.name + " and " + axis.name + " differ in size");
    }
  }
  if (computed.empty())
    return;

  // As linalg's verifier does, try the first and the last iteration.
  Expr isEmpty = Expr::constant(b, b.getI1Type(), 0);
  SmallVector<OpFoldResult> first(loops.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> last;
  for (const Axis &loop : loops) {
    Expr size = materialize(loop.size);
    isEmpty = isEmpty | equal(size, 0);
    last.push_back(Value(size - 1));
  }
  for (const Axis &axis : computed) {
    for (ArrayRef<OpFoldResult> iteration : {ArrayRef(first), ArrayRef(last)}) {
      Expr index = materialize(affine::makeComposedFoldedAffineApply(
          b, b.getLoc(), AffineMap::get(loops.size(), 0, axis.index),
          iteration));
      require(isEmpty | ((index >= 0) & (index < materialize(axis.size))),
              axis.name + " is indexed out of bounds");
    }
  }
}

void Checker::check(Operation *op) {
  current = op;
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  checkTokens();
  llvm::TypeSwitch<Operation *>(op)
      .Case<KVAppendOp, KVReadOp>([&](auto op) { checkCache(op); })
      .Case([&](RecurrenceOp op) {
        checkPages(op, sizes.getSize(op.getState(), 0),
                   op.getPageSizeAttr().getInt(), /*reach=*/2);
      })
      .Case([&](AttentionOp op) { checkAttention(op); })
      .Case([&](EmbeddingOp op) { checkEmbedding(op); })
      .Case([&](KVCreateOp op) { checkCreate(op); })
      .Case([&](KVCopyPagesOp op) { checkCopy(op); })
      .Case([&](linalg::LinalgOp op) { checkLinalg(op); });
}

void Checker::eraseUnusedOps() {
  // Loops stay, since their bodies are listed too.
  for (Operation *op : llvm::reverse(created))
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
}

void llm::insertRuntimeChecks(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    // A kernel's ops were checked before they were outlined.
    if (op->hasAttr(LLMDialect::KernelAttrHelper::getNameStr()))
      return WalkResult::skip();
    if (isa_and_present<LLMDialect>(op->getDialect()) ||
        isa<linalg::LinalgOp>(op))
      ops.push_back(op);
    return WalkResult::advance();
  });
  Checker checker(root->getContext());
  for (Operation *op : ops)
    checker.check(op);
  checker.eraseUnusedOps();
}

namespace {
struct InsertChecksPass : llm::impl::InsertChecksPassBase<InsertChecksPass> {
  void runOnOperation() override { insertRuntimeChecks(getOperation()); }
};
} // namespace
