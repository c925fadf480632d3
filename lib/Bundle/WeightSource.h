//===- WeightSource.h - Reading a weight's elements -------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H
#define LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Support/StridedView.h"
#include "LLMDialect/Support/TensorFile.h"

#include <map>

namespace mlir::llm {

/// A `#llm.file_view` or a constant, checked and ready to be read in
/// parts. Files are read and not mapped, so only those parts become resident.
class WeightSource {
public:
  using OpenFiles = std::map<std::string, TensorFile>;

  /// `name` stands for a constant in messages. `files` must outlive the result.
  static llvm::Expected<WeightSource> open(StringRef name, Attribute from,
                                           ArrayRef<int64_t> shape,
                                           OpenFiles &files);
  /// Makes each element a row, if they are adjacent.
  void flatten();

  Type getElementType() const { return elementType; }
  int64_t getRows() const { return view.shape.front(); }
  int64_t getRowBytes() const {
    return view.slice(0, 0, 1).getNumElements() * getElementBytes(elementType);
  }
  /// Writes `count` rows densely. Fails if they hold a NaN or an infinity.
  llvm::Error readRows(int64_t first, int64_t count, char *destination) const;
  /// The largest magnitude of its floats, which are read a block at a time.
  llvm::Expected<float> findPeak() const;
  /// The error that this tensor `problem`.
  llvm::Error makeError(const Twine &problem) const;

  /// Rows are best read in blocks that stay in a core's cache.
  static constexpr int64_t kBlockBytes = 512 << 10;

private:
  llvm::Error readFile(const StridedView &from, char *destination,
                       const StridedView &to) const;

  StringRef name;
  Type elementType;
  StridedView view;
  /// The tensor is in the file of `stored`, or else at `constant`.
  TensorFile::Tensor stored;
  const char *constant = nullptr;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H
