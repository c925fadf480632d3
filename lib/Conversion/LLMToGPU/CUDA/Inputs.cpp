//===- Inputs.cpp - A matmul's input, rounded to f16 ----------------------===//

#include "Inputs.h"

#include "../../Schedule/NormOperand.h"
#include "../Schedules.h"
#include "TensorCores.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

static constexpr int64_t kWidth = WeightFragments::kLaneColumns;

void MatmulInput::addTo(Launch &launch) const {
  launch.read(tensor, Extent::Rows);
  if (norm)
    launch.read(getStoredVector(norm.getWeight()));
}

Expr MatmulInput::getNormFactor(Expr squares) const {
  if (!norm)
    return squares.like(1);
  return computeNormFactor(squares, columns,
                           norm.getEpsilon().convertToFloat());
}

/// The chunk at `first` of `size` columns, with zeros past their end.
static Expr loadChunk(Expr first, int64_t size,
                      function_ref<Expr(Expr first, int64_t lanes)> load) {
  auto loadInside = [&](Expr first, int64_t lanes) {
    Expr loaded =
        load(minimum(first, size - std::max<int64_t>(lanes, 1)), lanes);
    return select(first < size, loaded, 0);
  };
  if (size % kWidth == 0)
    return loadInside(first, kWidth);
  return gatherLanes(kWidth,
                     [&](int64_t i) { return loadInside(first + i, kScalar); });
}

InputChunks::InputChunks(ProgramBuilder &p, const MatmulInput &input,
                         Exprs columns)
    : p(p), input(input), firstColumns(std::move(columns)) {
  if (input.norm)
    for (Expr first : firstColumns)
      normWeights.push_back(
          loadChunk(first, input.columns, [&](Expr column, int64_t lanes) {
            return loadNormOperand(p, input.norm.getWeight(), column, lanes);
          }));
}

void InputChunks::load(Expr token) {
  Pointer row = p.getView(input.tensor).at(token);
  for (Expr first : firstColumns)
    values.push_back(
        loadChunk(first, input.columns, [&](Expr column, int64_t lanes) {
          return (row + column).load(lanes).toF32();
        }));
  Expr maxima = p.splat(0, kWidth), sums = maxima;
  for (auto [i, value] : llvm::enumerate(values)) {
    if (input.norm) {
      sums = multiplyAdd(value, value, sums);
      value = value * normWeights[i];
    }
    maxima = larger(maxima, magnitude(value));
  }
  max = extractLane(foldLanes(maxima, 1, larger), 0);
  squares = sumLanes(sums);
}

Exprs InputChunks::round(size_t chunk, Expr scale,
                         const WeightFragments &weights) const {
  Expr scaled = values[chunk] * scale;
  auto order = weights.getOrder();
  Exprs registers;
  for (int64_t i = 0; i < kWidth; i += 2) {
    Expr low = extractLane(scaled, order[i]);
    registers.push_back(packHalves(low, extractLane(scaled, order[i + 1])));
  }
  return registers;
}

Exprs InputChunks::roundToFloat8(size_t chunk, Expr scale) const {
  Expr scaled = values[chunk] * scale;
  auto encode = [&](int64_t i) {
    Expr low = extractLane(scaled, i);
    return encodeE4M3(low, extractLane(scaled, i + 1));
  };
  return llvm::map_to_vector(llvm::seq<int64_t>(2), [&](int64_t i) {
    Expr low = encode(4 * i);
    return low | (encode(4 * i + 2) << 16);
  });
}

/// Gives member `m` of a quad register `m` of each member.
static void transposeInQuad(const Lanes &lanes, Exprs &registers) {
  for (int64_t bit : {1, 2}) {
    Expr isUpper = (lanes.member & bit) > 0;
    for (int64_t i : {int64_t{0}, 3 - bit}) {
      Expr &low = registers[i], &high = registers[i + bit];
      Expr received = exchange(select(isUpper, low, high), bit);
      low = select(isUpper, received, low);
      high = select(isUpper, high, received);
    }
  }
}

PackedInput::PackedInput(Host host, const MatmulInput &input,
                         const WeightFragments &weights, Layout layout,
                         int64_t columns)
    : layout(layout), rowBytes(layout == Float8Tiles ? columns : 2 * columns) {
  KernelBuilder &b = host.b;
  Expr tokens = b.getView(input.tensor).sizes[0];
  Expr rows =
      layout == Rows ? tokens : ceilDiv(tokens, kTileTokens) * kTileTokens;
  values = allocateTemporary(b, b.getI32Type(), {rows, b.index(rowBytes / 4)});
  factors = allocateTemporary(b, b.getF32Type(), tokens);

  // A workgroup holds a token in its registers.
  int64_t chunks = columns / kWidth;
  int64_t warps = std::min<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(chunks, 2 * kWarp)), 16);
  Launch launch(host, "matmul_input", warps * kWarp);
  input.addTo(launch);
  addTo(launch, /*writes=*/true);
  auto build = [&](ProgramBuilder &p) {
    Lanes lanes(p);
    Expr token = p.getRows().first + p.getGroup();
    Exprs firsts;
    for (int64_t chunk = 0; chunk < chunks; chunk += warps * kWarp)
      firsts.push_back((lanes.thread + chunk) * kWidth);
    InputChunks own(p, input, firsts);
    own.load(token);

    Pointer shared = p.allocateInGroup(p.getF32Type(), 2 * warps);
    Expr max = reduceLanes(own.max, kWarp, larger);
    Expr squares = reduceLanes(own.squares, kWarp, std::plus<Expr>());
    p.branch(equal(lanes.lane, 0), [&] {
      (shared + lanes.warp).store(max);
      (shared + lanes.warp + warps).store(squares);
    });
    p.barrier();
    Pointer ofWarp = shared + lanes.lane % warps;
    Scaling range(reduceLanes(ofWarp.load(), warps, larger),
                  layout == Float8Tiles);
    squares = reduceLanes((ofWarp + warps).load(), warps, std::plus<Expr>());
    p.branch(equal(lanes.thread, 0), [&] {
      getFactor(p, token).store(input.getNormFactor(squares) * range.inverse);
    });

    Expr row = getRow(p, token);
    for (auto [i, first] : llvm::enumerate(firsts)) {
      Exprs registers = layout == Float8Tiles
                            ? own.roundToFloat8(i, range.scale)
                            : own.round(i, range.scale, weights);
      if (layout == Tiles)
        transposeInQuad(lanes, registers);
      Expr offset = first * (rowBytes / columns);
      if (layout != Rows)
        offset = SharedTile::locate(kTileTokens, token % 8, offset / 2) +
                 offset % kChunk - token % 8 * SharedTile::kRowBytes;
      p.branch(first < columns, [&] {
        store(advance(row, offset),
              gatherLanes(std::ssize(registers),
                          [&](int64_t lane) { return registers[lane]; }));
      });
    }
    alignVectors(p);
  };
  launch.run(tokens, [](Expr tokens, Expr) { return tokens; }, build);
}

void PackedInput::addTo(Launch &launch, bool writes) {
  valuesBuffer = launch.add(values, Extent::Address, writes);
  factorsBuffer = launch.add(factors, Extent::Whole, writes);
}

Expr PackedInput::getRow(ProgramBuilder &p, Expr token) const {
  Expr start = getAddress(p.getBuffer(valuesBuffer).base);
  if (layout == Rows)
    return advance(start, token, rowBytes);
  start = advance(start, token / kTileTokens, rowBytes * kTileTokens);
  return advance(start, token % kTileTokens, SharedTile::kRowBytes);
}

Pointer PackedInput::getFactor(ProgramBuilder &p, Expr token) const {
  return p.getBuffer(factorsBuffer).at(token);
}
