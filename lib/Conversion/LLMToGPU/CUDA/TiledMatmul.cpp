//===- TiledMatmul.cpp - Matmuls of many tokens ---------------------------===//
//
// A workgroup owns a tile of results, and each warp some of its panels for all
// its tokens. Weights are the left operand, so they go from their codes to the
// tensor cores through registers alone. The packed input is the right operand.
//
//===----------------------------------------------------------------------===//

#include "../Epilogue.h"
#include "Matmuls.h"
#include "Ring.h"
#include "TensorCores.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

static constexpr int64_t kRows = PanelLayout::kRows;
static constexpr int64_t kStep = WeightFragments::kStep;
static constexpr int64_t kSlab = SharedTile::kSlab;
/// The most sums that a thread holds.
static constexpr int64_t kMaxSums = 128;

namespace {
struct Shape {
  /// The largest tile within `maxSums` that fits, if any.
  static std::optional<Shape> choose(const Matmuls &matmuls, int64_t maxSums);

  int64_t getInputBytes() const {
    return SharedTile::getBytes(tokens, slabs * kSlab);
  }
  int64_t getSlotBytes() const {
    return getInputBytes() + warps * streams * stageBytes;
  }

  int64_t warps, tokens;
  /// A warp's panels of each matmul, and of all.
  int64_t panels, streams;
  /// Of one panel in one stage.
  int64_t columns, stageBytes;
  int64_t slabs, stages, depth;
};

class TiledProgram {
public:
  TiledProgram(ProgramBuilder &p, Matmuls &matmuls, const Shape &shape,
               const PackedInput &packed);
  void build();

private:
  bool hasWholeStages() const {
    return shape.stages <= matmuls.weights.countWholeStages(shape.columns);
  }
  Ring::Kind getRingKind() const;
  Expr getWeights(Expr slot, int64_t stream) const;
  void fill(Expr stage);
  void multiply(Expr stage, MutableArrayRef<Exprs> sums);
  void multiplyFloat8(Expr stage, MutableArrayRef<Exprs> sums);
  void finish(Matmuls::Branch &branch, ArrayRef<Exprs> sums);

  ProgramBuilder &p;
  Matmuls &matmuls;
  const Shape &shape;
  const PackedInput &packed;
  Lanes lanes;
  Ring ring;
  TensorCores cores;
  Matmuls::Share share;
  Expr firstToken;
};
} // namespace

std::optional<Shape> Shape::choose(const Matmuls &matmuls, int64_t maxSums) {
  const WeightFragments &weights = matmuls.weights;
  Shape shape{};
  shape.warps = maxSums == kMaxSums ? matmuls.host.options.tileWarps : 4;
  auto getGranule = [&](int64_t multiple) {
    return weights.splitsBlocks(multiple) ? multiple
                                          : weights.getGranule(multiple);
  };
  shape.columns = getGranule(kSlab);
  // Longer stages give the copy engine fewer, larger runs.
  if (matmuls.chip.hasWarpgroups && shape.columns == kSlab &&
      getGranule(2 * kSlab) == 2 * kSlab &&
      weights.layout.scheme.getBits() < 8 &&
      matmuls.input.columns % (2 * kSlab) == 0)
    shape.columns *= 2;
  shape.slabs = matmuls.usesFloat8 ? 1 : shape.columns / kSlab;
  shape.stageBytes = weights.getBytes(shape.columns);
  shape.stages = llvm::divideCeilSigned(matmuls.input.columns, shape.columns);
  // Small tiles leave room for a second workgroup.
  int64_t budget = matmuls.chip.sharedBytes;
  if (shape.warps == 4 && matmuls.chip.hasWarpgroups)
    budget = budget / 2 - 1024;
  for (auto [panels, tokens] :
       {std::pair{2, 128}, {1, 128}, {1, 64}, {1, 32}}) {
    shape.panels = panels;
    shape.tokens = tokens;
    shape.streams = panels * matmuls.getWidth();
    shape.depth =
        std::min<int64_t>(budget / Ring::getBytes(1, shape.getSlotBytes()), 8);
    if (shape.streams * tokens / 2 <= maxSums &&
        shape.depth >= (tokens > 32 ? 3 : 2))
      return shape;
  }
  return std::nullopt;
}

TiledProgram::TiledProgram(ProgramBuilder &p, Matmuls &matmuls,
                           const Shape &shape, const PackedInput &packed)
    : p(p), matmuls(matmuls), shape(shape), packed(packed), lanes(p),
      ring(p, lanes, getRingKind(), shape.warps, shape.depth,
           shape.getSlotBytes()),
      cores(p, lanes, matmuls.chip.hasWarpgroups) {
  Window tokens = p.getRows();
  Expr tiles = ceilDiv(tokens.count, shape.tokens);
  firstToken = tokens.first + p.getGroup() % tiles * shape.tokens;
  share = matmuls.locate(p, p.getGroup() / tiles, shape.warps * shape.panels);
  share.firstPanel = share.firstPanel + lanes.warp * shape.panels;
}

Ring::Kind TiledProgram::getRingKind() const {
  if (!matmuls.chip.hasWarpgroups)
    return Ring::Lockstep;
  return hasWholeStages() ? Ring::Bulk : Ring::Chunked;
}

Expr TiledProgram::getWeights(Expr slot, int64_t stream) const {
  return slot + lanes.warp * (shape.streams * shape.stageBytes) +
         (shape.getInputBytes() + stream * shape.stageBytes);
}

/// A warp copies its own weights, and its part of the input.
void TiledProgram::fill(Expr stage) {
  SmallVector<Ring::Run> runs;
  Expr slot = ring.getSlot(stage);
  for (int64_t i = 0; i < shape.streams; ++i) {
    Expr panel = matmuls.getPanel(share, i / shape.panels, i % shape.panels);
    runs.append(matmuls.weights.getRuns(
        {getWeights(slot, i), stage, shape.columns}, panel, hasWholeStages()));
  }

  int64_t slabBytes = SharedTile::getBytes(shape.tokens, kSlab);
  Expr own = lanes.warp * (slabBytes / shape.warps);
  Expr start = advance(packed.getRow(p, firstToken), own);
  for (int64_t slab = 0; slab < shape.slabs; ++slab)
    runs.push_back(
        {slot + own + slab * slabBytes,
         advance(start, stage * shape.slabs + slab,
                 SharedTile::getBytes(PackedInput::kTileTokens, kSlab)),
         slabBytes / shape.warps});
  ring.fill(stage, p.index(shape.stages), runs);
}

/// Each step is dequantized while the tensor cores are at the one before.
void TiledProgram::multiply(Expr stage, MutableArrayRef<Exprs> sums) {
  Expr slot = ring.acquire(stage);
  TensorCores::Right right{
      {slot, shape.tokens}, /*isTransposed=*/false, p.index(0), shape.tokens};
  int64_t steps = shape.columns / kStep;
  if (!matmuls.chip.hasWarpgroups)
    fill(stage + (shape.depth - 1));
  for (int64_t step = 0; step < steps; ++step) {
    Exprs left(8 * shape.streams);
    for (int64_t stream = 0; stream < shape.streams; ++stream) {
      Exprs own = matmuls.weights.load(
          lanes, {getWeights(slot, stream), stage, shape.columns}, step);
      for (int64_t i = 0; i < 8; ++i)
        left[4 * (i / 4 * shape.streams + stream) + i % 4] = own[i];
    }
    cores.begin(left);
    for (int64_t half = 0; half < 2; ++half)
      cores.multiply(
          sums,
          ArrayRef(left).slice(4 * shape.streams * half, 4 * shape.streams),
          right, step * kStep + half * kFragment);
    cores.commit();
    // By now every warp has released the stage before.
    if (matmuls.chip.hasWarpgroups && step == 1)
      fill(stage + (shape.depth - 1));
    cores.wait(1);
    if (step == 0)
      p.branch(stage > 0, [&] { ring.release(stage - 1); });
  }
}

/// Each group is summed apart, both for its scale and since these products keep
/// fewer bits of a sum than f32 has.
void TiledProgram::multiplyFloat8(Expr stage, MutableArrayRef<Exprs> sums) {
  const WeightFragments &weights = matmuls.weights;
  Expr slot = ring.acquire(stage);
  bool isE4M3 = isa<Float8E4M3FNType>(weights.layout.scheme.getElementType());
  TensorCores::Right right{{slot, shape.tokens},
                           /*isTransposed=*/false,
                           p.index(0),
                           shape.tokens,
                           isE4M3 ? "e4m3.e4m3" : "e5m2.e4m3"};
  int64_t steps = shape.columns / kStep;
  for (int64_t stream = 0; stream < shape.streams; ++stream) {
    Expr block = getWeights(slot, stream);
    Exprs left, dots;
    for (int64_t step = 0; step < steps; ++step)
      left.append(weights.loadFloat8(lanes, block, step));
    Expr scales = weights.loadAffine(lanes, block, p.index(0)).scale;
    cores.begin(left);
    for (int64_t step = 0; step < steps; ++step)
      cores.multiply(dots, ArrayRef(left).slice(4 * step, 4), right,
                     step * kFragment);
    cores.commit();
    if (stream == shape.streams - 1)
      fill(stage + (shape.depth - 1));
    cores.wait(0, dots);
    for (auto [i, sum] : llvm::enumerate(sums[stream]))
      sum = multiplyAdd(dots[i], extractLane(scales, i / 2 % 2), sum);
    cores.pin(sums[stream]);
  }
  ring.release(stage);
}

void TiledProgram::build() {
  p.loop(0, shape.depth - 1, 1, [&](Expr stage) { fill(stage); });
  auto split = [&](ArrayRef<Expr> all) {
    int64_t count = shape.tokens / 2;
    return llvm::map_to_vector(llvm::seq(shape.streams), [&](int64_t stream) {
      return Exprs(all.slice(stream * count, count));
    });
  };
  Exprs all(shape.streams * shape.tokens / 2, p.splat(0, kScalar));
  all = p.loop(0, shape.stages, 1, all, [&](Expr stage, Exprs all) {
    SmallVector<Exprs> sums = split(all);
    matmuls.usesFloat8 ? multiplyFloat8(stage, sums) : multiply(stage, sums);
    all.clear();
    for (const Exprs &own : sums)
      all.append(own);
    return all;
  });
  cores.wait(0, all);
  matmuls.forBranch(
      p, share, [&](Matmuls::Branch &branch) { finish(branch, split(all)); });
  alignVectors(p);
}

void TiledProgram::finish(Matmuls::Branch &branch, ArrayRef<Exprs> sums) {
  // A lane has two adjacent outputs of each panel. The loads for a batch of
  // tokens all come before its stores, so that they are under way together.
  constexpr int64_t kBatch = 8;
  int64_t outputs = branch.getOutputs();
  int64_t width = outputs % 2 == 0 ? 2 : 1;
  Expr lastToken = p.getRows().first + p.getRows().count - 1;
  for (int64_t first = 0; first < shape.tokens / 4; first += kBatch) {
    SmallVector<std::function<void()>> stores;
    for (int64_t i = first; i < first + kBatch; ++i) {
      Expr token = firstToken + lanes.member * 2 + (i / 2 * 8 + i % 2);
      Expr factor = packed.getFactor(p, minimum(token, lastToken)).load();
      for (int64_t j = 0; j < 2 * shape.panels; j += width) {
        Expr output =
            (share.firstPanel + j / 2) * kRows + lanes.quad * 2 + j % 2;
        int64_t count = width == 2 ? 2 : kScalar;
        Epilogue epilogue(p, matmuls.host, branch, minimum(token, lastToken),
                          minimum(output, outputs - width), count);
        auto getSum = [=, this](size_t matmul) {
          return factor * gatherLanes(count, [&](int64_t row) {
                   return sums[matmul * shape.panels + j / 2]
                              [i / 2 * 4 + (j % 2 + row) * 2 + i % 2];
                 });
        };
        stores.push_back([=, this]() mutable {
          p.branch((token <= lastToken) & (output < outputs),
                   [&] { epilogue.finish(getSum); });
        });
      }
    }
    for (auto &emit : stores)
      emit();
  }
}

bool cuda::canTile(const Matmuls &matmuls) {
  return Shape::choose(matmuls, kMaxSums).has_value();
}

static void launchTiles(Matmuls &matmuls, PackedInput &packed) {
  Shape large = *Shape::choose(matmuls, kMaxSums);
  auto countTiles = [&](const Shape &shape, Expr tokens) {
    return ceilDiv(tokens, shape.tokens) *
           matmuls.countShares(shape.warps * shape.panels);
  };
  auto launch = [&](const Shape &shape, StringRef name) {
    Launch launch(matmuls.host, name, shape.warps * kWarp);
    launch.alignRows(PackedInput::kTileTokens);
    matmuls.addTo(launch);
    packed.addTo(launch);
    launch.run(
        matmuls.getTokens(),
        [&](Expr tokens, Expr) { return countTiles(shape, tokens); },
        [&](ProgramBuilder &p) {
          TiledProgram(p, matmuls, shape, packed).build();
        });
  };

  // Large tiles are faster only if they keep most multiprocessors busy.
  std::optional<Shape> small = Shape::choose(
      matmuls, kMaxSums / 4 * std::min<int64_t>(matmuls.getWidth(), 2));
  if (!small)
    return launch(large, "matmul_tiled");
  matmuls.host.b.branch(
      countTiles(large, matmuls.getTokens()) * 2 > matmuls.chip.multiprocessors,
      [&] { launch(large, "matmul_tiled"); },
      [&] { launch(*small, "matmul_tiled_small"); });
}

void cuda::launchTiled(Siblings siblings) {
  int64_t columns = 0;
  for (const Matmuls &matmuls : siblings) {
    Shape shape = *Shape::choose(matmuls, kMaxSums);
    columns = std::max(columns, shape.stages * shape.columns);
  }
  const Matmuls &lead = siblings.front();
  PackedInput packed(
      lead.host, lead.input, lead.weights,
      lead.usesFloat8 ? PackedInput::Float8Tiles : PackedInput::Tiles, columns);
  for (Matmuls &matmuls : siblings)
    launchTiles(matmuls, packed);
}
