//===- FlashRows.h - The online softmax of a warp's rows --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_FLASHROWS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_FLASHROWS_H

#include "LLMDialect/Numerics/Formulas.h"
#include "TensorCores.h"

namespace mlir::llm::cuda {

/// Sixteen queries in a warp's registers, as tensor cores hold them. A lane
/// sees two rows, or only the first if the tile has no more than 8.
class FlashRows {
public:
  struct Row {
    Expr token, head, position;
  };
  /// What has been gathered from the blocks so far. `weights` are those of the
  /// last block, whose values are not yet in `weighted`.
  struct State {
    Exprs flatten() const;
    State withValues(ArrayRef<Expr> values) const;

    /// For each row: the largest score, times log2(e), and this lane's part of
    /// the sum of weights.
    Exprs max, sum;
    Exprs weighted, weights;
  };

  /// Loads the queries.
  FlashRows(ProgramBuilder &p, AttentionOp op, const Lanes &lanes,
            ArrayRef<Row> rows);

  State getInitialState(int64_t columns) const;
  /// Turns the dot products with the keys from `firstKey` on into weights, in
  /// place, and returns each row's correction for older sums. Keys are checked
  /// only if `hidesSome`.
  Exprs weigh(State &state, Exprs &dots, Expr firstKey, Expr hidesSome) const;
  /// Applies the corrections, and makes `weights` the state's.
  void update(State &state, ArrayRef<Expr> corrections,
              ArrayRef<Expr> weights) const;

  SmallVector<Row, 2> rows;
  /// A left operand for each 16 elements of a head.
  Exprs queries;

private:
  bool isLive(size_t sum) const { return sum / 2 % 2 < rows.size(); }

  ProgramBuilder &p;
  mutable AttentionOp op;
  const Lanes &lanes;
  /// For each row, what undoes the scaling of its query.
  Exprs inverseScales;
};

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_FLASHROWS_H
