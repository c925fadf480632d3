//===- Matmul.cpp - Matmuls that share an input ---------------------------===//
//
// Few tokens are bound by memory: a workgroup streams one panel of weights,
// with its threads spread along the sum. Many tokens are bound by arithmetic: a
// workgroup owns a tile of results and stages both operands in its memory.
// Either way weights are dequantized in registers, and the elementwise op that
// follows takes the sums from there.
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"
#include "Schedules.h"
#include "TileProduct.h"

using namespace mlir;
using namespace mlir::llm;
using Branch = MatmulKernel::Branch;

static constexpr int64_t kRows = PanelLayout::kRows;
/// Up to this many tokens, each streams the weights for itself.
static constexpr int64_t kMaxStreamedTokens = 4;

namespace {
class BranchLaunch {
public:
  BranchLaunch(Host host, Branch &branch, const View &input, StringRef name);
  void runStreamed(Expr tokens);
  void runTiled(Expr tokens);

private:
  void buildTiled(ProgramBuilder &p, TileProduct &product);

  Host host;
  Branch &branch;
  Chunks chunks;
  Launch launch;
  size_t input;
};
} // namespace

BranchLaunch::BranchLaunch(Host host, Branch &branch, const View &inputView,
                           StringRef name)
    : host(host), branch(branch),
      chunks(branch.matmuls[0].getWeight().getType()), launch(host, name) {
  addBranch(launch, host, branch, Extent::Table);
  input = launch.add(inputView, Extent::Rows, false);
}

void BranchLaunch::runStreamed(Expr tokens) {
  // Four threads take the rows of a panel, and the others further chunks.
  constexpr int64_t kQuads = kRows / 4;
  auto countGroups = [](Expr tokens, Expr panels) { return tokens * panels; };
  launch.run(tokens, countGroups, [&](ProgramBuilder &p) {
    Window window = p.getRows();
    Expr group = p.getGroup(), thread = p.getSummingThread();
    Expr token = window.first + group % window.count;
    Expr firstOutput = (p.getTable().first + group / window.count) * kRows;
    Expr row = firstOutput + thread % kQuads * 4;
    Pointer inputs = p.getBuffer(input).at(token);

    Exprs zeros(branch.matmuls.size(), p.splat(0, 4));
    auto addChunk = [&](Expr chunk, Exprs sums) {
      // The last value is the sum of the inputs, which offsets multiply.
      Exprs initial = zeros;
      initial.push_back(p.splat(0, kScalar));
      Exprs dots =
          p.loop(0, chunks.getQuads(), 1, initial, [&](Expr i, Exprs dots) {
            Expr quad = chunk * chunks.getQuads() + i;
            Exprs values = llvm::map_to_vector(llvm::seq(4), [&](int column) {
              return loadInput(chunks, inputs, quad * 4 + column);
            });
            for (auto [op, dot] : llvm::zip_first(branch.matmuls, dots)) {
              Exprs weights =
                  chunks.loadQuad(p.getView(op.getWeight()), row, 4, quad);
              for (auto [value, weight] : llvm::zip_equal(values, weights))
                dot = multiplyAdd(value, weight, dot);
            }
            if (chunks.layout.scheme.hasOffsets())
              for (Expr value : values)
                dots.back() = dots.back() + value;
            return dots;
          });
      for (auto [op, dot, sum] : llvm::zip_first(branch.matmuls, dots, sums)) {
        Affine affine =
            chunks.loadAffine(p.getView(op.getWeight()), row, 4, chunk);
        sum = multiplyAdd(dot, affine.scale, sum);
        if (chunks.layout.scheme.hasOffsets())
          sum = multiplyAdd(-dots.back(), affine.offset, sum);
      }
      return sums;
    };
    Exprs lanes;
    for (Expr sum : p.loop(thread / kQuads, chunks.getCount(),
                           kThreads / kQuads, zeros, addChunk))
      for (int64_t lane = 0; lane < 4; ++lane)
        lanes.push_back(extractLane(sum, lane));

    auto getTotal = p.sumOverGroup(lanes, kQuads);
    Expr output = firstOutput + thread;
    Expr isResult = thread < kRows;
    p.branch(isResult & (output < branch.getOutputs()), [&] {
      Epilogue(p, host, branch, token, output, kScalar)
          .finish([&](size_t matmul) {
            Expr quad = thread / 4;
            return getTotal(quad, thread % 4 + 4 * matmul);
          });
    });
  });
}

void BranchLaunch::buildTiled(ProgramBuilder &p, TileProduct &product) {
  Window tokens = p.getRows(), panels = p.getTable();
  Expr group = p.getGroup(), tiles = ceilDiv(tokens.count, Tile::kTokens);
  Tile tile;
  tile.firstToken = tokens.first + group % tiles * Tile::kTokens;
  tile.lastToken = tokens.first + tokens.count - 1;
  tile.firstOutput = panels.first * kRows;
  tile.firstOutput = tile.firstOutput + group / tiles * Tile::kOutputs;
  tile.lastOutput =
      minimum((panels.first + panels.count) * kRows, branch.getOutputs()) - 1;

  SmallVector<Exprs> sums;
  for (QuantizedMatmulOp op : branch.matmuls)
    sums.push_back(
        product.multiply(tile, p.getBuffer(input), p.getView(op.getWeight())));

  p.loop(0, Tile::kSums, 1, [&](Expr i) {
    auto [inTokens, inOutputs] = Tile::locateSum(p.getThread(), i);
    Expr token = tile.firstToken + inTokens,
         output = tile.firstOutput + inOutputs;
    Expr isToken = token <= tile.lastToken;
    p.branch(isToken & (output <= tile.lastOutput), [&] {
      Epilogue(p, host, branch, token, output, kScalar)
          .finish([&](size_t matmul) { return selectAmong(i, sums[matmul]); });
    });
  });
}

void BranchLaunch::runTiled(Expr tokens) {
  // The sizes of NVIDIA and AMD, and of Intel and software devices.
  for (int64_t size : {16, 8})
    if (canUseMatrices(host.gpu, chunks, size))
      launch.addAlternative(size, [this, size](ProgramBuilder &p) {
        buildTiled(p, *createMatrixProduct(p, chunks, size));
      });
  auto countGroups = [](Expr tokens, Expr panels) {
    Expr tiles = ceilDiv(tokens, Tile::kTokens);
    return tiles * ceilDiv(panels * kRows, Tile::kOutputs);
  };
  launch.run(tokens, countGroups, [&](ProgramBuilder &p) {
    buildTiled(p, *createScalarProduct(p, chunks));
  });
}

void llm::launchMatmuls(Host host, ArrayRef<Operation *> ops) {
  KernelBuilder &b = host.b;
  MatmulKernel kernel(ops);
  Expr tokens = b.getView(ops.back()->getResult(0)).sizes[0];
  if (succeeded(launchMatmulsOnTensorCores(host, kernel, tokens)))
    return;
  for (Operation *op : kernel.prologue)
    launchRowOp(host, op, tokens);

  // Activations are rounded in the groups of the weights.
  DenseMap<int64_t, View> inputs;
  for (Branch &branch : kernel.branches) {
    QuantizedMatmulOp lead = branch.matmuls[0];
    auto [entry, isNew] = inputs.try_emplace(
        lead.getWeight().getType().getScheme().getGroupSize());
    View &input = entry->second;
    if (isNew)
      input = lead.getActivations() == Activations::Int8
                  ? launchActivationRounding(host, lead, tokens)
                  : b.getView(lead.getInput());
    b.branch(
        tokens <= kMaxStreamedTokens,
        [&] {
          BranchLaunch(host, branch, input, "matmul_streamed")
              .runStreamed(tokens);
        },
        [&] {
          BranchLaunch(host, branch, input, "matmul_tiled").runTiled(tokens);
        });
  }
}
