//===- Chunks.h - Quantized matrices, a thread's share at a time *- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H

#include "../Schedule/KernelBuilder.h"
#include "LLMDialect/Numerics/PanelLayout.h"

namespace mlir::llm {

/// The panel layout through 32-bit words, which every device has. A chunk is a
/// run of columns that share a scale and fill whole words. A thread takes it
/// for one row, as scalars, or for four rows from a multiple of four, as
/// vectors, which makes its loads 16 bytes wide.
class Chunks {
public:
  explicit Chunks(QuantizedType type);

  int64_t getWidth() const { return width; }
  int64_t getCount() const {
    return llvm::divideCeilSigned(layout.type.getColumns(), width);
  }
  int64_t getChunksPerGroup() const {
    return std::max<int64_t>(layout.scheme.getGroupSize() / width, 1);
  }

  /// Each value times the scale is an element. Columns past the end are finite.
  struct Contents {
    Exprs values;
    Expr scale;
  };
  Contents load(const View &matrix, Expr row, int64_t lanes, Expr chunk) const;

  /// These take four rows.
  void storeCodes(const View &matrix, Expr row, Expr chunk,
                  ArrayRef<Expr> codes) const;
  /// Stores the scales of a group, or a float scheme's column.
  void storeFloats(const View &matrix, Expr row, Expr group, Expr floats) const;

  PanelLayout layout;

private:
  Pointer getBlock(const View &matrix, Expr row, Expr group) const;
  Pointer getWords(const View &matrix, Expr row, Expr chunk) const;
  Expr loadFloats(const View &matrix, Expr row, int64_t lanes,
                  Expr group) const;
  /// The layout of a matrix whose groups are chunks.
  PanelLayout getChunkLayout() const;

  int64_t width;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H
