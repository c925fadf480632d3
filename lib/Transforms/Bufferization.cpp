//===- Bufferization.cpp - Bufferization of the llm dialect ---------------===//

#include "LLMDialect/Transforms/Bufferization.h"

#include "LLMDialect/IR/LLMDialect.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::llm;

/// The result that updates `operand`, or null if that is an input.
static OpResult getTiedResult(OpOperand &operand) {
  Operation *op = operand.getOwner();
  unsigned firstOutput = op->getNumOperands() - op->getNumResults();
  if (operand.getOperandNumber() < firstOutput)
    return nullptr;
  return op->getResult(operand.getOperandNumber() - firstOutput);
}

/// Upstream would cast a view with static strides to a dense buffer with
/// dynamic ones, whatever the gaps between its rows.
static Value hideStrides(OpBuilder &b, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  if (type.getLayout().isIdentity() ||
      ShapedType::isStaticShape(type.getShape().drop_front(type.getRank() > 0)))
    return buffer;
  auto shape = RankedTensorType::get(type.getShape(), type.getElementType());
  return b.createOrFold<memref::CastOp>(
      buffer.getLoc(), getMemRefTypeWithFullyDynamicLayout(shape), buffer);
}

namespace {
struct DispatchModel
    : BufferizableOpInterface::ExternalModel<DispatchModel, DispatchOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &operand,
                               const AnalysisState &) const {
    return static_cast<bool>(getTiedResult(operand));
  }

  AliasingValueList getAliasingValues(Operation *, OpOperand &operand,
                                      const AnalysisState &) const {
    if (OpResult result = getTiedResult(operand))
      return {{result, BufferRelation::Equivalent}};
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto kernel = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        op, cast<DispatchOp>(op).getCalleeAttr());
    if (!kernel || kernel.getNumResults() != 0)
      return op->emitOpError("runs a kernel that is not scheduled; run "
                             "convert-llm-to-vector first");

    SmallVector<Value> arguments, results;
    for (auto [operand, type] :
         llvm::zip_equal(op->getOpOperands(), kernel.getArgumentTypes())) {
      Value argument = operand.get();
      if (isa<TensorType>(argument.getType())) {
        FailureOr<Value> buffer = getBuffer(rewriter, argument, options, state);
        if (failed(buffer) || !isa<MemRefType>(type))
          return failure();
        // Kernels take dense buffers, so a strided view is copied.
        FailureOr<Value> dense =
            castOrReallocMemRefValue(rewriter, hideStrides(rewriter, *buffer),
                                     cast<MemRefType>(type), options);
        if (failed(dense))
          return failure();
        argument = *dense;
        if (getTiedResult(operand))
          results.push_back(*buffer);
      }
      arguments.push_back(argument);
    }
    func::CallOp::create(rewriter, op->getLoc(), kernel, arguments);
    for (auto [written, result] : llvm::zip_equal(
             ArrayRef(arguments).take_back(results.size()), results))
      if (written != result && !written.getDefiningOp<memref::CastOp>() &&
          failed(options.createMemCpy(rewriter, op->getLoc(), written, result)))
        return failure();
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};
} // namespace

void llm::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, LLMDialect *) {
    DispatchOp::attachInterface<DispatchModel>(*context);
  });
}
