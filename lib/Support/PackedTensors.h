//===- PackedTensors.h - The parts of packed matrices -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_SUPPORT_PACKEDTENSORS_H
#define LLMDIALECT_LIB_SUPPORT_PACKEDTENSORS_H

#include "LLMDialect/Support/TensorFile.h"

namespace mlir::llm {

/// What the tensor `name` of `file` holds of `part`, as a tensor of its own.
/// docs/formats.md lists the parts. Reading one only moves bits.
llvm::Expected<TensorFile::Tensor>
getPackedPart(const TensorFile &file, StringRef name, StringRef part);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_SUPPORT_PACKEDTENSORS_H
