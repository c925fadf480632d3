//===- Lanes.cpp - Work on vectors a lane at a time -----------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

Expr legalize::resize(Expr value, unsigned width, bool isSigned) {
  Type type = value.getBuilder().getIntegerType(width);
  return isSigned || width < value.getElementType().getIntOrFloatBitWidth()
             ? value.to(type)
             : value.zeroExtend(type);
}

bool legalize::isScalable(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.isScalable();
}

void legalize::forEachLane(Type type,
                           function_ref<void(ArrayRef<int64_t>)> visit) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return visit({});
  SmallVector<int64_t> strides = computeStrides(vector.getShape());
  for (int64_t lane = 0; lane < vector.getNumElements(); ++lane)
    visit(delinearize(lane, strides));
}

Expr legalize::getLane(Expr value, ArrayRef<int64_t> position) {
  return isa<VectorType>(value.getType())
             ? value.apply<vector::ExtractOp>(position)
             : value;
}

Expr legalize::buildLanes(ImplicitLocOpBuilder &b, Type type,
                          function_ref<Value(ArrayRef<int64_t>)> buildLane) {
  SmallVector<Value> lanes;
  forEachLane(type, [&](ArrayRef<int64_t> position) {
    lanes.push_back(buildLane(position));
  });
  if (!isa<VectorType>(type))
    return {b, lanes.front()};
  return {b, b.createOrFold<vector::FromElementsOp>(type, lanes)};
}

Expr legalize::expandBitcast(ImplicitLocOpBuilder &b, Operation *bitcast) {
  Expr source(b, bitcast->getOperand(0));
  auto type = cast<VectorType>(bitcast->getResult(0).getType());
  unsigned from = source.getElementType().getIntOrFloatBitWidth();
  unsigned to = type.getElementTypeBitWidth();
  if (from == to)
    return source.bitcast(type.getElementType());
  if (type.isScalable())
    return {};

  // A lane is made of the parts of the source's lanes that overlap it.
  return buildLanes(b, type, [&](ArrayRef<int64_t> position) -> Value {
    SmallVector<int64_t> part(position);
    int64_t first = position.back() * to;
    Expr bits = Expr::constant(b, b.getIntegerType(to), 0);
    for (part.back() = first / from; part.back() * from < first + to;
         ++part.back()) {
      Expr lane = getLane(source, part).bitcast(b.getIntegerType(from));
      int64_t offset = part.back() * from - first;
      bits = bits | (offset < 0 ? resize(lane >> -offset, to)
                                : resize(lane, to) << offset);
    }
    return bits.bitcast(type.getElementType());
  });
}
