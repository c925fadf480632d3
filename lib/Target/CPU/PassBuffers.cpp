//===- PassBuffers.cpp - Memrefs as few arguments -------------------------===//
//
// Upstream passes every field of a memref's descriptor. A model is hundreds of
// calls, and LLVM would spend longer on their arguments than on the kernels.
//
//===----------------------------------------------------------------------===//

#include "LinkRuntime.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::llm;

SmallVector<BufferField> llm::getPassedFields(MemRefType type) {
  SmallVector<BufferField> fields;
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isDynamic(offset))
    fields.push_back({BufferField::Offset, 0});
  for (int64_t axis = 0; axis < type.getRank(); ++axis) {
    if (type.isDynamicDim(axis))
      fields.push_back({BufferField::Size, axis});
    if (ShapedType::isDynamic(strides[axis]) && !type.getLayout().isIdentity())
      fields.push_back({BufferField::Stride, axis});
  }
  return fields;
}

namespace {
class BufferPasser {
public:
  BufferPasser(const LLVMTypeConverter &converter, func::FuncOp function)
      : converter(converter), function(function),
        b(function.getLoc(), function.getContext()) {}

  void rewrite(SymbolTable &symbols) {
    rewriteArguments();
    function.walk([&](Operation *op) {
      b.setLoc(op->getLoc());
      b.setInsertionPoint(op);
      if (auto call = dyn_cast<func::CallOp>(op)) {
        if (!symbols.lookup<func::FuncOp>(call.getCallee()).isExternal())
          rewriteOperands(call);
      } else {
        forwardSizes(op);
      }
    });
    // Most views are dead now, and never become descriptors.
    IRRewriter rewriter(b);
    (void)runRegionDCE(rewriter, function->getRegions());
  }

private:
  /// Null unless `value` is passed as an address and fields.
  MemRefType getBufferType(Value value) const {
    auto type = dyn_cast<MemRefType>(value.getType());
    return type && type.isStrided() && converter.convertType(type)
               ? type
               : MemRefType();
  }

  /// Adds the arguments for a memref, and puts it together from them.
  Value receive(MemRefType type) {
    Block &entry = function.front();
    auto baseType =
        MemRefType::get({}, type.getElementType(), MemRefLayoutAttrInterface(),
                        type.getMemorySpace());
    unsigned space = converter.getMemRefAddressSpace(type).value_or(0);
    Value address = entry.addArgument(
        LLVM::LLVMPointerType::get(b.getContext(), space), b.getLoc());
    Value descriptor = MemRefDescriptor::fromStaticShape(
        b, b.getLoc(), converter, baseType, address);
    Value base = UnrealizedConversionCastOp::create(b, baseType, descriptor)
                     .getResult(0);
    addresses[base] = address;

    auto [staticStrides, staticOffset] = type.getStridesAndOffset();
    OpFoldResult offset = b.getIndexAttr(staticOffset);
    auto sizes = getAsIndexOpFoldResult(b.getContext(), type.getShape());
    auto strides = getAsIndexOpFoldResult(b.getContext(), staticStrides);
    for (auto [kind, axis] : getPassedFields(type))
      (kind == BufferField::Offset ? offset
       : kind == BufferField::Size ? sizes[axis]
                                   : strides[axis]) =
          entry.addArgument(b.getIndexType(), b.getLoc());
    for (int64_t axis = type.getRank() - 1; axis > 0; --axis)
      if (isConstantIntValue(strides[axis - 1], ShapedType::kDynamic))
        strides[axis - 1] = b.createOrFold<arith::MulIOp>(
            materialize(strides[axis]), materialize(sizes[axis]));
    return memref::ReinterpretCastOp::create(b, type, base, offset, sizes,
                                             strides);
  }

  void rewriteArguments() {
    Block &entry = function.front();
    b.setInsertionPointToStart(&entry);
    auto originals = llvm::to_vector(entry.getArguments());
    for (BlockArgument original : originals) {
      MemRefType type = getBufferType(original);
      original.replaceAllUsesWith(
          type ? receive(type)
               : entry.addArgument(original.getType(), original.getLoc()));
    }
    entry.eraseArguments(0, originals.size());
    function.removeArgAttrsAttr();
    function.setType(
        b.getFunctionType(entry.getArgumentTypes(), function.getResultTypes()));
  }

  Value materialize(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }

  /// The aligned pointer of `buffer`, computed once where that is defined.
  Value getAddress(Value buffer) {
    if (Value known = addresses.lookup(buffer))
      return known;
    Operation *op = buffer.getDefiningOp();
    if (isa_and_present<memref::ReinterpretCastOp, memref::CastOp,
                        memref::ExtractStridedMetadataOp>(op) &&
        getBufferType(op->getOperand(0)))
      return getAddress(op->getOperand(0));

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(buffer);
    auto convert = [&](Value value) {
      return UnrealizedConversionCastOp::create(
                 b, converter.convertType(value.getType()), value)
          .getResult(0);
    };
    Value address;
    if (auto view = dyn_cast_if_present<memref::ViewOp>(op)) {
      Value start = getAddress(view.getSource());
      address = LLVM::GEPOp::create(b, start.getType(), b.getI8Type(), start,
                                    convert(view.getByteShift()));
    } else {
      address = MemRefDescriptor(convert(buffer)).alignedPtr(b, b.getLoc());
    }
    return addresses[buffer] = address;
  }

  Value getSize(Value buffer, int64_t axis) {
    if (auto cast = buffer.getDefiningOp<memref::ReinterpretCastOp>())
      return materialize(cast.getMixedSizes()[axis]);
    return b.createOrFold<memref::DimOp>(buffer, axis);
  }

  void forwardSizes(Operation *op) {
    if (auto metadata = dyn_cast<memref::ExtractStridedMetadataOp>(op))
      for (auto [axis, size] : llvm::enumerate(metadata.getSizes()))
        if (!size.use_empty())
          size.replaceAllUsesWith(getSize(metadata.getSource(), axis));
    auto dim = dyn_cast<memref::DimOp>(op);
    MemRefType type = dim ? getBufferType(dim.getSource()) : MemRefType();
    if (auto axis = type ? dim.getConstantIndex() : std::nullopt;
        axis && *axis >= 0 && *axis < type.getRank())
      dim.replaceAllUsesWith(getSize(dim.getSource(), *axis));
  }

  void rewriteOperands(func::CallOp call) {
    SmallVector<Value> operands;
    for (Value operand : call.getOperands()) {
      MemRefType type = getBufferType(operand);
      operands.push_back(type ? getAddress(operand) : operand);
      if (!type)
        continue;
      for (auto [kind, axis] : getPassedFields(type)) {
        if (kind == BufferField::Size) {
          operands.push_back(getSize(operand, axis));
          continue;
        }
        auto metadata = memref::ExtractStridedMetadataOp::create(b, operand);
        operands.push_back(kind == BufferField::Offset
                               ? Value(metadata.getOffset())
                               : metadata.getStrides()[axis]);
      }
    }
    call->setOperands(operands);
    call.removeArgAttrsAttr();
  }

  const LLVMTypeConverter &converter;
  func::FuncOp function;
  ImplicitLocOpBuilder b;
  DenseMap<Value, Value> addresses;
};
} // namespace

void llm::passBuffersByAddress(ModuleOp module,
                               const LLVMTypeConverter &converter) {
  SymbolTable symbols(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal())
      BufferPasser(converter, function).rewrite(symbols);
}
