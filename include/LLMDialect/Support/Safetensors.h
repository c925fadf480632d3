//===- Safetensors.h - Safetensors reader -----------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_SAFETENSORS_H
#define LLMDIALECT_SUPPORT_SAFETENSORS_H

#include "LLMDialect/Support/Files.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::llm {

/// A safetensors file whose header has been checked. Data is read on demand.
class SafetensorsFile {
public:
  struct Tensor {
    /// The element type, or null if `dtype` is not supported.
    Type getElementType(MLIRContext *context) const;

    std::string dtype;
    SmallVector<int64_t, 4> shape;
    /// The tensor's bytes in the file.
    uint64_t offset = 0, size = 0;
  };

  static llvm::Expected<SafetensorsFile> open(StringRef path);

  const InputFile &getFile() const { return file; }
  const llvm::StringMap<Tensor> &getTensors() const { return tensors; }
  /// The tensor `name`, which must exist and have `type`.
  llvm::Expected<const Tensor &> get(StringRef name,
                                     RankedTensorType type) const;

private:
  explicit SafetensorsFile(InputFile file) : file(std::move(file)) {}

  InputFile file;
  llvm::StringMap<Tensor> tensors;
};

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_SAFETENSORS_H
