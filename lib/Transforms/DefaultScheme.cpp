//===- DefaultScheme.cpp - What q4 gives each matrix ----------------------===//
//
// Every choice follows from the IR alone: no weight is read, and no text.
//
//===----------------------------------------------------------------------===//

#include "DefaultScheme.h"

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Transforms/Kernels.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kLargestGroup = 256;

SchemeAttr llm::lookupSchemeOption(MLIRContext *context, StringRef name) {
  if (name == "q4")
    return SchemeAttr::getSearched(context, 4, kLargestGroup);
  SchemeAttr scheme = SchemeAttr::lookup(context, name);
  return scheme && !scheme.isSearched() ? scheme : SchemeAttr();
}

bool llm::returnsLogits(Operation *op) {
  // A soft cap may come between the product and the logits.
  if (op->hasOneUse() && isa<linalg::GenericOp>(*op->user_begin()))
    op = *op->user_begin();
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    return isa<func::ReturnOp>(user) &&
           user->getParentOp()->hasAttr(
               LLMDialect::ModelAttrHelper::getNameStr());
  });
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

static QuantizedType withScheme(QuantizedType type, SchemeAttr scheme) {
  return QuantizedType::get(type.getContext(), type.getRows(),
                            type.getColumns(), scheme);
}

static int64_t countBytes(QuantizedType type) {
  return PanelLayout(type).getBytes();
}

/// `type` with codes of `bits` bits, in the groups that take the fewest bytes.
static QuantizedType fitGroups(QuantizedType type, unsigned bits) {
  QuantizedType best;
  for (int64_t group = kLargestGroup; group > 0; group -= 32) {
    QuantizedType next = withScheme(
        type, SchemeAttr::getSearched(type.getContext(), bits, group));
    if (!best || countBytes(next) < countBytes(best))
      best = next;
  }
  return best;
}

/// Whether `matrix` is multiplied into logits.
static bool isHead(QuantizeOp matrix) {
  bool isTable = llvm::any_of(matrix->getUsers(), llvm::IsaPred<EmbeddingOp>);
  return llvm::any_of(matrix->getUsers(), [&](Operation *user) {
    return isa<QuantizedMatmulOp>(user) && (isTable || returnsLogits(user));
  });
}

/// Whether `value` becomes the values of an attention within `steps` ops, such
/// as a bias and a reshape.
static bool becomesValues(Value value, int steps) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](Operation *user) {
           if (auto append = dyn_cast<KVAppendOp>(user))
             return append.getValue() == value;
           if (auto attention = dyn_cast<AttentionOp>(user))
             return attention.getValue() == value;
           bool keepsValues = isWeightView(user) || isElementwise(user) ||
                              isa<tensor::ExpandShapeOp, linalg::AddOp>(user);
           return keepsValues && becomesValues(user->getResult(0), steps - 1);
         });
}

static bool projectsValues(QuantizeOp matrix) {
  return llvm::any_of(matrix->getUsers(), [](Operation *user) {
    return isa<QuantizedMatmulOp>(user) && becomesValues(user->getResult(0), 4);
  });
}

/// A table that is only looked up. With a small vocabulary, the head gains less
/// from a bit than the table loses.
static bool isLargeTable(QuantizeOp matrix) {
  constexpr int64_t kMinRows = 8192;
  return matrix.getType().getRows() >= kMinRows &&
         llvm::all_of(matrix->getUsers(), llvm::IsaPred<EmbeddingOp>);
}

/// The `matrices` that have a role. Several functions may name one weight,
/// which is stored once only if they all give it the same scheme.
static SmallVector<QuantizeOp> selectByRole(ArrayRef<QuantizeOp> matrices,
                                            bool (*hasRole)(QuantizeOp)) {
  auto identify = [](QuantizeOp op) {
    std::optional<WeightView> weight = getWeightView(op.getInput());
    return std::tuple<Attribute, int64_t, Type>(
        weight ? weight->root->getAttrDictionary() : Attribute(),
        weight ? weight->view.offset : 0, op.getInput().getType());
  };
  DenseSet<std::tuple<Attribute, int64_t, Type>> others;
  for (QuantizeOp op : matrices)
    if (!hasRole(op))
      others.insert(identify(op));
  return llvm::filter_to_vector(
      matrices, [&](QuantizeOp op) { return !others.contains(identify(op)); });
}

namespace {
/// Some matrices, and the bits that their codes might have instead.
struct Change {
  ArrayRef<QuantizeOp> matrices;
  unsigned bits;
};
} // namespace

/// Makes all the `changes` if `spare` bytes suffice, or else none.
static bool tryChanges(ArrayRef<Change> changes, int64_t &spare) {
  int64_t left = spare;
  for (auto [matrices, bits] : changes)
    for (QuantizeOp op : matrices)
      left -=
          countBytes(fitGroups(op.getType(), bits)) - countBytes(op.getType());
  if (left < 0)
    return false;
  spare = left;
  for (auto [matrices, bits] : changes)
    for (QuantizeOp op : matrices)
      op.getResult().setType(fitGroups(op.getType(), bits));
  return true;
}

//===----------------------------------------------------------------------===//
// Balance
//===----------------------------------------------------------------------===//

/// Each element of `matrix`, as `element`, combined with its column's balance.
static Value applyBalance(TensorBuilder &b, Value matrix, Value balance,
                          Type element, function_ref<Expr(Expr, Expr)> apply) {
  auto type = cast<RankedTensorType>(matrix.getType());
  Value result = b.empty(type.clone(element), b.size(matrix, 0));
  return b.generic({{matrix, {0, 1}}, {balance, {1}}}, {result, {0, 1}},
                   [&](ArrayRef<Expr> x) {
                     Expr factor = computeBalance(x[1]);
                     return apply(x[0].toF32(), factor);
                   });
}

Value llm::multiplyByBalance(TensorBuilder &b, Value matrix, Value balance) {
  return applyBalance(b, matrix, balance, b.getF32Type(), std::multiplies());
}

/// The weight of the norm that gives `product` its input, if it is stored.
static Value findGain(QuantizedMatmulOp product) {
  Operation *norm = product.getInput().getDefiningOp();
  if (!isa_and_present<RmsNormOp, LayerNormOp>(norm))
    return {};
  Value gain = norm->getOperand(1);
  return gain.getDefiningOp<WeightOp>() ? gain : Value();
}

/// Final norms often magnify a few channels tenfold, which then carry most of
/// the head's error.
static void balanceHead(QuantizeOp head) {
  auto products = llvm::filter_to_vector(head->getUsers(),
                                         llvm::IsaPred<QuantizedMatmulOp>);
  auto product = cast<QuantizedMatmulOp>(products.front());
  Value gain = findGain(product);
  if (products.size() != 1 || !gain)
    return;
  if (!DominanceInfo().properlyDominates(gain, head))
    gain.getDefiningOp()->moveBefore(head);
  TensorBuilder b(head.getLoc(), head);
  head.getInputMutable().assign(
      BalanceOp::create(b, head.getInput().getType().clone(b.getF32Type()),
                        head.getInput(), gain));

  auto divide = [&](TensorBuilder &b, Value rows) {
    return applyBalance(b, rows, gain, getElementTypeOrSelf(rows),
                        std::divides());
  };
  b.setInsertionPoint(product);
  b.setLoc(product.getLoc());
  auto norm = product.getInput().getDefiningOp<RmsNormOp>();
  if (norm && norm->hasOneUse()) {
    // As a formula of the norm's weight, this takes a GPU no launch.
    b.setInsertionPoint(norm);
    auto type = cast<RankedTensorType>(gain.getType()).clone(b.getF32Type());
    norm.getWeightMutable().assign(
        b.generic({{gain, {0}}}, {b.empty(type), {0}}, [](ArrayRef<Expr> x) {
          Expr factor = computeBalance(x[0]);
          return x[0].toF32() / factor;
        }));
  } else {
    product.getInputMutable().assign(divide(b, product.getInput()));
  }
  for (Operation *user : head->getUsers()) {
    if (user == product)
      continue;
    Value rows = user->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(rows.getUses()));
    b.setInsertionPointAfter(user);
    b.setLoc(user->getLoc());
    Value restored = divide(b, rows);
    for (OpOperand *use : uses)
      use->set(restored);
  }
}

void llm::refineDefaultScheme(ArrayRef<QuantizeOp> matrices) {
  int64_t spare = 0;
  for (QuantizeOp op : matrices) {
    QuantizedType plain =
        withScheme(op.getType(), SchemeAttr::lookup(op.getContext(), "q4_0"));
    QuantizedType fitted = fitGroups(plain, 4);
    // A few narrow widths fill no groups well.
    op.getResult().setType(countBytes(fitted) <= countBytes(plain) ? fitted
                                                                   : plain);
    spare += countBytes(plain) - countBytes(op.getType());
  }
  SmallVector<QuantizeOp> heads = selectByRole(matrices, isHead);
  // Weight for weight, errors in heads and in values cost the most, and those
  // in a table that is only looked up the least.
  if (!tryChanges({{heads, 5}}, spare))
    tryChanges({{heads, 5}, {selectByRole(matrices, isLargeTable), 3}}, spare);
  tryChanges({{selectByRole(matrices, projectsValues), 5}}, spare);
  llvm::for_each(heads, balanceHead);
}
