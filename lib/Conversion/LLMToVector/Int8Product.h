//===- Int8Product.h - int8 activations by integer codes --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H

#include "PanelProduct.h"

namespace mlir::llm {

/// What the products with int8 activations share on every CPU.
class Int8Product : public PanelProduct {
public:
  using PanelProduct::PanelProduct;

protected:
  int64_t getGroupSize() const { return layout.scheme.getGroupSize(); }

  /// The i32 codes of the group of `count` activations at `input`, padded with
  /// zeros, and their largest magnitude.
  std::pair<Expr, Expr> roundGroup(KernelBuilder &b, Pointer input,
                                   int64_t count) const;

  /// A quad of `lanes` rows of a stored block, from `row` on. If `centered`,
  /// its bytes are signed and the zero point is taken off.
  Expr loadQuad(KernelBuilder &b, Pointer block, int64_t quad, int64_t row,
                int64_t lanes, bool centered) const;
  Expr loadScales(Pointer block, int64_t row, int64_t lanes) const;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_INT8PRODUCT_H
