//===- TileProduct.h - A workgroup's tile of a matmul -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_TILEPRODUCT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_TILEPRODUCT_H

#include "Chunks.h"
#include "Launch.h"

namespace mlir::llm {

/// Some results of a matmul. Tokens and outputs past the last repeat it.
struct Tile {
  static constexpr int64_t kTokens = 32, kOutputs = 64;
  /// Each thread has a square of sums, spread so that neighbouring threads have
  /// neighbouring outputs.
  static constexpr int64_t kSide = 4, kSums = kSide * kSide;
  static_assert(kSums * kThreads == kTokens * kOutputs);

  /// The token and the output, within the tile, of a thread's sum `i`.
  static std::pair<Expr, Expr> locateSum(Expr thread, Expr i) {
    constexpr int64_t kAcross = kOutputs / kSide;
    Expr token = thread / kAcross, output = thread % kAcross;
    return {token + i / kSide * (kTokens / kSide),
            output + i % kSide * kAcross};
  }

  Expr firstToken, lastToken, firstOutput, lastOutput;
};

class TileProduct {
public:
  virtual ~TileProduct() = default;
  /// Gives each thread its sums. Every thread of the workgroup must come here.
  virtual Exprs multiply(const Tile &tile, const View &inputs,
                         const View &weights) = 0;
};

/// An input as f32, or zero in the padding of the last chunk.
Expr loadInput(const Chunks &chunks, Pointer row, Expr column);

std::unique_ptr<TileProduct> createScalarProduct(ProgramBuilder &p,
                                                 const Chunks &chunks);

/// Whether cooperative matrices of `size` fit, and hold the weights exactly.
bool canUseMatrices(GPUAttr gpu, const Chunks &chunks, int64_t size);
std::unique_ptr<TileProduct>
createMatrixProduct(ProgramBuilder &p, const Chunks &chunks, int64_t size);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_TILEPRODUCT_H
