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

/// Makes quantized matrices a panel at a time, by code that the CPU pipeline
/// generates for this process, whatever the bundle's target is.
class Quantizer {
public:
  /// How a panel is made.
  struct Recipe {
    /// From floats. The rule `tensor_max` has a second input, the matrix's peak
    /// as an f32. Any other may have the gains of an `llm.balance` there, of
    /// the type `balance`.
    static Recipe quantize(QuantizedType type, Type element, Type balance);
    /// From the operands of an `llm.assemble`, which have these `elements`, and
    /// in each row a scale for every `scaleWidth` columns.
    static Recipe assemble(QuantizedType type, SmallVector<Type> elements,
                           int64_t scaleWidth);

    FunctionType signature;
    /// Zero unless it assembles.
    int64_t scaleWidth = 0;
  };

  Quantizer();
  ~Quantizer();

  void request(Recipe recipe) {
    entries.try_emplace({recipe.signature, recipe.scaleWidth});
  }
  /// Generates code for all requests.
  llvm::Error compile();

  /// Fills `panel` from the dense inputs of an earlier request. Threads may do
  /// this at the same time.
  void run(Recipe recipe, ArrayRef<void *> inputs,
           MutableArrayRef<char> panel) const;

private:
  llvm::MapVector<std::pair<FunctionType, int64_t>, LlmEntry> entries;
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_QUANTIZER_H
