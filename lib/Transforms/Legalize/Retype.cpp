//===- Retype.cpp - Change types in place ---------------------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

Expr legalize::reinterpret(ImplicitLocOpBuilder &b, Value value, Type type) {
  return {b, UnrealizedConversionCastOp::create(b, type, value).getResult(0)};
}

static Type convertType(Type type, const Retyping &retyping) {
  auto function = dyn_cast<FunctionType>(type);
  if (!function)
    return retyping.convert(type);
  auto convertAll = [&](ArrayRef<Type> types) {
    return llvm::map_to_vector(
        types, [&](Type part) { return convertType(part, retyping); });
  };
  return function.clone(convertAll(function.getInputs()),
                        convertAll(function.getResults()));
}

/// The bits of each element, unless the data is missing.
static FailureOr<SmallVector<APInt>> getCodes(ElementsAttr elements) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    bool isSplat = false;
    if (!DenseElementsAttr::isValidRawBuffer(resource.getType(),
                                             resource.getData(), isSplat))
      return failure();
    elements = DenseElementsAttr::getFromRawBuffer(resource.getType(),
                                                   resource.getData());
  }
  if (!isa<FloatType>(elements.getElementType()))
    return llvm::to_vector_of<APInt>(elements.getValues<APInt>());
  SmallVector<APInt> codes;
  for (const APFloat &number : elements.getValues<APFloat>())
    codes.push_back(number.bitcastToAPInt());
  return codes;
}

/// Lays codes end to end in 32-bit words, the first in the lowest bits.
static SmallVector<APInt> packCodes(ArrayRef<APInt> codes, int64_t count) {
  SmallVector<APInt> words(count, APInt(32, 0));
  for (auto [index, code] : llvm::enumerate(codes)) {
    unsigned width = code.getBitWidth();
    for (unsigned bit = 0; bit < width; bit += 32)
      words[(index * width + bit) / 32].insertBits(
          code.extractBits(std::min(width, 32U), bit), index * width % 32);
  }
  return words;
}

/// `attr` with the same bits and the integers of `type`, or null.
static Attribute convertConstant(Attribute attr, Type type) {
  Type element = getElementTypeOrSelf(type);
  unsigned width = element.getIntOrFloatBitWidth();
  if (auto number = dyn_cast<FloatAttr>(attr))
    return IntegerAttr::get(type, number.getValue().bitcastToAPInt());
  if (auto number = dyn_cast<IntegerAttr>(attr))
    return IntegerAttr::get(type, number.getValue().zext(width));

  auto elements = cast<ElementsAttr>(attr);
  ShapedType shaped = elements.getShapedType().clone(
      cast<ShapedType>(type).getShape(), element);
  if (elements.getElementType().getIntOrFloatBitWidth() == width) {
    if (auto dense = dyn_cast<DenseElementsAttr>(attr))
      return dense.bitcast(element);
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr))
      return DenseResourceElementsAttr::get(shaped, resource.getRawHandle());
  }
  FailureOr<SmallVector<APInt>> codes = getCodes(elements);
  if (failed(codes))
    return {};
  if (isa<MemRefType>(type) && width == 32)
    return DenseElementsAttr::get(shaped,
                                  packCodes(*codes, shaped.getNumElements()));
  for (APInt &code : *codes)
    code = code.zext(width);
  return DenseElementsAttr::get(shaped, *codes);
}

/// Converts the attributes that must agree with the types of `op`.
static LogicalResult convertAttributes(Operation *op,
                                       const Retyping &retyping) {
  auto update = [&](StringAttr name, Type from) -> LogicalResult {
    Attribute attr = op->getAttr(name);
    Type to = retyping.convert(from);
    if (to == from || !isa_and_present<TypedAttr, ElementsAttr>(attr))
      return success();
    attr = convertConstant(attr, to);
    if (!attr)
      return op->emitOpError("has no data that could be converted to ") << to;
    op->setAttr(name, attr);
    return success();
  };

  if (auto function = dyn_cast<FunctionOpInterface>(op))
    function.setFunctionTypeAttr(
        TypeAttr::get(convertType(function.getFunctionType(), retyping)));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return update(constant.getValueAttrName(), constant.getValue().getType());
  if (auto branch = dyn_cast<cf::SwitchOp>(op);
      branch && branch.getCaseValues())
    return update(branch.getCaseValuesAttrName(),
                  branch.getCaseValues()->getType());
  if (auto global = dyn_cast<memref::GlobalOp>(op)) {
    MemRefType type = global.getType();
    global.setType(cast<MemRefType>(retyping.convert(type)));
    return update(global.getInitialValueAttrName(), type);
  }
  return success();
}

static SmallVector<Value> getDefinedValues(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(values, block.getArguments());
  return values;
}

LogicalResult legalize::retype(const Scope &scope, const Retyping &retyping) {
  auto changes = [&](Type type) { return convertType(type, retyping) != type; };
  SmallVector<Operation *> converted, kept;
  for (Operation *op : scope.findOps(changes))
    (retyping.keeps(op) ? kept : converted).push_back(op);
  SmallVector<std::pair<OpOperand *, Type>> keptOperands;
  for (Operation *op : kept)
    for (OpOperand &operand : op->getOpOperands())
      if (changes(operand.get().getType()))
        keptOperands.emplace_back(&operand, operand.get().getType());

  for (Operation *op : converted) {
    if (failed(convertAttributes(op, retyping)))
      return failure();
    for (Value value : getDefinedValues(op))
      value.setType(convertType(value.getType(), retyping));
  }
  for (Operation *op : converted) {
    if (isa<arith::BitcastOp, tensor::BitcastOp, UnrealizedConversionCastOp>(
            op) &&
        llvm::equal(op->getOperandTypes(), op->getResultTypes())) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  }

  for (Operation *op : kept) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (Value value : getDefinedValues(op)) {
      if (!changes(value.getType()))
        continue;
      auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
      b.setInsertionPointAfterValue(value);
      Value bridge =
          retyping.bridge({b, value}, convertType(value.getType(), retyping));
      for (OpOperand *use : uses)
        use->set(bridge);
    }
  }
  for (auto [operand, type] : keptOperands) {
    ImplicitLocOpBuilder b(operand->getOwner()->getLoc(), operand->getOwner());
    operand->set(retyping.bridge({b, operand->get()}, type));
  }
  return success();
}
