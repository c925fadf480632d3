//===- StoredWeight.cpp - The weights of a bundle -------------------------===//

#include "Detail.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

static SmallVector<int64_t, 4> getWeightShape(Type type) {
  if (auto quantized = dyn_cast<QuantizedType>(type))
    return {quantized.getRows(), quantized.getColumns()};
  return llvm::to_vector<4>(cast<ShapedType>(type).getShape());
}

SmallVector<int64_t, 4> StoredWeightAttr::getShape() const {
  return getWeightShape(getType());
}

static bool isStorable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         tensor.getElementType().isIntOrFloat();
}

/// Whether `view`, taken with `shape`, stays inside its tensor.
static bool isInBounds(FileViewAttr view, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> strides = view.getStrides();
  if (strides.size() != shape.size() || view.getOffset() < 0 ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    return false;
  if (llvm::is_contained(shape, 0))
    return true;
  uint64_t last = view.getOffset();
  for (auto [size, stride] : llvm::zip_equal(shape, strides))
    last = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1, stride, last);
  return last < static_cast<uint64_t>(view.getStored().getNumElements());
}

/// The element type of a view or a constant, or null.
static Type getSourceElement(Attribute source) {
  if (auto view = dyn_cast<FileViewAttr>(source))
    return view.getStored().getElementType();
  auto constant = dyn_cast<ElementsAttr>(source);
  return constant ? constant.getElementType() : Type();
}

static LogicalResult verifySource(EmitErrorFn fail, Attribute source,
                                  ArrayRef<int64_t> shape) {
  if (auto view = dyn_cast<FileViewAttr>(source)) {
    if (!isStorable(view.getStored()) || !isInBounds(view, shape))
      return fail() << "is not a view within " << view.getStored();
    return success();
  }
  auto constant = dyn_cast<ElementsAttr>(source);
  if (!constant || constant.getShapedType().getShape() != shape)
    return fail() << "needs a #llm.file_view or a constant of its shape";
  return success();
}

SmallVector<Attribute> PartsAttr::getOperands() const {
  SmallVector<Attribute> operands{getCodes(), getScales()};
  if (getExtras())
    llvm::append_range(operands, getExtras());
  return operands;
}

SmallVector<Type> PartsAttr::getElementTypes() const {
  return llvm::map_to_vector(getOperands(), getSourceElement);
}

static LogicalResult verifyStoredParts(EmitErrorFn fail, QuantizedType type,
                                       PartsAttr parts) {
  SmallVector<Type> elements = parts.getElementTypes();
  if (llvm::is_contained(elements, Type()))
    return fail() << "needs parts that are each a #llm.file_view or a constant";
  if (failed(verifyParts(fail, type, elements, parts.getBlock())))
    return failure();
  for (auto [part, shape] :
       llvm::zip_equal(parts.getOperands(),
                       type.getOperandShapes(elements[0], parts.getBlock())))
    if (failed(verifySource(fail, part, shape)))
      return failure();
  return success();
}

LogicalResult StoredWeightAttr::verify(EmitErrorFn emitError, StringAttr name,
                                       Type type, Attribute source) {
  auto fail = [&] { return emitError() << "weight " << name << " "; };
  auto quantized = dyn_cast<QuantizedType>(type);
  if (!quantized && !isStorable(type))
    return fail() << "must be quantized or a static tensor, but is " << type;
  if (auto parts = dyn_cast<PartsAttr>(source); parts && quantized)
    return verifyStoredParts(fail, quantized, parts);
  if (auto operands = dyn_cast<ArrayAttr>(source); operands && quantized) {
    if (operands.size() != 2 ||
        !isComputeFloat(getSourceElement(operands[1])) ||
        quantized.getScheme().getRule() == QuantRule::TensorMax)
      return fail() << "needs the two operands of an llm.balance, and a rule "
                       "other than tensor_max";
    if (failed(verifySource(fail, operands[1], quantized.getColumns())))
      return failure();
    source = operands[0];
  }
  if ((quantized && failed(verifyHasRule(fail, quantized))) ||
      failed(verifySource(fail, source, getWeightShape(type))))
    return failure();

  Type element = getSourceElement(source);
  if (quantized ? !isComputeFloat(element)
                : element != cast<ShapedType>(type).getElementType())
    return fail() << "of type " << type << " cannot be made from " << element;
  return success();
}
