//===- Elementwise.cpp - Vectorize an elementwise linalg.generic ----------===//

#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

void llm::emitElementwise(KernelBuilder &b, linalg::GenericOp op,
                          ArrayRef<Expr> outer, Expr begin, Expr end) {
  // Spare lanes could divide by zero or gather out of bounds, so none are used.
  int64_t size = cast<ShapedType>(op.getType(0)).getShape().back();
  b.forRange(begin, end, size, [&](Expr column, int64_t lanes) {
    Exprs indices(outer);
    indices.push_back(column);
    emitElement(b, op, indices, lanes);
  });
}

void llm::scheduleElementwise(KernelBuilder &b, linalg::GenericOp op) {
  // Long rows are cut into pieces, so that even one row can use every thread.
  constexpr int64_t kPiece = 8192;
  Exprs sizes = b.getView(op.getResult(0)).sizes;
  Expr length = sizes.pop_back_val();
  Expr pieces = ceilDiv(length, kPiece);
  Expr count = pieces;
  for (Expr size : sizes)
    count = count * size;

  b.parallel(count, getRowsPerTask(length), [&](Expr item) {
    Expr begin = item % pieces * kPiece;
    Expr rest = item / pieces;
    Exprs outer(sizes.size());
    for (size_t axis = sizes.size(); axis-- > 0;) {
      outer[axis] = axis == 0 ? rest : rest % sizes[axis];
      rest = rest / sizes[axis];
    }
    emitElementwise(b, op, outer, begin, minimum(begin + kPiece, length));
  });
}
