//===- Recurrence.cpp - A recurrence, in vectors of channels --------------===//

#include "../Schedule/Recurrence.h"
#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

/// A task runs all tokens over a band of channels, whose state stays in L1.
void llm::scheduleRecurrence(KernelBuilder &b, RecurrenceOp op) {
  constexpr int64_t kBand = 16 * kLanes;
  int64_t channels = op.getNumChannels();
  Expr tokens = b.getView(op.getPositions()).sizes[0];
  Expr grain = getRowsPerTask(tokens * kBand);
  b.parallel(llvm::divideCeil(channels, kBand), grain, [&](Expr band) {
    Expr begin = band * kBand;
    Expr end = minimum(begin + kBand, channels);
    b.loop(0, tokens, 1, [&](Expr token) {
      TokenStep step(b, op, token);
      b.forRange(begin, end, channels, [&](Expr channel, int64_t lanes) {
        step.emit(step.load(channel, lanes), channel, lanes);
      });
    });
  });
}
