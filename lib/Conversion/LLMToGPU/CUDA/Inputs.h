//===- Inputs.h - A matmul's input, rounded to f16 --------------*- C++ -*-===//
//
// Each token is scaled by a power of two, so that no value is out of range. Its
// sums are later multiplied by a factor that undoes this and applies any norm.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INPUTS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INPUTS_H

#include "WeightFragments.h"

namespace mlir::llm::cuda {

/// A tensor `[tokens, columns]`, and an RMS norm that is yet to be applied.
struct MatmulInput {
  void addTo(Launch &launch) const;
  /// The factor for a row whose squares add up to `squares`.
  Expr getNormFactor(Expr squares) const;

  Value tensor;
  mutable RmsNormOp norm;
  int64_t columns;
};

/// Runs of 8 columns of one token, in a thread's registers.
class InputChunks {
public:
  /// Loads what does not depend on the token. Columns past the end are zeros.
  InputChunks(ProgramBuilder &p, const MatmulInput &input, Exprs firstColumns);
  void load(Expr token);
  /// The 4 registers of a chunk, for a product with `weights`.
  Exprs round(size_t chunk, Expr scale, const WeightFragments &weights) const;

  /// The same as 2 registers of e4m3.
  Exprs roundToFloat8(size_t chunk, Expr scale) const;

  /// Over this thread's chunks: the largest magnitude, and the sum of squares
  /// that the norm needs.
  Expr max, squares;

private:
  ProgramBuilder &p;
  const MatmulInput &input;
  Exprs firstColumns, normWeights, values;
};

/// All tokens of an input, rounded by a program of its own.
struct PackedInput {
  enum Layout : uint8_t {
    /// A row for each token, whose chunks are what a lane needs for a step.
    Rows,
    /// A `SharedTile` for every `kTileTokens` tokens.
    Tiles,
    /// The same with e4m3, in the order of the columns.
    Float8Tiles
  };
  static constexpr int64_t kTileTokens = 128;

  /// Launches that program. Rows are padded with zeros to `columns`.
  PackedInput(Host host, const MatmulInput &input,
              const WeightFragments &weights, Layout layout, int64_t columns);
  /// Passes the buffers. The other functions take the program of that launch.
  void addTo(Launch &launch, bool writes = false);

  /// The start of a token's row; in tiles, of its row of the first slab.
  Expr getRow(ProgramBuilder &p, Expr token) const;
  Pointer getFactor(ProgramBuilder &p, Expr token) const;

  Layout layout;
  int64_t rowBytes;

private:
  View values, factors;
  size_t valuesBuffer = 0, factorsBuffer = 0;
};

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_INPUTS_H
