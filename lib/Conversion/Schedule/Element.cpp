//===- Element.cpp - The body of an elementwise linalg.generic ------------===//

#include "Kernel.h"
#include "LLMDialect/Transforms/NormFormulas.h"
#include "NormOperand.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// Emits the body of a generic for some lanes along its last axis. A value that
/// is the same in every lane stays a scalar.
class BodyVectorizer {
public:
  BodyVectorizer(KernelBuilder &b, linalg::GenericOp op, Exprs indices,
                 int64_t lanes)
      : b(b), op(op), indices(std::move(indices)), lanes(lanes) {}

  /// Gives the lanes of each result.
  Exprs emit() {
    for (OpOperand &operand : op->getOpOperands())
      if (op.payloadUsesValueFromOperand(&operand))
        values[op.getMatchingBlockArgument(&operand)] = load(operand);
    for (Operation &nested : op.getBody()->without_terminator())
      emit(nested);
    return llvm::map_to_vector(op.getBody()->getTerminator()->getOperands(),
                               [&](Value value) { return getVector(value); });
  }

private:
  Expr get(Value value) {
    if (Expr known = values.lookup(value))
      return known;
    if (Value scalar = b.scalars.lookupOrNull(value))
      return b.wrap(scalar);
    // A constant that a device program has not imported.
    return values[value] =
               b.wrap(b.clone(*value.getDefiningOp())->getResult(0));
  }

  bool varies(Value value) { return isa<VectorType>(get(value).getType()); }

  Expr getVector(Value value) { return b.splat(0, lanes).like(get(value)); }

  Expr load(OpOperand &operand) {
    Value input = operand.get();
    if (b.scalars.contains(input))
      return get(input).to(getElementTypeOrSelf(input));
    View view = b.getView(input);
    Exprs place;
    Expr laneStride;
    for (auto [expr, stride] : llvm::zip_equal(
             op.getMatchingIndexingMap(&operand).getResults(), view.strides)) {
      auto axis = dyn_cast<AffineDimExpr>(expr);
      place.push_back(axis ? indices[axis.getPosition()] : b.index(0));
      if (axis && axis.getPosition() == indices.size() - 1)
        laneStride = stride;
    }

    Pointer pointer = view.at(place);
    Expr loaded;
    if (!laneStride)
      loaded = pointer.load();
    else if (isOneInteger(Value(laneStride)))
      loaded = pointer.load(lanes);
    else
      loaded = gatherLanes(lanes, [&](int64_t lane) {
        return (pointer + laneStride * lane).load();
      });
    // A fused matmul leaves f32 sums, whatever the type of its result.
    return loaded.to(getElementTypeOrSelf(input));
  }

  void emit(Operation &nested) {
    if (auto index = dyn_cast<linalg::IndexOp>(nested)) {
      bool isLast = index.getDim() == indices.size() - 1;
      values[index] =
          countLanes(indices[index.getDim()], isLast ? lanes : kScalar);
      return;
    }

    SetVector<Value> used(llvm::from_range, nested.getOperands());
    getUsedValuesDefinedAbove(nested.getRegions(), used);
    used.remove_if(
        [](Value value) { return isa<ShapedType>(value.getType()); });
    bool isUniform = llvm::none_of(used, [&](Value v) { return varies(v); });

    if (!isUniform && OpTrait::hasElementwiseMappableTraits(&nested)) {
      IRMapping mapping;
      for (Value value : used)
        mapping.map(value, Value(getVector(value)));
      Operation *clone = b.clone(nested, mapping);
      for (auto [from, to] :
           llvm::zip_equal(nested.getResults(), clone->getResults())) {
        to.setType(VectorType::get(lanes, from.getType()));
        values[from] = b.wrap(to);
      }
      return;
    }

    SmallVector<Exprs> results;
    for (int64_t lane = 0; lane < (isUniform ? 1 : lanes); ++lane)
      results.push_back(emitLane(nested, used.getArrayRef(), lane));
    for (OpResult result : nested.getResults())
      values[result] =
          gatherLanes(isUniform ? kScalar : lanes, [&](int64_t lane) {
            return results[lane][result.getResultNumber()];
          });
  }

  Exprs emitLane(Operation &nested, ArrayRef<Value> used, int64_t lane) {
    auto getLane = [&](Value value) { return extractLane(get(value), lane); };
    if (auto extract = dyn_cast<tensor::ExtractOp>(nested))
      return {b.getView(extract.getTensor())
                  .at(llvm::map_to_vector(extract.getIndices(), getLane))
                  .load()
                  .to(extract.getType())};
    IRMapping mapping;
    for (Value value : used)
      mapping.map(value, Value(getLane(value)));
    return llvm::map_to_vector(b.clone(nested, mapping)->getResults(),
                               [&](Value result) { return b.wrap(result); });
  }

  KernelBuilder &b;
  linalg::GenericOp op;
  Exprs indices;
  int64_t lanes;
  DenseMap<Value, Expr> values;
};
} // namespace

void llm::emitElement(KernelBuilder &b, linalg::GenericOp op,
                      ArrayRef<Expr> indices, int64_t lanes) {
  Exprs elements = BodyVectorizer(b, op, Exprs(indices), lanes).emit();
  for (auto [result, element] : llvm::zip_equal(op.getResults(), elements))
    b.getView(result).at(indices).store(element);
}

Value llm::getStoredVector(Value operand) {
  Operation *op = operand.getDefiningOp();
  return isNormFormula(op) ? op->getOperand(0) : operand;
}

Expr llm::loadNormOperand(KernelBuilder &b, Value operand, Expr first,
                          int64_t lanes) {
  auto op = operand.getDefiningOp<linalg::GenericOp>();
  if (isNormFormula(op))
    return BodyVectorizer(b, op, {first}, lanes).emit()[0].toF32();
  return (b.getView(operand).base + first).load(lanes).toF32();
}
