//===- Checkpoint.h - The tensors in a model's folder -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
#define LLMDIALECT_LIB_IMPORT_CHECKPOINT_H

#include "LLMDialect/Support/TensorFile.h"

#include <map>

namespace mlir::llm {

/// The safetensors files of a folder: a single one, or shards with an index.
class Checkpoint {
public:
  struct Weight {
    StringRef file;
    RankedTensorType type;
  };

  static llvm::Expected<Checkpoint> open(StringRef folder);
  /// A checkpoint that is not read, but taken to hold whatever is asked for,
  /// with elements of `type`.
  static Checkpoint assume(StringRef folder, Type type);

  /// Whether a file really holds the tensor `name`.
  bool contains(StringRef name) const { return owners.contains(name); }
  /// The float tensor `name`, which must have `shape`.
  llvm::Expected<Weight> get(MLIRContext *context, StringRef name,
                             ArrayRef<int64_t> shape) const;
  /// Whether two tensors that it contains are the same, bit for bit.
  llvm::Expected<bool> areEqual(StringRef first, StringRef second) const;

private:
  llvm::Expected<const TensorFile &> openFile(const std::string &path);
  llvm::Error readIndex(StringRef folder);

  /// The single file or the index.
  std::string path;
  Type assumedType;
  std::map<std::string, TensorFile> files;
  llvm::StringMap<const TensorFile *> owners;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
