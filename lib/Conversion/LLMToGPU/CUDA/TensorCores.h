//===- TensorCores.h - Products of f16 tiles --------------------*- C++ -*-===//
//
// A warp multiplies 16 rows, held in registers, by some columns. With `q` a
// lane's quad and `m` its member, and for 16 values of k:
//
//   the left operand is 4 registers: k = 2m and 2m + 1 of row q, then of row
//   q + 8, and the same for k + 8;
//   8 columns of the right operand are 2 registers: those k of column q;
//   their sums are 4 f32: columns 2m and 2m + 1 of row q, then of row q + 8.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_TENSORCORES_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_TENSORCORES_H

#include "Instructions.h"

namespace mlir::llm::cuda {

/// The rows, and the values of k, in one product.
constexpr int64_t kFragment = 16;

/// Adds to 4 `sums` the product of `left` and 8 columns.
void multiplyFragments(MutableArrayRef<Expr> sums, ArrayRef<Expr> left,
                       ArrayRef<Expr> right);

/// A matrix of f16 in workgroup memory, in slabs of 64 columns. In a slab a row
/// is 8 chunks, which are permuted by the row's number so that neither rows nor
/// columns meet in one bank.
struct SharedTile {
  static constexpr int64_t kSlab = 64, kRowBytes = 2 * kSlab;
  static constexpr int64_t kAlignment = 8 * kRowBytes;

  static int64_t getBytes(int64_t rows, int64_t columns) {
    return llvm::divideCeilSigned(columns, kSlab) * rows * kRowBytes;
  }
  /// The byte at which an element lies, for a column that starts a chunk.
  static Expr locate(int64_t rows, Expr row, Expr column);

  Expr address;
  int64_t rows;
};

/// Multiplies by tiles: each warp on its own, or, if `isAsync`, four at a time
/// while their threads go on.
class TensorCores {
public:
  TensorCores(ProgramBuilder &p, const Lanes &lanes, bool isAsync)
      : p(p), lanes(lanes), isAsync(isAsync) {}

  /// `columns` of a tile from `first` on, which is a multiple of their number.
  struct Right {
    SharedTile tile;
    /// Whether k runs down the tile's rows, and not along them.
    bool isTransposed;
    Expr first;
    int64_t columns;
    /// Of the two operands, in PTX. Only asynchronous products take 8-bit
    /// floats, and two of those count as one f16 in every size and index.
    StringRef types = "f16.f16";
  };

  /// Comes between computing `registers` and a run of products that use them.
  void begin(MutableArrayRef<Expr> registers);
  /// Adds to each of `sums`, which may be empty for zeros, the product of 4 of
  /// `left` and of `right` from `k` on.
  void multiply(MutableArrayRef<Exprs> sums, ArrayRef<Expr> left,
                const Right &right, int64_t k);
  /// Ends a run of products.
  void commit();
  /// Waits for all but `pending` runs. Only then may their `sums` be used.
  void wait(int64_t pending, MutableArrayRef<Expr> sums = {});
  /// Keeps LLVM from moving arithmetic on `values` across this point, and so
  /// into a run of products.
  void pin(MutableArrayRef<Expr> values);

private:
  void multiplyAsync(Exprs &sums, ArrayRef<Expr> left, const Right &right,
                     int64_t k);

  ProgramBuilder &p;
  const Lanes &lanes;
  bool isAsync;
};

/// Powers of two that bring numbers up to `max` into the range of f16, or of
/// e4m3, and back.
struct Scaling {
  explicit Scaling(Expr max, bool isFloat8 = false);
  Expr scale, inverse;
};

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_TENSORCORES_H
