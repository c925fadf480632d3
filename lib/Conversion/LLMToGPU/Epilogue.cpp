//===- Epilogue.cpp - What becomes of a matmul's sums ---------------------===//

#include "Epilogue.h"

#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

void llm::addBranch(Launch &launch, Host host, MatmulKernel::Branch &branch,
                    Extent weights) {
  for (QuantizedMatmulOp op : branch.matmuls)
    launch.read(op.getWeight(), weights);
  for (QuantizedMatmulOp op : branch.matmuls)
    if (host.b.isBound(op))
      launch.write(op, Extent::Rows);
  if (branch.epilogue)
    launch.addOperands(branch.epilogue);
}

Epilogue::Epilogue(ProgramBuilder &p, Host host, MatmulKernel::Branch &branch,
                   Expr token, Expr output, int64_t lanes)
    : p(p), host(host), branch(branch), token(token), output(output),
      lanes(lanes) {
  linalg::GenericOp op = branch.epilogue;
  if (!op)
    return;
  for (OpOperand *operand : op.getDpsInputOperands()) {
    Value input = operand->get();
    if (op.payloadUsesValueFromOperand(operand) && p.isBound(input) &&
        !input.getDefiningOp<QuantizedMatmulOp>() &&
        op.getMatchingIndexingMap(operand).isIdentity() &&
        llvm::count(input.getUsers(), op) == 1)
      loaded.emplace_back(input,
                          p.getView(input).at({token, output}).load(lanes));
  }
}

void Epilogue::finish(function_ref<Expr(size_t)> getSum) const {
  for (auto [i, op] : llvm::enumerate(branch.matmuls)) {
    Expr sum = getSum(i);
    p.scalars.map(op.getResult(), Value(sum));
    if (p.isBound(op))
      p.getView(op).at({token, output}).store(sum);
  }
  if (!branch.epilogue)
    return;
  importScalars(p, host, branch.epilogue);
  for (auto [input, value] : loaded)
    p.scalars.map(input, Value(value));
  emitElement(p, branch.epilogue, {token, output}, lanes);
  for (auto [input, value] : loaded)
    p.scalars.erase(input);
}
