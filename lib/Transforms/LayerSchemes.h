//===- LayerSchemes.h - Schemes chosen by a weight's name -------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_TRANSFORMS_LAYERSCHEMES_H
#define LLMDIALECT_LIB_TRANSFORMS_LAYERSCHEMES_H

#include "LLMDialect/IR/LLMDialect.h"
#include "llvm/Support/GlobPattern.h"

namespace mlir::llm {

/// The option `layers` of `llm-quantize-weights`.
class LayerSchemes {
public:
  /// `texts` must outlive this.
  LogicalResult parse(Location loc, ArrayRef<std::string> texts);
  bool hasIntegers() const;
  /// The scheme for `weight` in `user`, or null if no pattern matches.
  SchemeAttr lookup(Operation *user, Value weight);
  /// Reports a pattern that matched nothing, which is likely misspelt.
  LogicalResult verifyAllUsed(Location loc) const;

private:
  struct Rule {
    StringRef text;
    llvm::GlobPattern pattern;
    /// Null to keep floats.
    SchemeAttr scheme;
    bool hasMatched = false;
  };

  std::vector<Rule> rules;
  SetVector<StringRef> seen;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_TRANSFORMS_LAYERSCHEMES_H
