//===- RecurrenceOps.cpp - Layers that carry a state ----------------------===//

#include "Detail.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

LogicalResult RecurrenceOp::verify() {
  NamedValue state{"state", getState()};
  if (failed(verifyTensors(*this)) ||
      failed(verifyStaticSizes(*this, state, 1)) ||
      failed(verifyRange([&] { return emitOpError(); }, "the page size",
                         getPageSizeAttr().getInt(), 1, kMaxSize)))
    return failure();
  if (std::ssize(getInitial()) != getNumVariables())
    return emitOpError("has ")
           << getInitial().size() << " initial values, but its state has "
           << getNumVariables() << " variables";

  auto verifyChannels = [&](StringRef name, ValueRange tensors) {
    return llvm::all_of(tensors, [&](Value tensor) {
      int64_t last = cast<ShapedType>(tensor.getType()).getRank() - 1;
      return succeeded(
          verifySizes(*this, {name, tensor}, last, getNumChannels()));
    });
  };
  return success(verifyChannels("an input", getInputs()) &&
                 verifyChannels("an output", getOutputs()));
}

/// Whether a schedule can run `op` on vectors of channels.
static bool isLanewise(Operation &op) {
  auto isScalar = [](Type type) { return type.isIntOrFloat(); };
  return (op.hasTrait<OpTrait::ConstantLike>() ||
          OpTrait::hasElementwiseMappableTraits(&op)) &&
         isMemoryEffectFree(&op) && llvm::all_of(op.getResultTypes(), isScalar);
}

LogicalResult RecurrenceOp::verifyRegions() {
  Block &body = getBody().front();
  int64_t arguments = getNumVariables() + llvm::size(getInputs());
  if (body.getNumArguments() != arguments ||
      !llvm::all_of(body.getArgumentTypes(), llvm::IsaPred<Float32Type>))
    return emitOpError("needs a body that takes ")
           << arguments << " f32 values: the variables and then the inputs";
  int64_t results = getNumVariables() + llvm::size(getOutputs());
  if (!isa<YieldOp>(body.back()) || body.back().getNumOperands() != results)
    return emitOpError("needs a body that ends in an llm.yield of ")
           << results << " values: the variables and then the outputs";
  for (Operation &op : body.without_terminator())
    if (!isLanewise(op))
      return op.emitOpError("cannot be in an llm.recurrence, whose body holds "
                            "constants and elementwise ops on scalars");
  return success();
}

LogicalResult
RecurrenceOp::reifyResultShapes(OpBuilder &builder,
                                ReifiedRankedShapedTypeDims &shapes) {
  if (failed(reifyTokenResults(*this, builder, shapes)))
    return failure();
  shapes.front() = tensor::getMixedSizes(builder, getLoc(), getState());
  return success();
}
