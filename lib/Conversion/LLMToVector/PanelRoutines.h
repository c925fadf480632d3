//===- PanelRoutines.h - What the tasks of a matmul call --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELROUTINES_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELROUTINES_H

#include "LLMDialect/IR/Variants.h"
#include "PanelProduct.h"
#include "Schedules.h"

namespace mlir::llm {

/// Up to this many tokens, reading the weights takes a large part of the time.
/// A task then has one panel, so that each thread reads them as one stream.
constexpr int64_t kFewTokens = 24;

/// The functions that multiply packed tokens by panels, one set for each
/// variant of the CPU. Matmuls of the same width and scheme share them.
class PanelRoutines {
public:
  PanelRoutines(QuantizedMatmulOp op, MachineAttr cpu, MatmulTiles tiles);

  /// Every variant takes the tokens as the baseline packs them.
  int64_t getTokenBytes() const { return products[0]->getTokenBytes(); }
  void packRow(KernelBuilder &b, Pointer input, Pointer tile, Expr token,
               Expr tokens) const {
    products[0]->packRow(b, input, tile, token, tokens);
  }

  /// How many places in tiles the routines read for so many `tokens`.
  Expr countReadTokens(Expr tokens) const;

  /// Stores the products to `sums`, in rows of a task's outputs. If the matmul
  /// `isSingle`, there is one token and one panel.
  void multiply(KernelBuilder &b, Pointer panels, Pointer inputs, Pointer sums,
                Expr numPanels, Expr numTokens, Expr isSingle) const;

private:
  std::string getName(StringRef kind, size_t variant) const;

  Activations activations;
  MatmulTiles tiles;
  SmallVector<Variant> variants;
  SmallVector<std::unique_ptr<PanelProduct>> products;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELROUTINES_H
