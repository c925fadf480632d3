//===- CostModel.cpp - Estimating what tile sizes cost --------------------===//
//
// A register tile is as tall as the registers allow. The sizes of a task add
// overheads to its time, each of which is spread over one of the sizes, and
// which grow where data falls out of a cache.
//
//===----------------------------------------------------------------------===//

#include "CostModel.h"

#include "ByteDot.h"
#include "PanelProduct.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// A core's share of its data caches, in KiB.
struct Caches {
  StringLiteral prefix;
  int64_t l1, l2;
};

/// By the start of LLVM's name for the CPU. The first match counts, and a CPU
/// with two kinds of cores has the sizes of the smaller.
constexpr Caches kCaches[] = {
    {"znver5", 48, 1024},         {"znver4", 32, 1024},
    {"znver", 32, 512},           {"skylake-avx512", 32, 1024},
    {"cascadelake", 32, 1024},    {"cooperlake", 32, 1024},
    {"icelake-server", 48, 1280}, {"icelake", 48, 512},
    {"rocketlake", 48, 512},      {"tigerlake", 48, 1280},
    {"sapphirerapids", 48, 2048}, {"emeraldrapids", 48, 2048},
    {"graniterapids", 48, 2048},  {"alderlake", 32, 512},
    {"raptorlake", 32, 1024},     {"meteorlake", 32, 512},
    {"apple-", 64, 1024},         {"neoverse-", 64, 1024},
    {"cortex-x", 64, 512},        {"", 32, 256}};

/// The inner loop of a matmul on one CPU.
class CostModel {
public:
  CostModel(QuantizedMatmulOp op, MachineAttr cpu);

  int64_t chooseRegisterTokens() const;
  /// The time for each multiply-add, where the inner loop's is 1.
  double estimate(const MatmulTiles &tiles) const;

private:
  QuantizedType type;
  MachineAttr cpu;
  bool isInt8;
  const Caches &caches;
  /// The registers that the outputs of a panel take.
  int64_t width;
};
} // namespace

CostModel::CostModel(QuantizedMatmulOp op, MachineAttr cpu)
    : type(op.getWeight().getType()), cpu(cpu),
      isInt8(op.getActivations() == Activations::Int8),
      caches(*llvm::find_if(kCaches,
                            [&](const Caches &row) {
                              return cpu.getCpu().starts_with(row.prefix);
                            })),
      width(PanelLayout::kRows /
            (isInt8 ? ByteDot::getLanes(cpu) : getRegisterLanes(cpu))) {}

int64_t CostModel::chooseRegisterTokens() const {
  bool isArm = cpu.hasFeature("neon");
  if (isArm && isInt8)
    return kNeonTileTokens;
  // Without vectors, one token's sums already fill the registers.
  if (!isArm && !cpu.hasFeature("sse2") && !cpu.hasFeature("v"))
    return 1;
  // Byte products have narrow and wide sums. Arm takes no operand from memory,
  // and loads several ahead.
  int64_t spare = width + (isArm ? 8 : 2), perToken = width * (isInt8 ? 2 : 1);
  // Twelve sums hide the latency of any multiplier. Taller tiles would only
  // make more code, and emptier last tiles.
  return std::clamp<int64_t>((getRegisterCount(cpu) - spare) / perToken, 1, 12);
}

double CostModel::estimate(const MatmulTiles &tiles) const {
  auto tokens = static_cast<double>(tiles.taskTokens);
  auto outputs = static_cast<double>(tiles.taskOutputs);
  auto depth = static_cast<double>(std::min(tiles.depth, type.getColumns()));
  double elementBytes = isInt8 ? 1.2 : 4;
  // How far `bytes` are on their way out of a cache that others use too.
  auto spill = [](double bytes, int64_t kib) {
    return std::clamp(bytes / (static_cast<double>(kib) * 1024) - 0.72, 0.0,
                      1.0);
  };
  double unpacking = 3 / tokens;
  double fetchingInputs = 2 / outputs;
  double storingSums = (isInt8 ? 40 : 16) / depth;
  double missingL1 =
      0.05 *
      spill(depth * elementBytes *
                static_cast<double>(PanelLayout::kRows + tiles.registerTokens),
            caches.l1);
  // A task often has the sums of two matmuls.
  double missingL2 =
      0.15 * spill(tokens * (depth * elementBytes + outputs * 8), caches.l2);
  return 1 + unpacking + fetchingInputs + storingSums + missingL1 + missingL2;
}

int64_t llm::getMaxDepth(QuantizedMatmulOp op) {
  return op.getActivations() == Activations::Int8 ? 2048 : 512;
}

MatmulTiles llm::estimateBestTiles(QuantizedMatmulOp op, MachineAttr cpu,
                                   MatmulTiles given) {
  CostModel model(op, cpu);
  int64_t rows = given.registerTokens;
  if (!rows)
    for (rows = model.chooseRegisterTokens(); given.taskTokens % rows != 0;)
      --rows;
  auto list = [](int64_t chosen, SmallVector<int64_t> candidates) {
    return chosen ? SmallVector<int64_t>{chosen} : candidates;
  };
  auto fill = [&](int64_t tokens) {
    return llvm::divideCeilSigned(tokens, rows) * rows;
  };
  int64_t deepest = getMaxDepth(op);
  SmallVector<MatmulTiles> candidates;
  for (int64_t tokens :
       list(given.taskTokens, {fill(64), fill(128), fill(256)}))
    for (int64_t outputs : list(given.taskOutputs, {16, 32, 64, 96}))
      for (int64_t depth :
           list(given.depth, {deepest / 4, deepest / 2, deepest}))
        // The sums of four matmuls must fit on the stack, beside fused rows.
        if (candidates.empty() || tokens * outputs <= 264 * 64)
          candidates.push_back({rows, tokens, outputs, depth});
  return *llvm::min_element(candidates, [&](const auto &a, const auto &b) {
    return model.estimate(a) < model.estimate(b);
  });
}
