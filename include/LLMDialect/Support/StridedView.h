//===- StridedView.h - Views of stored tensors ------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_STRIDEDVIEW_H
#define LLMDIALECT_SUPPORT_STRIDEDVIEW_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::llm {

/// The bytes that one element takes in a file or in memory.
inline int64_t getElementBytes(Type type) {
  return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
}

/// Where a tensor's elements lie in a flat array, counted in elements.
struct StridedView {
  static StridedView getRowMajor(ArrayRef<int64_t> shape);

  int64_t getNumElements() const { return ShapedType::getNumElements(shape); }
  /// The number of elements from the first to the last, gaps included.
  /// Saturates on overflow.
  uint64_t getSpan() const;
  bool isRowMajor() const;
  /// Keeps `count` indices of `axis`, from `first` on.
  StridedView slice(size_t axis, int64_t first, int64_t count) const;
  /// Visits the offset of each element, in row-major order.
  void forEachOffset(function_ref<void(int64_t)> visit) const;

  SmallVector<int64_t, 4> shape, strides;
  int64_t offset = 0;
};

/// Copies between two views of the same shape. Elements have 1, 2, 4 or 8
/// bytes.
void copyElements(const char *source, const StridedView &from,
                  char *destination, const StridedView &to,
                  int64_t elementBytes);

/// The storage of a constant.
struct ConstantData {
  /// Fails unless `attr` is `dense` or a `dense_resource` that has its data,
  /// with elements of 1, 2, 4 or 8 bytes. A narrower element has a byte, except
  /// in a `dense` of i1.
  static FailureOr<ConstantData> get(Attribute attr);

  /// The number at `offset`: a float, or the bits of an unsigned integer.
  double read(int64_t offset) const;

  const char *bytes;
  StridedView view;
  Type elementType;
};

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_STRIDEDVIEW_H
