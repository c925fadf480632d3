//===- Recurrence.cpp - A recurrence, with a thread for each channel ------===//

#include "../Schedule/Recurrence.h"
#include "Schedules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::llm;

/// The old variables of `step`. A thread still has those that it stored last,
/// in `heldPage`, so only a change of sequence waits for memory.
static Exprs recall(ProgramBuilder &p, TokenStep &step, Expr channel,
                    Expr heldPage, ArrayRef<Expr> held) {
  SmallVector<Type> types(held.size(), p.getF32Type());
  auto choice = scf::IfOp::create(p, types, equal(step.from, heldPage),
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(p);
  p.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(p, llvm::to_vector_of<Value>(held));
  p.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(p,
                       llvm::to_vector_of<Value>(step.load(channel, kScalar)));
  return llvm::map_to_vector(choice.getResults(),
                             [&](Value result) { return p.wrap(result); });
}

void llm::launchRecurrence(Host host, RecurrenceOp op) {
  Launch launch(host, "recurrence");
  // A token reads one page and writes another, so the state has no windows.
  launch.write(op.getNewState(), Extent::Whole);
  for (Value output : op.getOutputs())
    launch.write(output, Extent::Rows);
  for (Value input : op.getInputs())
    launch.read(input, cast<ShapedType>(input.getType()).getRank() == 2
                           ? Extent::Rows
                           : Extent::Whole);
  launch.read(op.getPageTable());
  launch.read(op.getSequences());
  launch.read(op.getPositions());

  auto runChannel = [&](ProgramBuilder &p, Expr channel) {
    Window rows = p.getRows();
    Exprs initial(op.getNumVariables(), p.splat(0, kScalar));
    initial.push_back(p.index(-1));
    p.loop(rows.first, rows.first + rows.count, 1, initial,
           [&](Expr token, Exprs held) {
             TokenStep step(p, op, token);
             Expr heldPage = held.pop_back_val();
             held = step.emit(recall(p, step, channel, heldPage, held), channel,
                              kScalar);
             held.push_back(step.to);
             return held;
           });
  };
  int64_t channels = op.getNumChannels();
  launch.run(
      host.b.getView(op.getPositions()).sizes[0],
      [&](Expr, Expr) { return ceilDiv(host.b.index(channels), kThreads); },
      [&](ProgramBuilder &p) {
        Expr first = p.getGroup() * kThreads;
        Expr channel = first + p.getThread();
        p.branch(channel < channels, [&] { runChannel(p, channel); });
      });
}
