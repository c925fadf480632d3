//===- Checkpoint.h - The tensors of a model --------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
#define LLMDIALECT_LIB_IMPORT_CHECKPOINT_H

#include "LLMDialect/Support/TensorFile.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::llm {

/// The tensors of a model, by the names that `transformers` gives them: one
/// safetensors file, several with an index, MLC-LLM's shards, or GGUF.
class Checkpoint {
public:
  /// What an `llm.weight` names.
  struct Weight {
    StringRef file;
    std::string name, dtype;
  };
  /// From a tensor's usual name to the one in the file.
  using Rename = std::function<std::string(StringRef)>;

  static constexpr StringLiteral kConfig = "config.json",
                                 kMLCConfig = "mlc-chat-config.json";

  /// Whether the settings of `folder` are in `kMLCConfig`.
  static bool isMLC(StringRef folder);
  static llvm::Expected<Checkpoint> open(StringRef folder);
  static Checkpoint ofGGUF(TensorFile file, Rename rename);
  /// A checkpoint that is not read, but taken to hold whatever is asked for,
  /// with floats of `dtype`.
  static Checkpoint assume(StringRef folder, StringRef dtype);

  bool isAssumed() const { return !assumedDtype.empty(); }
  /// The single file or the index, through which all tensors can be named.
  StringRef getPath() const { return path; }
  /// Whether a file really holds the tensor `name`.
  bool contains(StringRef name) const { return lookup(name); }
  /// That tensor, or null.
  const TensorFile::Tensor *lookup(StringRef name) const;
  /// The error that the tensor `name` `problem`.
  llvm::Error makeError(StringRef name, const Twine &problem) const;
  /// The tensor `name`, which must have `shape` and one of `dtypes`; if there
  /// are none, a float that ops compute on.
  llvm::Expected<Weight> get(StringRef name, ArrayRef<int64_t> shape,
                             ArrayRef<StringRef> dtypes) const;
  /// The elements of the vector `name`, of which `get` has approved.
  template <typename T>
  llvm::Expected<std::vector<T>> read(StringRef name) const {
    const TensorFile::Tensor &tensor = *lookup(name);
    std::vector<T> elements(tensor.size / sizeof(T));
    if (llvm::Error error = tensor.read(
            0, {reinterpret_cast<char *>(elements.data()), tensor.size}))
      return error;
    return elements;
  }
  /// Whether two tensors that it contains are the same, bit for bit.
  llvm::Expected<bool> areEqual(StringRef first, StringRef second) const;
  /// Fails if it is GGUF, and has a tensor that `get` was never asked for. Such
  /// a file has no settings for its optional parts.
  llvm::Error checkAllUsed() const;

private:
  std::string getStoredName(StringRef name) const {
    return rename ? rename(name) : name.str();
  }
  /// The file through which `tensor`, which may be null, is best named.
  StringRef getOwner(const TensorFile::Tensor *tensor) const {
    return tensor && configName == kConfig ? tensor->file->getPath()
                                           : StringRef(path);
  }

  std::string path;
  StringRef configName = kConfig, assumedDtype;
  TensorFile file;
  Rename rename;
  mutable llvm::StringSet<> used;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_CHECKPOINT_H
