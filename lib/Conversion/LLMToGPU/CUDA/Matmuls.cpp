//===- Matmuls.cpp - Matmuls on tensor cores ------------------------------===//

#include "Matmuls.h"

#include "../../Schedule/NormOperand.h"
#include "../Epilogue.h"
#include "../Schedules.h"
#include "TensorCores.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;
using Branch = MatmulKernel::Branch;

/// A thread's registers hold its part of a token up to this size.
static constexpr int64_t kMaxColumns = 65536;

static int64_t countPanels(Branch &branch) {
  return llvm::divideCeilSigned(branch.getOutputs(), PanelLayout::kRows);
}

Matmuls::Matmuls(Host host, const MatmulInput &input, ArrayRef<Branch> branches)
    : host(host), chip(host), input(input),
      weights(QuantizedMatmulOp(branches[0].matmuls[0]).getWeight().getType(),
              chip),
      branches(branches) {
  SchemeAttr scheme = weights.layout.scheme;
  TypeAttr products = LLMDialect::ProductTypeAttrHelper(scheme.getContext())
                          .getAttr(branches[0].matmuls[0]);
  // A stage is then one group, and one slab of the input.
  usesFloat8 = chip.hasWarpgroups && !products.getValue().isF16() &&
               !scheme.isInteger() &&
               scheme.getGroupSize() == SharedTile::kRowBytes;
}

int64_t Matmuls::countShares(int64_t panels) {
  return llvm::sum_of(llvm::map_range(branches, [&](Branch &branch) {
    return llvm::divideCeilSigned(countPanels(branch), panels);
  }));
}

int64_t cuda::countShares(Siblings siblings, int64_t panels) {
  return llvm::sum_of(llvm::map_range(
      siblings, [&](Matmuls &matmuls) { return matmuls.countShares(panels); }));
}

bool Matmuls::hasSettledWeights() {
  if (input.norm && !host.isSettled(getStoredVector(input.norm.getWeight())))
    return false;
  return llvm::all_of(branches, [&](Branch &branch) {
    return llvm::all_of(branch.matmuls, [&](QuantizedMatmulOp op) {
      return host.isSettled(op.getWeight());
    });
  });
}

void Matmuls::addTo(Launch &launch) {
  for (Branch &branch : branches)
    addBranch(launch, host, branch, Extent::Address);
}

Matmuls::Share Matmuls::locate(ProgramBuilder &p, Expr number, int64_t panels) {
  Exprs chosen;
  int64_t first = 0;
  for (auto [i, branch] : llvm::enumerate(branches)) {
    Exprs own{p.index(i), (number - first) * panels,
              p.index(countPanels(branch) - 1)};
    for (QuantizedMatmulOp op : branch.matmuls)
      own.push_back(getAddress(p.getView(op.getWeight()).base));
    for (auto [value, earlier] : llvm::zip(own, chosen))
      value = select(number >= first, value, earlier);
    chosen = own;
    first += llvm::divideCeilSigned(countPanels(branch), panels);
  }
  return {chosen[0], chosen[1], chosen[2], Exprs(llvm::drop_begin(chosen, 3))};
}

Expr Matmuls::getPanel(const Share &share, int64_t matmul,
                       Expr::Operand panel) const {
  return advance(share.matrices[matmul],
                 minimum(share.firstPanel + panel, share.lastPanel),
                 weights.layout.getPanelBytes());
}

void Matmuls::forBranch(ProgramBuilder &p, const Share &share,
                        function_ref<void(Branch &)> body) {
  if (branches.size() == 1)
    return body(branches[0]);
  for (auto [i, branch] : llvm::enumerate(branches))
    p.branch(equal(share.branch, i), [&] { body(branch); });
}

LogicalResult llm::launchMatmulsOnTensorCores(Host host, MatmulKernel &kernel,
                                              Expr tokens) {
  KernelBuilder &b = host.b;
  QuantizedMatmulOp lead = kernel.branches[0].matmuls[0];
  QuantizedType type = lead.getWeight().getType();
  if (!host.usesTensorCores(lead) ||
      lead.getActivations() != Activations::F32 ||
      type.getColumns() > kMaxColumns)
    return failure();

  MatmulInput input{lead.getInput(), nullptr, type.getColumns()};
  auto norm = input.tensor.getDefiningOp<RmsNormOp>();
  if (norm && !b.isBound(norm))
    input = {norm.getInput(), norm, type.getColumns()};

  llvm::MapVector<std::pair<size_t, SchemeAttr>, SmallVector<Branch>> alike;
  for (Branch &branch : kernel.branches) {
    SchemeAttr scheme = branch.matmuls[0].getWeight().getType().getScheme();
    if (!WeightFragments::supports(scheme))
      return failure();
    alike[{branch.matmuls.size(), scheme}].push_back(branch);
  }
  using Form = std::tuple<int64_t, WeightFragments::Order, bool>;
  std::map<Form, SmallVector<Matmuls, 1>> byForm;
  for (auto &[key, branches] : alike) {
    Matmuls matmuls(host, input, branches);
    if (!canStream(matmuls))
      return failure();
    byForm[{matmuls.getWidth(), matmuls.weights.getOrder(), matmuls.usesFloat8}]
        .push_back(matmuls);
  }

  for (Operation *op : kernel.prologue)
    if (op != input.norm)
      launchRowOp(host, op, tokens);
  for (Siblings siblings : llvm::make_second_range(byForm)) {
    if (!llvm::all_of(siblings, canTile)) {
      launchStreamed(siblings);
      continue;
    }

    b.branch(
        tokens <= host.options.streamedTokens,
        [&] { launchStreamed(siblings); }, [&] { launchTiled(siblings); });
  }
  return success();
}
