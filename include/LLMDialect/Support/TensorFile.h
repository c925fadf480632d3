//===- TensorFile.h - Files of named tensors --------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_TENSORFILE_H
#define LLMDIALECT_SUPPORT_TENSORFILE_H

#include "LLMDialect/Support/Files.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringMap.h"

#include <memory>

namespace mlir::llm {

/// A safetensors or GGUF file, or the `.json` index of a checkpoint with its
/// shards. The list of tensors has been checked, and data is read on demand.
class TensorFile {
public:
  struct Tensor {
    /// Fills `bytes` from the tensor's byte `start` on.
    llvm::Error read(uint64_t start, MutableArrayRef<char> bytes) const;

    /// As safetensors spell it, or GGUF if it is quantized.
    std::string dtype;
    SmallVector<int64_t, 4> shape;
    /// The tensor's bytes.
    const InputFile *file = nullptr;
    uint64_t offset = 0, size = 0;
    /// Set if the tensor is a part of a packed one, and so is not in `file` as
    /// it is. Writes `count` rows from `first` on.
    std::function<llvm::Error(int64_t first, int64_t count, char *to)> unpack =
        {};
  };

  static llvm::Expected<TensorFile> open(StringRef path);
  /// The type of a `dtype`, or null if it is not supported.
  static Type getElementType(MLIRContext *context, StringRef dtype);

  StringRef getPath() const { return path; }
  const llvm::StringMap<Tensor> &getTensors() const { return tensors; }
  /// The keys and values of a GGUF file.
  const llvm::json::Object &getMetadata() const { return metadata; }
  /// The tensor `name`, or a part of one, named `tensor:part`.
  llvm::Expected<Tensor> get(StringRef name) const;
  /// The same, which must have `type`.
  llvm::Expected<Tensor> get(StringRef name, RankedTensorType type) const;

private:
  llvm::Error readSafetensors();
  llvm::Error readGGUF();
  /// Adds the tensors of one GGUF file, and gives its metadata.
  llvm::Expected<llvm::json::Object> readGGUFShard(StringRef shard);
  llvm::Error readIndex();
  llvm::Error readWeightMap(const llvm::json::Object &shards);
  llvm::Expected<const InputFile &> openFile(StringRef file);
  llvm::Error readShard(const llvm::json::Value &record);
  /// Takes a tensor that `path` lists, if its size fits its shape.
  llvm::Error add(StringRef name, Tensor tensor);
  /// Checks that tensors are apart, and inside their files.
  llvm::Error checkRanges() const;

  std::string path;
  SmallVector<std::unique_ptr<InputFile>> files;
  llvm::StringMap<Tensor> tensors;
  llvm::json::Object metadata;
};

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_TENSORFILE_H
