//===- FlashRows.cpp - The online softmax of a warp's rows ----------------===//

#include "FlashRows.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;
using State = FlashRows::State;

Exprs State::flatten() const {
  return llvm::to_vector(llvm::concat<const Expr>(max, sum, weighted, weights));
}

State State::withValues(ArrayRef<Expr> values) const {
  State state = *this;
  for (auto [own, value] :
       llvm::zip_equal(llvm::concat<Expr>(state.max, state.sum, state.weighted,
                                          state.weights),
                       values))
    own = value;
  return state;
}

FlashRows::FlashRows(ProgramBuilder &p, AttentionOp op, const Lanes &lanes,
                     ArrayRef<Row> rows)
    : rows(rows), p(p), op(op), lanes(lanes) {
  int64_t size = op.getType().getDimSize(2);
  queries.assign(size / 4, Expr::constant(p, p.getI32Type(), 0));
  for (auto [number, row] : llvm::enumerate(rows)) {
    Pointer own =
        p.getView(op.getQuery()).at({row.token, row.head, lanes.member * 2});
    Exprs pairs;
    Expr maxima = p.splat(0, 2);
    for (int64_t element = 0; element < size; element += 8) {
      pairs.push_back((own + element).load(2).toF32());
      maxima = larger(maxima, magnitude(pairs.back()));
    }
    Scaling range(
        reduceLanes(extractLane(foldLanes(maxima, 1, larger), 0), 4, larger));
    inverseScales.push_back(range.inverse);
    for (auto [i, pair] : llvm::enumerate(pairs))
      queries[2 * i + number] =
          toRegister((pair * range.scale).to(p.getF16Type()));
  }
}

State FlashRows::getInitialState(int64_t columns) const {
  Expr zero = p.splat(0, kScalar);
  return {Exprs(rows.size(), zero.like(kInitialMaxScore)),
          Exprs(rows.size(), zero), Exprs(columns / 2, zero), /*weights=*/{}};
}

Exprs FlashRows::weigh(State &state, Exprs &dots, Expr firstKey,
                       Expr hidesSome) const {
  // A positive scale keeps the order of scores, so it joins the exponent's own
  // factor, and a weight takes two instructions.
  bool isLinear = !op.getSoftCap() && op.getScoreScale() > 0;
  if (!isLinear)
    for (auto [i, dot] : llvm::enumerate(dots))
      if (isLive(i))
        dot = computeScore(op, dot * inverseScales[i / 2 % 2]);

  dots = p.branch(hidesSome, dots, [&] {
    Exprs visible = dots;
    Expr ownKey = firstKey + lanes.member * 2;
    for (auto [i, dot] : llvm::enumerate(visible))
      if (isLive(i))
        dot = select(isKeyVisible(op, rows[i / 2 % 2].position - ownKey,
                                  ownKey.like(i / 4 * 8 + i % 2)),
                     dot, kHiddenScore);
    return visible;
  });

  Exprs corrections;
  for (size_t row = 0; row < rows.size(); ++row) {
    Expr factor = p.splat(std::numbers::log2e, kScalar);
    if (isLinear)
      factor = computeScore(op, inverseScales[row]) * factor;
    SmallVector<Expr *> own;
    for (size_t i = 2 * row; i < dots.size(); i += 4)
      own.append({&dots[i], &dots[i + 1]});
    // Four chains keep the pipelines full.
    auto fold = [&](function_ref<Expr(Expr, Expr)> combine) {
      Exprs chains;
      for (auto [i, value] : llvm::enumerate(own)) {
        if (i < 4)
          chains.push_back(*value);
        else
          chains[i % 4] = combine(chains[i % 4], *value);
      }
      Expr low = combine(chains[0], chains[1]);
      return combine(low, combine(chains[2], chains[3]));
    };

    Expr max =
        larger(state.max[row], reduceLanes(fold(larger), 4, larger) * factor);
    corrections.push_back(approximateExp2(state.max[row] - max));
    for (Expr *dot : own)
      *dot = approximateExp2(multiplyAdd(*dot, factor, -max));
    state.max[row] = max;
    state.sum[row] =
        multiplyAdd(state.sum[row], corrections[row], fold(std::plus<Expr>()));
  }
  return corrections;
}

void FlashRows::update(State &state, ArrayRef<Expr> corrections,
                       ArrayRef<Expr> weights) const {
  for (auto [i, sum] : llvm::enumerate(state.weighted))
    if (isLive(i) && !state.weights.empty())
      sum = sum * corrections[i / 2 % 2];
  // The sums of two runs of 8 keys are laid out as one left operand is.
  state.weights.clear();
  for (size_t i = 0; i < weights.size(); i += 2)
    state.weights.push_back(isLive(i) ? packHalves(weights[i], weights[i + 1])
                                      : Expr::constant(p, p.getI32Type(), 0));
}
