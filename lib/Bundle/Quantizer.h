//===- Quantizer.h - Running llm.quantize while compiling -------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_QUANTIZER_H
#define LLMDIALECT_LIB_BUNDLE_QUANTIZER_H

#include "LLMDialect/IR/LLMDialect.h"
#include "llm/abi.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Error.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::llm {

/// Quantizes matrices a panel at a time, by code that the CPU pipeline
/// generates for this process, whatever the bundle's target is.
class Quantizer {
public:
  Quantizer();
  ~Quantizer();

  /// Notes that a matrix of `element`s is to become a `type`.
  void request(Type element, QuantizedType type);
  /// Generates code for all requests.
  llvm::Error compile();
  /// The code for an earlier request.
  LlmEntry lookup(Type element, QuantizedType type) const;

  /// Fills `panel` from `PanelLayout::kRows` dense rows. Threads may do this at
  /// the same time.
  static void run(LlmEntry entry, char *rows, int64_t columns,
                  MutableArrayRef<char> panel);

private:
  llvm::MapVector<FunctionType, LlmEntry> entries;
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_QUANTIZER_H
