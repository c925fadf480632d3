//===- StridedView.cpp - Views of stored tensors --------------------------===//

#include "LLMDialect/Support/StridedView.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::llm;

StridedView StridedView::getRowMajor(ArrayRef<int64_t> shape) {
  StridedView view;
  view.shape.assign(shape);
  view.strides = computeSuffixProduct(shape);
  return view;
}

uint64_t StridedView::getSpan() const {
  if (llvm::is_contained(shape, 0))
    return 0;
  uint64_t span = 1;
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    span = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1, stride, span);
  return span;
}

bool StridedView::isRowMajor() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis--; expected *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != expected)
      return false;
  return true;
}

StridedView StridedView::slice(size_t axis, int64_t first,
                               int64_t count) const {
  StridedView result = *this;
  result.offset += first * strides[axis];
  result.shape[axis] = count;
  return result;
}

static void visitOffsets(int64_t offset, ArrayRef<int64_t> shape,
                         ArrayRef<int64_t> strides,
                         function_ref<void(int64_t)> visit) {
  if (shape.empty())
    return visit(offset);
  for (int64_t i = 0; i < shape[0]; ++i)
    visitOffsets(offset + i * strides[0], shape.drop_front(),
                 strides.drop_front(), visit);
}

void StridedView::forEachOffset(function_ref<void(int64_t)> visit) const {
  visitOffsets(offset, shape, strides, visit);
}

template <size_t Bytes>
static void copyRun(const char *source, int64_t sourceStride, char *destination,
                    int64_t destinationStride, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(destination + i * destinationStride * Bytes,
                source + i * sourceStride * Bytes, Bytes);
}

void llm::copyElements(const char *source, const StridedView &from,
                       char *destination, const StridedView &to,
                       int64_t elementBytes) {
  if (from.getNumElements() == 0)
    return;
  SmallVector<size_t, 4> axes;
  for (auto [axis, size] : llvm::enumerate(from.shape))
    if (size > 1)
      axes.push_back(axis);
  if (axes.size() > 1) {
    for (int64_t i = 0; i < from.shape[axes[0]]; ++i)
      copyElements(source, from.slice(axes[0], i, 1), destination,
                   to.slice(axes[0], i, 1), elementBytes);
    return;
  }
  static constexpr std::array kCopies = {copyRun<1>, copyRun<2>, copyRun<4>,
                                         copyRun<8>};
  kCopies[llvm::Log2_64(elementBytes)](source + from.offset * elementBytes,
                                       axes.empty() ? 0 : from.strides[axes[0]],
                                       destination + to.offset * elementBytes,
                                       axes.empty() ? 0 : to.strides[axes[0]],
                                       from.getNumElements());
}

FailureOr<ConstantData> ConstantData::get(Attribute attr) {
  auto elements = dyn_cast<ElementsAttr>(attr);
  if (!elements || !elements.getElementType().isIntOrFloat() ||
      !llvm::is_contained({1, 2, 4, 8},
                          getElementBytes(elements.getElementType())) ||
      (isa<DenseElementsAttr>(attr) && elements.getElementType().isInteger(1)))
    return failure();
  auto view = StridedView::getRowMajor(elements.getShapedType().getShape());

  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attr)) {
    bytes = dense.getRawData();
    if (dense.isSplat())
      llvm::fill(view.strides, 0);
  } else if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr)) {
    bytes = resource.getData();
  }
  if (bytes.size() !=
      view.getSpan() * getElementBytes(elements.getElementType()))
    return failure();
  return ConstantData{bytes.data(), view, elements.getElementType()};
}

double ConstantData::read(int64_t offset) const {
  int64_t size = getElementBytes(elementType);
  uint64_t word = 0;
  std::memcpy(&word, bytes + offset * size, size);
  APInt bits = APInt(64, word).trunc(elementType.getIntOrFloatBitWidth());
  if (auto type = dyn_cast<FloatType>(elementType))
    return APFloat(type.getFloatSemantics(), bits).convertToDouble();
  return bits.roundToDouble();
}
