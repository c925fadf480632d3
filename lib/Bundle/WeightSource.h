//===- WeightSource.h - Reading a weight's elements -------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H
#define LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Support/Safetensors.h"
#include "LLMDialect/Support/StridedView.h"

#include <map>

namespace mlir::llm {

/// The `source` of a `#llm.stored_weight`, checked and ready to be read in
/// parts. Files are read and not mapped, so only those parts become resident.
class WeightSource {
public:
  using OpenFiles = std::map<std::string, SafetensorsFile>;

  /// `files` must outlive the result.
  static llvm::Expected<WeightSource> open(StoredWeightAttr weight,
                                           OpenFiles &files);

  Type getElementType() const { return elementType; }
  /// Where the weight is only copied, a row may be a single element.
  int64_t getRows() const { return view.shape.front(); }
  int64_t getRowBytes() const {
    return view.slice(0, 0, 1).getNumElements() * getElementBytes(elementType);
  }
  /// Writes `count` rows densely. Fails if they hold a NaN or an infinity.
  llvm::Error readRows(int64_t first, int64_t count, char *destination) const;

private:
  llvm::Error readFile(const StridedView &from, char *destination,
                       const StridedView &to) const;

  StringRef name;
  Type elementType;
  StridedView view;
  /// The tensor is at `fileOffset` in `file`, or else at `constant`.
  const InputFile *file = nullptr;
  uint64_t fileOffset = 0;
  const char *constant = nullptr;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_WEIGHTSOURCE_H
