//===- UniformMatrix.h - The numbers of a quantized matrix ------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_QUANT_UNIFORMMATRIX_H
#define LLMDIALECT_LIB_CONVERSION_QUANT_UNIFORMMATRIX_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm {

/// Visits the elements of a constant, or of a view that `getWeightView` knows,
/// in row-major order. An integer is given as unsigned. Reports a file that
/// cannot be read.
LogicalResult forEachElement(Value weight, function_ref<void(double)> visit);

/// A matrix whose values are `(code - zero point) * scale`.
struct UniformMatrix {
  /// Why the result of `op`, an `llm.quantize` or `llm.assemble`, is not one
  /// whose numbers are known; or nothing.
  static StringRef getObstacle(Operation *op);
  /// Computes what `op` does. Reports bad data.
  static FailureOr<UniformMatrix> read(Operation *op);

  int64_t getSpansPerRow() const {
    return llvm::divideCeil(type.getColumns(), type.getScheme().getSpan());
  }

  /// For the rule `search`, a type with evenly spaced levels that holds as
  /// much.
  QuantizedType type;
  std::vector<uint8_t> codes;
  /// One of each for every span of a row.
  std::vector<float> scales;
  std::vector<int> zeroPoints;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_QUANT_UNIFORMMATRIX_H
