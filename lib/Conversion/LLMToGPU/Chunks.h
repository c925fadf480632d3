//===- Chunks.h - Quantized matrices, a thread's share at a time *- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H

#include "../Schedule/KernelBuilder.h"
#include "LLMDialect/Numerics/PanelLayout.h"

namespace mlir::llm {

/// The panel layout through 32-bit words, which every device has. A thread
/// takes one row, as scalars, or four rows from a multiple of four, as vectors,
/// which makes its loads 16 bytes wide.
///
/// Programs loop over quads of columns and leave unrolling to the driver, since
/// some take seconds to compile a few hundred loads.
class Chunks {
public:
  explicit Chunks(QuantizedType type);

  /// A chunk is a short run of quads that share a scale.
  int64_t getWidth() const { return width; }
  int64_t getQuads() const { return width / 4; }
  int64_t getCount() const {
    return llvm::divideCeilSigned(layout.type.getColumns(), width);
  }

  /// Four columns, from `4 * quad` on, which `applyAffine` with their chunk's
  /// makes elements. Columns past the end are finite.
  Exprs loadQuad(const View &matrix, Expr row, int64_t lanes, Expr quad) const;
  Affine loadAffine(const View &matrix, Expr row, int64_t lanes,
                    Expr chunk) const;

  /// These take four rows. `first` is a multiple of 32 codes into the group.
  void storeCodes(const View &matrix, Expr row, Expr group, Expr first,
                  ArrayRef<Expr> codes) const;
  /// Stores into the 16 elements from the byte `start` of a block on.
  void storeField(const View &matrix, Expr row, Expr group, int64_t start,
                  Expr elements) const;

  PanelLayout layout;

private:
  Pointer getBlock(const View &matrix, Expr row, Expr group) const;

  int64_t width = 32;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CHUNKS_H
