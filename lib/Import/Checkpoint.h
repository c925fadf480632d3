//===- Checkpoint.h - The tensors in a model's folder -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
#define LLMDIALECT_LIB_IMPORT_CHECKPOINT_H

#include "LLMDialect/Support/TensorFile.h"

#include <map>

namespace mlir::llm {

/// The tensors of a folder: one safetensors file, several with an index, or
/// MLC-LLM's shards.
class Checkpoint {
public:
  struct Weight {
    StringRef file;
    RankedTensorType type;
  };

  static constexpr StringLiteral kConfig = "config.json",
                                 kMLCConfig = "mlc-chat-config.json";

  /// Whether the settings of `folder` are in `kMLCConfig`.
  static bool isMLC(StringRef folder);
  static llvm::Expected<Checkpoint> open(StringRef folder);
  /// A checkpoint that is not read, but taken to hold whatever is asked for,
  /// with floats of `type`.
  static Checkpoint assume(StringRef folder, Type type);

  /// Whether a file really holds the tensor `name`.
  bool contains(StringRef name) const { return owners.contains(name); }
  /// That tensor, or null.
  const TensorFile::Tensor *lookup(StringRef name) const;
  /// The error that the tensor `name` `problem`.
  llvm::Error makeError(StringRef name, const Twine &problem) const;
  /// The tensor `name`, which must have `shape` and one of `dtypes`; if there
  /// are none, a float that ops compute on.
  llvm::Expected<Weight> get(MLIRContext *context, StringRef name,
                             ArrayRef<int64_t> shape,
                             ArrayRef<StringRef> dtypes) const;
  /// Whether two tensors that it contains are the same, bit for bit.
  llvm::Expected<bool> areEqual(StringRef first, StringRef second) const;

private:
  llvm::Expected<const TensorFile &> openFile(const std::string &path);
  llvm::Error readIndex(StringRef folder);

  /// The single file or the index.
  std::string path;
  StringRef configName = kConfig;
  Type assumedType;
  std::map<std::string, TensorFile> files;
  llvm::StringMap<const TensorFile *> owners;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
