//===- KeyBlocks.h - Blocks of a paged cache, as tiles ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_KEYBLOCKS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_KEYBLOCKS_H

#include "LLMDialect/Numerics/Formulas.h"
#include "TensorCores.h"

namespace mlir::llm::cuda {

/// Copies one head's keys and values to workgroup memory. Stage `j` is the keys
/// of block `j`, as `[size, keys]`, and the values of the block before, as
/// `[keys, size]`, since those are multiplied together.
class KeyBlocks {
public:
  /// Some of a sequence's positions. Others are not read, and become zeros.
  struct Range {
    Expr sequence, begin, end;
    /// The first position of block 0.
    Expr origin;
  };
  /// The pages that a thread copies from. Found early, they cost no wait.
  struct Pages {
    Expr keys, values;
  };

  KeyBlocks(ProgramBuilder &p, AttentionOp op, const Lanes &lanes,
            int64_t threads, int64_t keys, Expr head);
  static int64_t getStageBytes(int64_t keys, int64_t size) {
    return SharedTile::getBytes(size, keys) + SharedTile::getBytes(keys, size);
  }

  SharedTile getKeys(Expr slot) const { return {slot, size}; }
  SharedTile getValues(Expr slot) const {
    return {slot + SharedTile::getBytes(size, keys), keys};
  }

  Pages findPages(const Range &range, Expr stage) const;
  void copy(const Range &range, Expr stage, Pages pages, Expr slot) const;
  /// Only brings the stage to the device's cache, which is always safe.
  void prefetch(const Range &range, Expr stage) const;

private:
  /// Gets a chunk's place in the slot and in the cache, and whether it is read.
  using Visitor = function_ref<void(Expr offset, Expr from, Expr exists)>;
  void forChunks(const Range &range, Expr stage, Pages pages,
                 Visitor visit) const;
  /// A thread copies from a run of 8 keys, and from a few adjacent values.
  Expr getKeyColumn() const { return thread % (keys / 8) * 8; }
  int64_t countValueRows() const { return keys * 8 / threads; }
  Expr getValueRow() const { return thread / 8 * countValueRows(); }

  ProgramBuilder &p;
  mutable AttentionOp op;
  PageLayout layout;
  Expr thread, head;
  int64_t threads, keys, size;
};

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_KEYBLOCKS_H
