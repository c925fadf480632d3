//===- Patterns.h - From a program's ops to EmitC ---------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TARGET_OPENCL_PATTERNS_H
#define LLMDIALECT_LIB_TARGET_OPENCL_PATTERNS_H

#include "SourceBuilder.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::llm::opencl {

using Values = SmallVector<Value, 2>;

/// Replaces an op with what a function builds from its converted operands. The
/// builder has the lanes of the first result, or else of the first operand.
class Lowering : public ConversionPattern {
public:
  using Function = std::function<std::optional<Values>(
      SourceBuilder &, Operation *, ArrayRef<Value>)>;

  Lowering(const TypeConverter &converter, MLIRContext *context, StringRef name,
           Function function)
      : ConversionPattern(converter, name, /*benefit=*/1, context),
        function(std::move(function)) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                  ConversionPatternRewriter &rewriter) const override {
    TypeRange types = op->getNumResults() ? TypeRange(op->getResults())
                                          : TypeRange(op->getOperands());
    SourceBuilder b(rewriter, op->getLoc(),
                    types.empty() ? 1 : getLanes(types.front()));
    std::optional<Values> results = function(b, op, operands);
    if (!results)
      return failure();
    rewriter.replaceOp(op, *results);
    return success();
  }

private:
  Function function;
};

/// Adds lowerings to a set of patterns.
struct Lowerings {
  /// `function` gives an op's one result or all of them, or `std::nullopt`.
  template <typename OpTy, typename FunctionTy>
  void add(FunctionTy function) {
    patterns.add<Lowering>(
        converter, patterns.getContext(), OpTy::getOperationName(),
        [=](SourceBuilder &b, Operation *op,
            ArrayRef<Value> operands) -> std::optional<Values> {
          auto results = function(b, cast<OpTy>(op), operands);
          if constexpr (std::is_same_v<decltype(results), Value>)
            return Values{results};
          else
            return results;
        });
  }

  const TypeConverter &converter;
  RewritePatternSet &patterns;
};

/// For `arith`, `ub`, and the `math` that `llm-expand-gpu-math` leaves.
void addArithLowerings(Lowerings &lowerings);

/// For lanes, memory, and the ops of `gpu`. `sharesBuffers` says whether
/// threads may talk through buffers, which a barrier must then order too.
void addDataLowerings(Lowerings &lowerings, bool sharesBuffers);

} // namespace mlir::llm::opencl

#endif // LLMDIALECT_LIB_TARGET_OPENCL_PATTERNS_H
