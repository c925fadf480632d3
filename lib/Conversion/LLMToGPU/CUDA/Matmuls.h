//===- Matmuls.h - Matmuls on tensor cores ----------------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_MATMULS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_MATMULS_H

#include "Inputs.h"

namespace mlir::llm::cuda {

/// Branches with one input, one scheme and as many matmuls each, which share
/// their code. A workgroup takes a share: some panels of one branch.
class Matmuls {
public:
  using Branch = MatmulKernel::Branch;

  Matmuls(Host host, const MatmulInput &input, ArrayRef<Branch> branches);

  /// The matmuls in a branch.
  int64_t getWidth() const { return std::ssize(branches[0].matmuls); }
  int64_t countShares(int64_t panels);
  Expr getTokens() const { return host.b.getView(input.tensor).sizes[0]; }
  bool hasSettledWeights();
  /// Passes the weights, the results and what the epilogues read.
  void addTo(Launch &launch);

  struct Share {
    Expr branch, firstPanel, lastPanel;
    /// For each matmul, the address of its matrix.
    Exprs matrices;
  };
  Share locate(ProgramBuilder &p, Expr number, int64_t panels);
  /// The address of a share's panel. The last repeats past the end.
  Expr getPanel(const Share &share, int64_t matmul, Expr::Operand panel) const;
  /// Emits `body` for each branch, and runs that of `share`.
  void forBranch(ProgramBuilder &p, const Share &share,
                 function_ref<void(Branch &)> body);

  Host host;
  Chip chip;
  MatmulInput input;
  WeightFragments weights;
  /// Whether tiles multiply 8-bit floats.
  bool usesFloat8;

  SmallVector<Branch> branches;
};

/// Matmuls that differ in their schemes, but take their input in one form.
using Siblings = MutableArrayRef<Matmuls>;
int64_t countShares(Siblings siblings, int64_t panels);

/// For few tokens, which are bound by memory. Siblings share a program.
void launchStreamed(Siblings siblings);
/// For many, which are bound by arithmetic.
void launchTiled(Siblings siblings);
/// Whether those programs fit in the device's workgroup memory.
bool canStream(const Matmuls &matmuls);
bool canTile(const Matmuls &matmuls);

} // namespace mlir::llm::cuda

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_CUDA_MATMULS_H
