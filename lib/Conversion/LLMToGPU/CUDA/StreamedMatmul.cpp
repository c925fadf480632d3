//===- StreamedMatmul.cpp - Matmuls of few tokens -------------------------===//
//
// A workgroup takes a few panels, and its warps take turns along their columns.
// Each warp streams its stages through a ring of its own, which it starts to
// fill while the program before is still running. A single token is rounded
// here, each warp doing the columns that it needs; more come packed.
//
//===----------------------------------------------------------------------===//

#include "../Epilogue.h"
#include "Matmuls.h"
#include "Ring.h"
#include "StreamShape.h"
#include "TensorCores.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

static constexpr int64_t kRows = PanelLayout::kRows;
static constexpr int64_t kStep = WeightFragments::kStep;
static constexpr int64_t kWidth = WeightFragments::kLaneColumns;
/// The tokens of one product, and of one workgroup.
static constexpr int64_t kProductTokens = 8, kMaxTokens = 16;
using Shape = StreamShape;

namespace {
class StreamedProgram {
public:
  /// `number` counts the workgroups that `matmuls` has.
  StreamedProgram(ProgramBuilder &p, Matmuls &matmuls, const Shape &shape,
                  const PackedInput *packed, Expr memory, Expr number);
  void build();

private:
  Expr getSlot(Expr turn) {
    return ring + turn % shape.depth * (shape.streams * shape.stageBytes);
  }
  Expr getStage(Expr turn) { return turn * shape.warps + lanes.warp; }
  WeightFragments::Stage getWeights(Expr turn, int64_t stream) {
    return {getSlot(turn) + stream * shape.stageBytes, getStage(turn),
            shape.columns};
  }
  int64_t countProducts() {
    return llvm::divideCeilSigned(shape.tokens, kProductTokens);
  }
  void fill(Expr turn);
  void roundToken(InputChunks &chunks);
  Exprs loadInputs(Expr turn);
  Exprs multiply(Expr turn, Exprs sums, ArrayRef<Expr> inputs);
  void finish(ArrayRef<Expr> sums);

  ProgramBuilder &p;
  Matmuls &matmuls;
  const Shape &shape;
  const PackedInput *packed;
  Lanes lanes;
  Matmuls::Share share;
  Expr firstToken, lastToken, memory, ring;
  /// For a single token, what its warp's sums are multiplied by, and the warp's
  /// part of its squares.
  Expr inverseScale, squares;
  /// If a thread has only one result, its residual is loaded ahead of the sums.
  std::optional<Epilogue> early;
};
} // namespace

StreamedProgram::StreamedProgram(ProgramBuilder &p, Matmuls &matmuls,
                                 const Shape &shape, const PackedInput *packed,
                                 Expr memory, Expr number)
    : p(p), matmuls(matmuls), shape(shape), packed(packed), lanes(p),
      memory(memory), ring(memory + lanes.warp * shape.getWarpBytes()) {
  firstToken = lastToken = p.getRows().first;
  if (packed) {
    Expr count = p.getRows().count, blocks = ceilDiv(count, shape.tokens);
    lastToken = firstToken + count - 1;
    firstToken = firstToken + number % blocks * shape.tokens;
    number = number / blocks;
  }
  share = matmuls.locate(p, number, shape.panels);
}

void StreamedProgram::fill(Expr turn) {
  const WeightFragments &weights = matmuls.weights;
  bool isWhole = shape.countStages() <= weights.countWholeStages(shape.columns);
  for (int64_t i = 0; i < shape.streams; ++i) {
    Expr panel = matmuls.getPanel(share, i / shape.panels, i % shape.panels);
    for (const Ring::Run &run :
         weights.getRuns(getWeights(turn, i), panel, isWhole))
      copyChunks(p, lanes, run);
  }
}

void StreamedProgram::roundToken(InputChunks &chunks) {
  chunks.load(firstToken);
  Scaling range(reduceLanes(chunks.max, kWarp, larger));
  inverseScale = range.inverse;
  squares = reduceLanes(chunks.squares, kWarp, std::plus<Expr>());
  for (int64_t i = 0; i < shape.getLaneChunks(); ++i) {
    Exprs registers = chunks.round(i, range.scale, matmuls.weights);
    store(ring + shape.getRingBytes() + (lanes.lane + i * kWarp) * kChunk,
          gatherLanes(4, [&](int64_t lane) { return registers[lane]; }));
  }
}

/// For each step of a turn and each 8 tokens, a vector of 4 registers.
Exprs StreamedProgram::loadInputs(Expr turn) {
  Exprs rows;
  if (packed) {
    for (int64_t i = 0; i < countProducts(); ++i) {
      Expr token =
          minimum(firstToken + lanes.quad + i * kProductTokens, lastToken);
      rows.push_back(
          advance(packed->getRow(p, token), getStage(turn), 2 * shape.columns));
    }
  } else {
    rows.push_back(ring + shape.getRingBytes() + turn * (2 * shape.columns));
  }
  Exprs inputs;
  for (int64_t column = 0; column < shape.columns; column += kStep)
    for (Expr row : rows)
      inputs.push_back(load(advance(row, lanes.member, kChunk) + 2 * column,
                            p.getI32Type(), 4));
  return inputs;
}

/// `sums` has 4 for each stream and each 8 tokens.
Exprs StreamedProgram::multiply(Expr turn, Exprs sums, ArrayRef<Expr> inputs) {
  int64_t products = countProducts();
  for (int64_t step = 0; step < shape.columns / kStep; ++step) {
    for (int64_t stream = 0; stream < shape.streams; ++stream) {
      Exprs left = matmuls.weights.load(lanes, getWeights(turn, stream), step);
      for (int64_t i = 0; i < 2 * products; ++i) {
        auto [half, product] = std::div(i, products);
        Expr right = inputs[step * products + product];
        multiplyFragments(
            MutableArrayRef(sums).slice(4 * (stream * products + product), 4),
            ArrayRef(left).slice(4 * half, 4),
            {extractLane(right, 2 * half), extractLane(right, 2 * half + 1)});
      }
    }
  }
  return sums;
}

void StreamedProgram::build() {
  const Chip &chip = matmuls.chip;
  bool startsEarly = matmuls.hasSettledWeights();
  int64_t trigger = shape.turns - shape.depth;
  if (!startsEarly)
    waitForPrevious(p, chip);
  p.loop(0, shape.depth, 1, [&](Expr turn) {
    fill(turn);
    commitCopies(p);
  });
  if (trigger == 0)
    startNext(p, chip);

  std::optional<InputChunks> chunks;
  if (!packed) {
    Exprs firsts;
    for (int64_t i = 0; i < shape.getLaneChunks(); ++i) {
      Expr own = (lanes.lane + i * kWarp) * kWidth;
      firsts.push_back(getStage(own / shape.columns) * shape.columns +
                       own % shape.columns);
    }
    chunks.emplace(p, matmuls.input, firsts);
  }
  if (startsEarly)
    waitForPrevious(p, chip);

  if (!packed && matmuls.branches.size() == 1 &&
      shape.panels * kRows <= shape.warps * kWarp) {
    Matmuls::Branch &branch = matmuls.branches[0];
    Expr output = share.firstPanel * kRows + lanes.thread;
    early.emplace(p, matmuls.host, branch, firstToken,
                  minimum(output, branch.getOutputs() - 1), kScalar);
  }

  // Packed inputs come from the device's memory, so they load a turn ahead.
  size_t count = 4 * shape.streams * countProducts();
  Exprs state(count, p.splat(0, kScalar));
  if (packed)
    state.append(loadInputs(p.index(0)));
  else
    roundToken(*chunks);
  state = p.loop(0, shape.turns, 1, state, [&](Expr turn, const Exprs &state) {
    Exprs ahead;
    if (packed)
      ahead = loadInputs(minimum(turn + 1, shape.turns - 1));
    waitForCopies(p, shape.depth - 1);
    syncWarp(p);
    Exprs sums = multiply(turn, Exprs(ArrayRef(state).take_front(count)),
                          packed ? Exprs(llvm::drop_begin(state, count))
                                 : loadInputs(turn));
    syncWarp(p);
    p.branch(turn + shape.depth < shape.turns,
             [&] { fill(turn + shape.depth); });
    commitCopies(p);
    // The next program's loads then queue right behind the last of these.
    if (trigger > 0)
      p.branch(equal(turn, trigger - 1), [&] { startNext(p, chip); });
    sums.append(ahead);
    return sums;
  });
  finish(ArrayRef(state).take_front(count));
  alignVectors(p);
}

/// Adds up the warps' sums, which pass through memory as `[token, stream,
/// row]`.
void StreamedProgram::finish(ArrayRef<Expr> sums) {
  int64_t tokenBytes = shape.streams * kRows * 4;
  int64_t squaresOffset = shape.tokens * tokenBytes;
  for (int64_t i = 0; i < std::ssize(sums) / 2; ++i) {
    auto [fragment, odd] = std::div(i, int64_t{2});
    auto [stream, product] = std::div(fragment, countProducts());
    Expr token = lanes.member * 2 + (product * kProductTokens + odd);
    Expr pair = gatherLanes(
        2, [&](int64_t row) { return sums[4 * fragment + 2 * row + odd]; });
    p.branch(token < shape.tokens, [&] {
      store(ring + token * tokenBytes + lanes.quad * 8 + stream * kRows * 4,
            packed ? pair : pair * inverseScale);
    });
  }
  if (!packed)
    p.branch(equal(lanes.lane, 0),
             [&] { store(ring + squaresOffset, squares); });

  auto addWarps = [&](Expr offset) {
    Expr sum = p.splat(0, kScalar);
    for (int64_t warp = 0; warp < shape.warps; ++warp)
      sum = sum +
            load(memory + offset + warp * shape.getWarpBytes(), p.getF32Type());
    return sum;
  };
  int64_t rows = shape.panels * kRows;
  p.barrier();
  matmuls.forBranch(p, share, [&](Matmuls::Branch &branch) {
    Expr items = minimum(lastToken - firstToken + 1, shape.tokens) * rows;
    p.loop(lanes.thread, items, shape.warps * kWarp, [&](Expr item) {
      Expr token = firstToken + item / rows;
      Expr output = share.firstPanel * kRows + item % rows;
      p.branch(output < branch.getOutputs(), [&] {
        Epilogue epilogue =
            early ? *early
                  : Epilogue(p, matmuls.host, branch, token, output, kScalar);
        Expr factor =
            packed
                ? packed->getFactor(p, token).load()
                : matmuls.input.getNormFactor(addWarps(p.index(squaresOffset)));
        epilogue.finish([&](size_t matmul) {
          Expr offset = (item % rows + matmul * rows) * 4;
          return addWarps(item / rows * tokenBytes + offset) * factor;
        });
      });
    });
  });
}

/// Each sibling has a run of the workgroups.
static void launch(Siblings siblings, int64_t tokens, PackedInput *packed) {
  SmallVector<Shape> shapes = chooseShapes(siblings, tokens);
  Matmuls &lead = siblings.front();
  Launch launch(lead.host, "matmul_streamed" + std::to_string(tokens),
                shapes[0].warps * kWarp);
  for (Matmuls &matmuls : siblings)
    matmuls.addTo(launch);
  if (packed)
    packed->addTo(launch);
  else
    lead.input.addTo(launch);

  auto countGroups = [&](Expr count, Siblings some) {
    return ceilDiv(count, tokens) * countShares(some, shapes[0].panels);
  };
  auto build = [&](ProgramBuilder &p) {
    auto sizes = llvm::map_to_vector(shapes, std::mem_fn(&Shape::getBytes));
    Expr memory = allocateBytes(p, *llvm::max_element(sizes));
    Expr count = packed ? p.getRows().count : p.index(1);
    for (size_t i = 0; i < siblings.size(); ++i) {
      Expr first = countGroups(count, siblings.take_front(i));
      Expr end = countGroups(count, siblings.take_front(i + 1));
      Expr group = p.getGroup();
      auto buildOne = [&] {
        StreamedProgram(p, siblings[i], shapes[i], packed, memory,
                        group - first)
            .build();
      };
      if (siblings.size() == 1)
        buildOne();
      else
        p.branch(Window{first, end - first}.contains(group), buildOne);
    }
  };
  launch.run(
      lead.getTokens(),
      [&](Expr count, Expr) { return countGroups(count, siblings); }, build);
}

bool cuda::canStream(const Matmuls &matmuls) {
  return Shape(matmuls, kMaxTokens, 1, matmuls.host.options.streamWarps)
      .fits(matmuls.chip);
}

void cuda::launchStreamed(Siblings siblings) {
  // More than this would not fit in a lane's registers.
  constexpr int64_t kMaxLaneChunks = 16;
  Matmuls &lead = siblings.front();
  KernelBuilder &b = lead.host.b;
  auto launchPacked = [&] {
    int64_t columns = 0;
    for (int64_t tokens : {kProductTokens, kMaxTokens})
      for (const Shape &shape : chooseShapes(siblings, tokens))
        columns = std::max(columns, shape.countStages() * shape.columns);
    PackedInput packed(lead.host, lead.input, lead.weights, PackedInput::Rows,
                       columns);
    b.branch(
        lead.getTokens() <= kProductTokens,
        [&] { launch(siblings, kProductTokens, &packed); },
        [&] { launch(siblings, kMaxTokens, &packed); });
  };

  for (const Shape &single : chooseShapes(siblings, 1))
    if (!single.fits(lead.chip) || single.getLaneChunks() > kMaxLaneChunks)
      return launchPacked();
  b.branch(
      equal(lead.getTokens(), 1), [&] { launch(siblings, 1, nullptr); },
      launchPacked);
}
