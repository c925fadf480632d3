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
  /// with elements of 1, 2, 4 or 8 whole bytes.
  static FailureOr<ConstantData> get(Attribute attr);

  const char *bytes;
  StridedView view;
};

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_STRIDEDVIEW_H
