//===- Structural.cpp - Ops that only pass llm values on ------------------===//

#include "Patterns.h"

#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/Transforms/StructuralTypeConversions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// Unlike upstream's pattern, keeps the attributes of arguments and results in
/// step when one value becomes several.
struct ConvertSignature : OpConversionPattern<func::FuncOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(func::FuncOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const final {
    const TypeConverter &converter = *getTypeConverter();
    TypeConverter::SignatureConversion arguments(op.getNumArguments());
    SmallVector<DictionaryAttr> argumentAttrs;
    for (auto [index, type] : llvm::enumerate(op.getArgumentTypes())) {
      if (failed(converter.convertSignatureArg(index, type, arguments)))
        return failure();
      NamedAttrList attrs(op.getArgAttrDict(index));
      if (isa<KVCacheType>(type) && !op.isExternal())
        attrs.set(bufferization::BufferizationDialect::kWritableAttrName,
                  rewriter.getBoolAttr(true));
      argumentAttrs.resize(arguments.getConvertedTypes().size(),
                           attrs.getDictionary(getContext()));
    }
    SmallVector<Type> results;
    SmallVector<DictionaryAttr> resultAttrs;
    for (auto [index, type] : llvm::enumerate(op.getResultTypes())) {
      if (failed(converter.convertType(type, results)))
        return failure();
      resultAttrs.resize(results.size(), op.getResultAttrDict(index));
    }

    if (!op.isExternal())
      rewriter.applySignatureConversion(&op.front(), arguments, &converter);
    rewriter.modifyOpInPlace(op, [&] {
      op.setType(
          rewriter.getFunctionType(arguments.getConvertedTypes(), results));
      op.setAllArgAttrs(argumentAttrs);
      op.setAllResultAttrs(resultAttrs);
    });
    return success();
  }
};
} // namespace

static Replacements lowerSelect(TensorBuilder &b, arith::SelectOp,
                                Expanded<arith::SelectOp> operands) {
  SmallVector<Value> parts;
  for (auto [ifTrue, ifFalse] :
       llvm::zip_equal(operands.getTrueValue(), operands.getFalseValue()))
    parts.push_back(arith::SelectOp::create(b, operands.getCondition()[0],
                                            ifTrue, ifFalse));
  return {parts};
}

void llm::populateStructuralConversions(TypeConverter &converter,
                                        RewritePatternSet &patterns,
                                        ConversionTarget &target) {
  converter.addConversion([](KVCacheType type) -> Type {
    return PageLayout{type}.getStorageType();
  });

  patterns.add<ConvertSignature>(converter, patterns.getContext());
  populateCallOpTypeConversionPattern(patterns, converter);
  populateReturnOpTypeConversionPattern(patterns, converter);
  addLowering(converter, patterns, lowerSelect);
  target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp op) {
    return converter.isSignatureLegal(op.getFunctionType());
  });
  target.addDynamicallyLegalOp<func::CallOp, func::ReturnOp, arith::SelectOp>(
      [&](Operation *op) { return converter.isLegal(op); });

  scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
  cf::populateCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                     target);
}
