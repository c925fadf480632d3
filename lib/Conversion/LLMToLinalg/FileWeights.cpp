//===- FileWeights.cpp - llm.weight for other compilers -------------------===//

#include "Patterns.h"

#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "LLMDialect/Support/TensorFile.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AsmState.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::llm;

using WeightKey = std::tuple<StringAttr, StringAttr, Type>;

static WeightKey getKey(WeightOp op) {
  return {op.getFileAttr(), op.getTensorAttr(), op.getType()};
}

/// Appends an argument for `op`, marked with where its data is.
static FailureOr<Value> appendArgument(FunctionOpInterface function,
                                       WeightOp op) {
  if (!SymbolTable::symbolKnownUseEmpty(function, function->getParentOp()))
    return op.emitOpError("cannot become an argument of a function that has "
                          "callers; run --inline first");
  Builder b(op.getContext());
  DictionaryAttr source = b.getDictionaryAttr(
      {{"file", op.getFileAttr()}, {"tensor", op.getTensorAttr()}});
  unsigned index = function.getNumArguments();
  if (failed(function.insertArgument(
          index, op.getType(), b.getDictionaryAttr({{"llm.source", source}}),
          op.getLoc())))
    return op.emitOpError("cannot become an argument of its function");
  return Value(function.getArgument(index));
}

LogicalResult llm::convertWeightsToArguments(ModuleOp module) {
  DenseMap<std::pair<Operation *, WeightKey>, Value> arguments;
  WalkResult result = module.walk([&](WeightOp op) -> WalkResult {
    auto function = op->getParentOfType<FunctionOpInterface>();
    if (!function)
      return op.emitOpError("must be in a function to become an argument");
    Value &argument = arguments[{function, getKey(op)}];
    if (!argument)
      argument = appendArgument(function, op).value_or(Value());
    if (!argument)
      return failure();
    op.replaceAllUsesWith(argument);
    op.erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

llvm::Expected<TypedAttr> llm::readResource(WeightOp op) {
  llvm::Expected<TensorFile> file = TensorFile::open(op.getFile());
  if (!file)
    return file.takeError();
  auto tensor = file->get(op.getTensor(), op.getType());
  if (!tensor)
    return tensor.takeError();
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(tensor->size, alignof(uint64_t));
  if (llvm::Error error = tensor->read(0, blob.getMutableData()))
    return error;
  return DenseResourceElementsAttr::get(op.getType(), op.getTensor(),
                                        std::move(blob));
}

LogicalResult llm::convertWeightsToResources(ModuleOp module) {
  DenseMap<WeightKey, TypedAttr> resources;
  WalkResult result = module.walk([&](WeightOp op) -> WalkResult {
    TypedAttr &resource = resources[getKey(op)];
    if (!resource)
      if (llvm::Error error = readResource(op).moveInto(resource))
        return op.emitError(llvm::toString(std::move(error)));
    OpBuilder b(op);
    op->replaceAllUsesWith(arith::ConstantOp::create(b, op.getLoc(), resource));
    op.erase();
    return success();
  });
  return failure(result.wasInterrupted());
}
