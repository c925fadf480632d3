//===- Bufferization.h - Bufferization of the llm dialect -------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_BUFFERIZATION_H
#define LLMDIALECT_TRANSFORMS_BUFFERIZATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::llm {

/// Makes `llm.dispatch` of a scheduled kernel bufferize to a `func.call`.
void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_BUFFERIZATION_H
