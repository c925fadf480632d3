//===- TensorFile.h - Files of named tensors --------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_TENSORFILE_H
#define LLMDIALECT_SUPPORT_TENSORFILE_H

#include "LLMDialect/Support/Files.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringMap.h"

#include <memory>

namespace mlir::llm {

/// A safetensors file, or the `.json` index of an MLC-LLM checkpoint with its
/// shards. The list of tensors has been checked, and data is read on demand.
class TensorFile {
public:
  struct Tensor {
    /// As safetensors spell it.
    std::string dtype;
    SmallVector<int64_t, 4> shape;
    /// The tensor's bytes.
    const InputFile *file = nullptr;
    uint64_t offset = 0, size = 0;
  };

  static llvm::Expected<TensorFile> open(StringRef path);
  /// The type of a `dtype`, or null if it is not supported.
  static Type getElementType(MLIRContext *context, StringRef dtype);

  StringRef getPath() const { return path; }
  const llvm::StringMap<Tensor> &getTensors() const { return tensors; }
  /// The tensor `name`, which must exist and have `type`.
  llvm::Expected<const Tensor &> get(StringRef name,
                                     RankedTensorType type) const;

private:
  llvm::Error readSafetensors();
  llvm::Error readShardIndex();
  llvm::Error readShard(const llvm::json::Value &record);
  /// Takes a tensor that `path` lists, if its size fits its shape.
  llvm::Error add(StringRef name, Tensor tensor);
  /// Checks that tensors are apart, and inside their files.
  llvm::Error checkRanges() const;

  std::string path;
  SmallVector<std::unique_ptr<InputFile>> files;
  llvm::StringMap<Tensor> tensors;
};

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_TENSORFILE_H
