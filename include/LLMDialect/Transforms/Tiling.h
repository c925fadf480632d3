//===- Tiling.h - Tiling of the llm dialect ---------------------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_TILING_H
#define LLMDIALECT_TRANSFORMS_TILING_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::llm {

/// Gives `TilingInterface` to the ops whose tokens are independent.
void registerTilingInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_TILING_H
