//===- HoistWeights.cpp - Turn weights into arguments ---------------------===//

#include "LLMDialect/Support/StridedView.h"
#include "LLMDialect/Transforms/Passes.h"
#include "LLMDialect/Transforms/Transforms.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::llm {
#define GEN_PASS_DEF_HOISTWEIGHTSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// The `source` of the `#llm.stored_weight` that is `view` of `root`.
static Attribute getSource(Operation *root, const StridedView &view) {
  MLIRContext *context = root->getContext();
  auto type = cast<RankedTensorType>(root->getResult(0).getType());
  if (auto weight = dyn_cast<WeightOp>(root))
    return FileViewAttr::get(context, weight.getFileAttr(),
                             weight.getTensorAttr(), type, view.offset,
                             DenseI64ArrayAttr::get(context, view.strides));

  Attribute value = cast<arith::ConstantOp>(root).getValue();
  if (ArrayRef(view.shape) == type.getShape() && view.isRowMajor())
    return value;
  int64_t elementBytes = getElementBytes(type.getElementType());
  std::vector<char> bytes(view.getNumElements() * elementBytes);
  copyElements(ConstantData::get(value)->bytes, view, bytes.data(),
               StridedView::getRowMajor(view.shape), elementBytes);
  return DenseElementsAttr::getFromRawBuffer(type.clone(view.shape), bytes);
}

namespace {
/// The module's list of stored weights, each with a name of its own.
class WeightTable {
public:
  explicit WeightTable(ArrayAttr existing) {
    if (existing)
      for (auto weight : existing.getAsRange<StoredWeightAttr>())
        append(weight);
  }

  int64_t getOrInsert(StringRef stem, Type type, Attribute source) {
    if (auto found = indices.find({type, source}); found != indices.end())
      return found->second;
    std::string name(stem);
    for (int suffix = 1; names.contains(name); ++suffix)
      name = (stem + "." + Twine(suffix)).str();
    MLIRContext *context = type.getContext();
    append(StoredWeightAttr::get(context, StringAttr::get(context, name), type,
                                 source));
    return weights.size() - 1;
  }

  ArrayRef<Attribute> getWeights() const { return weights; }

private:
  void append(StoredWeightAttr weight) {
    indices.try_emplace({weight.getType(), weight.getSource()}, weights.size());
    names.insert(weight.getName());
    weights.push_back(weight);
  }

  SmallVector<Attribute> weights;
  DenseMap<std::pair<Type, Attribute>, int64_t> indices;
  llvm::StringSet<> names;
};

/// A value that becomes an argument. It is one chain, or is made by an
/// `llm.quantize` or an `llm.assemble` from one for each source.
struct End {
  Value value;
  SmallVector<WeightView, 2> chains;
};

struct HoistWeights : llm::impl::HoistWeightsPassBase<HoistWeights> {
  void runOnOperation() override;
};
} // namespace

static Attribute getSource(const End &end) {
  auto assemble = end.value.getDefiningOp<AssembleOp>();
  Attribute first = getSource(end.chains[0].root, end.chains[0].view);
  if (end.chains.size() == 1)
    return first;
  if (!assemble)
    return ArrayAttr::get(
        first.getContext(),
        {first, getSource(end.chains[1].root, end.chains[1].view)});
  StridedView scales = end.chains[1].view;
  scales.shape.resize(2, 1);
  scales.strides.resize(2, 0);
  MLIRContext *context = assemble.getContext();
  auto extras = llvm::map_to_vector(llvm::drop_begin(end.chains, 2),
                                    [](const WeightView &chain) {
                                      return getSource(chain.root, chain.view);
                                    });
  return PartsAttr::get(context, first, getSource(end.chains[1].root, scales),
                        assemble.getBlockAttr(),
                        extras.empty() ? ArrayAttr()
                                       : ArrayAttr::get(context, extras));
}

static bool extendsChain(OpOperand &use) {
  Operation *user = use.getOwner();
  return use.getOperandNumber() == 0 && isWeightView(user) &&
         getWeightView(user->getResult(0));
}

/// Finds the ends of the maximal chains in `function`, in program order.
static SmallVector<End> findChains(func::FuncOp function) {
  DenseMap<Value, WeightView> chains;
  SmallVector<End> ends;
  auto isMadeFromChains = [&](Operation *op) {
    return isa<QuantizeOp, AssembleOp>(op) &&
           llvm::all_of(getMatrixSources(op),
                        [&](Value part) { return chains.contains(part); });
  };
  function.walk([&](Operation *op) {
    if (op->getNumResults() != 1 ||
        op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>() != function)
      return;
    Value result = op->getResult(0);
    if (isMadeFromChains(op))
      return ends.push_back({result, llvm::map_to_vector<2>(
                                         getMatrixSources(op), [&](Value part) {
                                           return chains.at(part);
                                         })});
    std::optional<WeightView> chain = getWeightView(result);
    if (!chain)
      return;
    chains.try_emplace(result, *chain);
    // A constant that is not quantized stays in the code.
    if (isa<WeightOp>(chain->root))
      ends.push_back({result, {*chain}});
  });
  llvm::erase_if(ends, [&](const End &end) {
    return chains.contains(end.value) &&
           llvm::all_of(end.value.getUses(), [&](OpOperand &use) {
             Operation *user = use.getOwner();
             if (isa<BalanceOp>(user))
               return llvm::all_of(user->getUsers(), isMadeFromChains);
             return extendsChain(use) || isMadeFromChains(user);
           });
  });
  return ends;
}

static LogicalResult hoist(func::FuncOp function, WeightTable &table) {
  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter, function->getRegions());
  SmallVector<End> ends = findChains(function);
  if (ends.empty())
    return success();
  if (!function.symbolKnownUseEmpty(function->getParentOp()))
    return emitError(function.getLoc())
           << "function '" << function.getName()
           << "' uses weights and has callers; run --inline first";

  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  Block &entry = function.front();
  DenseMap<int64_t, Value> arguments;
  for (const End &end : ends) {
    Value value = end.value;
    auto weight = dyn_cast<WeightOp>(end.chains[0].root);
    int64_t index = table.getOrInsert(weight ? weight.getTensor() : "constant",
                                      value.getType(), getSource(end));
    Value &argument = arguments[index];
    if (!argument) {
      argument = entry.addArgument(value.getType(), value.getLoc());
      attributes.push_back(rewriter.getDictionaryAttr(
          rewriter.getNamedAttr(LLMDialect::WeightIndexAttrHelper::getNameStr(),
                                rewriter.getI64IntegerAttr(index))));
    }
    value.replaceAllUsesWith(argument);
  }
  function.setFunctionType(rewriter.getFunctionType(entry.getArgumentTypes(),
                                                    function.getResultTypes()));
  function.setAllArgAttrs(attributes);
  (void)runRegionDCE(rewriter, function->getRegions());
  return success();
}

void HoistWeights::runOnOperation() {
  ModuleOp module = getOperation();
  LLMDialect::WeightsAttrHelper helper(&getContext());
  WeightTable table(helper.getAttr(module));
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(hoist(function, table)))
      return signalPassFailure();
  if (!table.getWeights().empty())
    helper.setAttr(module, ArrayAttr::get(&getContext(), table.getWeights()));
}
