//===- DeviceCalls.cpp - The host's work on a device, as calls ------------===//

#include "LinkRuntime.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
template <typename OpTy>
struct DevicePattern : ConvertOpToLLVMPattern<OpTy> {
  using ConvertOpToLLVMPattern<OpTy>::ConvertOpToLLVMPattern;

  /// The address and the bytes of a dense memref.
  std::pair<Value, Value> getRange(OpBuilder &b, Value original,
                                   Value converted) const {
    Location loc = original.getLoc();
    auto type = cast<MemRefType>(original.getType());
    MemRefDescriptor descriptor(converted);
    Value bytes = LLVM::ConstantOp::create(
        b, loc, b.getI64Type(),
        DataLayout().getTypeSize(type.getElementType()).getFixedValue());
    for (int64_t axis = 0; axis < type.getRank(); ++axis)
      bytes = LLVM::MulOp::create(b, loc, bytes, descriptor.size(b, loc, axis));
    return {descriptor.bufferPtr(b, loc, *this->getTypeConverter(), type),
            bytes};
  }

  FailureOr<LLVM::CallOp> call(OpBuilder &b, Operation *op, StringRef name,
                               ValueRange arguments, Type result) const {
    FailureOr<LLVM::LLVMFuncOp> function =
        LLVM::lookupOrCreateFn(b, op->getParentOfType<ModuleOp>(), name,
                               llvm::to_vector(arguments.getTypes()), result);
    if (failed(function))
      return failure();
    return LLVM::CallOp::create(b, op->getLoc(), *function, arguments);
  }

  LogicalResult replaceWithCall(RewriterBase &rewriter, Operation *op,
                                StringRef name, ValueRange arguments) const {
    if (op->getNumResults() != 0 ||
        failed(call(rewriter, op, name, arguments, this->getVoidType())))
      return failure();
    rewriter.eraseOp(op);
    return success();
  }
};

struct ConvertAlloc : DevicePattern<memref::AllocOp> {
  using DevicePattern::DevicePattern;
  LogicalResult
  matchAndRewrite(memref::AllocOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op->hasAttr(LLMDialect::OnDeviceAttrHelper::getNameStr()))
      return failure();
    SmallVector<Value> sizes, strides;
    Value bytes;
    getMemRefDescriptorSizes(op.getLoc(), op.getType(),
                             adaptor.getDynamicSizes(), rewriter, sizes,
                             strides, bytes);
    FailureOr<LLVM::CallOp> allocate =
        call(rewriter, op, kAllocateOnDeviceFunction, bytes, getPtrType());
    if (failed(allocate))
      return failure();
    Value data = allocate->getResult();
    rewriter.replaceOp(
        op, Value(createMemRefDescriptor(op.getLoc(), op.getType(), data, data,
                                         sizes, strides, rewriter)));
    return success();
  }
};

struct ConvertCopy : DevicePattern<gpu::MemcpyOp> {
  using DevicePattern::DevicePattern;
  LogicalResult
  matchAndRewrite(gpu::MemcpyOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto [to, bytes] = getRange(rewriter, op.getDst(), adaptor.getDst());
    Value from = getRange(rewriter, op.getSrc(), adaptor.getSrc()).first;
    return replaceWithCall(rewriter, op, kCopyFunction, {to, from, bytes});
  }
};

struct ConvertClear : DevicePattern<gpu::MemsetOp> {
  using DevicePattern::DevicePattern;
  LogicalResult
  matchAndRewrite(gpu::MemsetOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!matchPattern(op.getValue(), m_PosZeroFloat()) &&
        !matchPattern(op.getValue(), m_Zero()))
      return failure();
    auto [to, bytes] = getRange(rewriter, op.getDst(), adaptor.getDst());
    return replaceWithCall(rewriter, op, kClearFunction, {to, bytes});
  }
};

struct ConvertLaunch : DevicePattern<LaunchOp> {
  using DevicePattern::DevicePattern;
  LogicalResult
  matchAndRewrite(LaunchOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> ranges;
    for (auto [original, converted] :
         llvm::zip_equal(op.getBuffers(), adaptor.getBuffers())) {
      auto [address, bytes] = getRange(rewriter, original, converted);
      ranges.append({address, bytes});
    }
    Value program =
        LLVM::ConstantOp::create(rewriter, op.getLoc(), op.getProgramAttr());
    Value buffers = storeArray(rewriter, op, rewriter.getI64Type(), ranges);
    Value scalars =
        storeArray(rewriter, op, rewriter.getI32Type(), adaptor.getScalars());
    return replaceWithCall(rewriter, op, kLaunchFunction,
                           {program, adaptor.getGroups(), buffers, scalars});
  }

  /// Puts `values`, each as wide as `element`, on the stack.
  Value storeArray(OpBuilder &b, Operation *op, Type element,
                   ValueRange values) const {
    Location loc = op->getLoc();
    b.setInsertionPointToStart(&op->getParentRegion()->front());
    Value count =
        LLVM::ConstantOp::create(b, loc, b.getI64Type(), values.size());
    Value array = LLVM::AllocaOp::create(b, loc, getPtrType(), element, count);
    b.setInsertionPoint(op);
    for (auto [i, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(
          b, loc, value,
          LLVM::GEPOp::create(b, loc, getPtrType(), element, array,
                              ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(i)}));
    return array;
  }
};
} // namespace

void llm::populateDeviceToLLVMPatterns(const LLVMTypeConverter &converter,
                                       RewritePatternSet &patterns) {
  patterns.add<ConvertAlloc, ConvertCopy, ConvertClear, ConvertLaunch>(
      converter, /*benefit=*/2);
}
