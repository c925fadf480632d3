//===- WeightFragments.h - Panels as tensor cores take them -----*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_WEIGHTFRAGMENTS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_WEIGHTFRAGMENTS_H

#include "LLMDialect/Numerics/PanelLayout.h"
#include "Ring.h"

namespace mlir::llm::cuda {

/// Dequantizes a panel in workgroup memory to f16, a step of 32 columns at a
/// time. A product does not care how rows and columns are numbered, so a lane
/// takes what lies together: rows `2 * quad` and the next, as the tensor cores'
/// rows `quad` and `quad + 8`, and the 8 columns from `8 * member` on.
class WeightFragments {
public:
  static constexpr int64_t kStep = 32, kLaneColumns = 8;

  WeightFragments(QuantizedType type, const Chip &chip)
      : layout(type), chip(chip) {}
  static bool supports(SchemeAttr scheme);

  /// The fewest columns that are whole blocks, and a multiple of `multiple`.
  int64_t getGranule(int64_t multiple) const;
  /// A panel comes in stages of some columns. Those are whole blocks or, if
  /// this is true, part of a block's codes followed by its scales and factors.
  bool splitsBlocks(int64_t columns) const;
  int64_t getBytes(int64_t columns) const;
  /// The stages that have all their bytes in a panel.
  int64_t countWholeStages(int64_t columns) const {
    return layout.type.getGroupsPerRow() * layout.scheme.getGroupSize() /
           columns;
  }

  struct Stage {
    Expr address, number;
    int64_t columns;
  };
  /// What fills `stage` from `panel`. Unless `isWhole`, it may end early.
  SmallVector<Ring::Run> getRuns(const Stage &stage, Expr panel,
                                 bool isWhole) const;

  /// A lane's columns in the order of the halves in its 4 registers.
  using Order = std::array<int64_t, kLaneColumns>;
  Order getOrder() const;

  /// Two left operands.
  Exprs load(const Lanes &lanes, const Stage &stage, int64_t step) const;

  /// One left operand of 8-bit floats as they are, in the order of the columns.
  Exprs loadFloat8(const Lanes &lanes, Expr block, int64_t step) const;
  /// For the lane's two rows.
  Affine loadAffine(const Lanes &lanes, Expr block, Expr span) const;

  PanelLayout layout;

private:
  /// For each of a lane's two rows, 4 pairs of f16.
  using Rows = std::array<Exprs, 2>;
  Rows loadFloats(const Lanes &lanes, Expr columns) const;
  Rows loadCodes(const Lanes &lanes, Expr block, Expr column) const;
  Exprs lookUpLevels(Expr word) const;
  Expr loadSearchedScales(const Lanes &lanes, Expr block, Expr span) const;
  Expr widenBytes(Expr quad, int64_t half) const;
  double getCodeFactor() const;
  int64_t getCodeBytes(int64_t columns) const {
    return columns * layout.scheme.getBits() / 8 * PanelLayout::kRows;
  }
  bool takesNibbles() const {
    return layout.scheme.getElementType().isInteger(4);
  }

  Chip chip;
};

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_WEIGHTFRAGMENTS_H
