//===- TileProduct.cpp - A workgroup's tile of a matmul -------------------===//

#include "TileProduct.h"

#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

Exprs llm::loadInputs(const Chunks &chunks, Pointer row, Expr chunk, Expr first,
                      int64_t count) {
  Expr start = chunk * chunks.getWidth() + first;
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return loadPadded(row, start + i, chunks.layout.type.getColumns(),
                      chunks.getCount() * chunks.getWidth());
  });
}

namespace {
/// Goes through the chunks. For each, one thread an output stages the weights
/// while the other threads stage the inputs, and then all multiply.
class StagedProduct : public TileProduct {
public:
  StagedProduct(ProgramBuilder &p, const Chunks &chunks)
      : p(p), chunks(chunks) {}

  Exprs multiply(const Tile &tile, const View &inputs,
                 const View &weights) override {
    Expr thread = p.getThread();
    auto addChunk = [&](Expr chunk, const Exprs &sums) {
      auto loadWeights = [&] {
        Expr row = minimum(tile.firstOutput + thread, tile.lastOutput);
        stageWeights(thread, chunks.load(weights, row, kScalar, chunk));
      };
      p.branch(thread < Tile::kOutputs, loadWeights, [&] {
        Expr token = thread % Tile::kTokens, half = thread / Tile::kTokens % 2;
        Pointer row =
            inputs.at(minimum(tile.firstToken + token, tile.lastToken));
        stageInputs(token, half, row, chunk);
      });
      p.barrier();
      Exprs updated = addStaged(thread, sums);
      p.barrier();
      return updated;
    };
    return p.loop(0, chunks.getCount(), 1,
                  Exprs(Tile::kSums, p.splat(0, kScalar)), addChunk);
  }

protected:
  virtual void stageWeights(Expr output, const Chunks::Contents &contents) = 0;
  /// Two threads take each token, as `half` 0 and 1.
  virtual void stageInputs(Expr token, Expr half, Pointer row, Expr chunk) = 0;
  virtual Exprs addStaged(Expr thread, Exprs sums) = 0;

  ProgramBuilder &p;
  const Chunks &chunks;
};

/// Outer products in registers.
class ScalarProduct : public StagedProduct {
public:
  ScalarProduct(ProgramBuilder &p, const Chunks &chunks)
      : StagedProduct(p, chunks),
        inputs(p.allocateInGroup(p.getF32Type(),
                                 chunks.getWidth() * Tile::kTokens)),
        weights(p.allocateInGroup(p.getF32Type(),
                                  chunks.getWidth() * Tile::kOutputs)) {}

private:
  void stageWeights(Expr output, const Chunks::Contents &contents) override {
    for (auto [k, value] : llvm::enumerate(contents.values))
      (weights + output + k * Tile::kOutputs).store(value * contents.scale);
  }

  void stageInputs(Expr token, Expr half, Pointer row, Expr chunk) override {
    int64_t count = chunks.getWidth() / 2;
    Expr first = half * count;
    for (auto [k, value] :
         llvm::enumerate(loadInputs(chunks, row, chunk, first, count)))
      (inputs + token + (first + k) * Tile::kTokens).store(value);
  }

  Exprs addStaged(Expr thread, Exprs sums) override {
    return p.unrolledLoop(
        0, chunks.getWidth(), 1, sums, [&](Expr k, Exprs sums) {
          Exprs left, right;
          for (int64_t i = 0; i < Tile::kSide; ++i) {
            auto [token, output] =
                Tile::locateSum(thread, p.index(i * Tile::kSide + i));
            left.push_back((inputs + token + k * Tile::kTokens).load());
            right.push_back((weights + output + k * Tile::kOutputs).load());
          }
          for (auto [i, sum] : llvm::enumerate(sums))
            sum =
                multiplyAdd(left[i / Tile::kSide], right[i % Tile::kSide], sum);
          return sums;
        });
  }

  Pointer inputs, weights;
};

/// Cooperative matrices take f16, but the result keeps f32's accuracy: codes
/// are exact in f16, each input is scaled into range and split into a high and
/// a low part, and both scales are applied to the f32 product.
class MatrixProduct : public StagedProduct {
public:
  MatrixProduct(ProgramBuilder &p, const Chunks &chunks, int64_t size)
      : StagedProduct(p, chunks), size(size), depth(getDepth(chunks, size)),
        inputs(p.allocateInGroup(p.getF16Type(), 2 * Tile::kTokens * depth)),
        weights(p.allocateInGroup(p.getF16Type(), depth * Tile::kOutputs)),
        products(
            p.allocateInGroup(p.getF32Type(), Tile::kTokens * Tile::kOutputs)),
        inputScales(p.allocateInGroup(p.getF32Type(), 2 * Tile::kTokens)),
        weightScales(p.allocateInGroup(p.getF32Type(), Tile::kOutputs)) {}

  static int64_t getDepth(const Chunks &chunks, int64_t size) {
    return llvm::divideCeilSigned(chunks.getWidth(), size) * size;
  }
  static int64_t getBytes(int64_t depth) {
    return (2 * Tile::kTokens + Tile::kOutputs) * (2 * depth + 4) +
           Tile::kTokens * Tile::kOutputs * 4;
  }

private:
  void stageWeights(Expr output, const Chunks::Contents &contents) override {
    Exprs values = contents.values;
    values.resize(depth, p.splat(0, kScalar));
    for (auto [k, value] : llvm::enumerate(values))
      (weights + output + k * Tile::kOutputs).store(value);
    (weightScales + output).store(contents.scale);
  }

  void stageInputs(Expr token, Expr half, Pointer row, Expr chunk) override {
    // The largest input becomes this, so that low parts are rarely subnormal.
    constexpr double kPeak = 0x1p14;
    Exprs values =
        loadInputs(chunks, row, chunk, p.index(0), chunks.getWidth());
    Expr peak = p.splat(0x1p-100, kScalar);
    for (Expr value : values)
      peak = maximum(magnitude(value), peak);
    Expr slot = half * Tile::kTokens + token, factor = kPeak / peak;
    (inputScales + slot).store(peak / kPeak);

    values.resize(depth, p.splat(0, kScalar));
    Expr isHigh = equal(half, 0);
    for (auto [k, value] : llvm::enumerate(values)) {
      // Clearing the bits that f16 lacks splits exactly, however it rounds.
      Expr scaled = value * factor;
      Expr high =
          (scaled.bitcast(p.getI32Type()) & -0x2000).bitcast(p.getF32Type());
      Expr part = select(isHigh, high, scaled - high);
      (inputs + slot * depth + k).store(part);
    }
  }

  Value loadMatrix(Pointer from, int64_t stride, StringRef role) {
    auto type = gpu::MMAMatrixType::get({size, size}, p.getF16Type(), role);
    return gpu::SubgroupMmaLoadMatrixOp::create(
        p, type, from.buffer, ValueRange{from.offset}, p.getIndexAttr(stride),
        UnitAttr());
  }

  Exprs addStaged(Expr thread, Exprs sums) override {
    int64_t across = Tile::kOutputs / size;
    Expr subgroup = p.getSubgroup(), subgroups = p.countSubgroups();
    p.loop(subgroup, Tile::kTokens / size * across, subgroups, [&](Expr block) {
      Expr token = block / across * size, output = block % across * size;
      auto type = gpu::MMAMatrixType::get({size, size}, p.getF32Type(), "COp");
      Value product = gpu::SubgroupMmaConstantMatrixOp::create(
          p, type, p.splat(0, kScalar));
      for (int64_t k = 0; k < depth; k += size) {
        Value right = loadMatrix(weights + output + k * Tile::kOutputs,
                                 Tile::kOutputs, "BOp");
        for (int64_t half : {Tile::kTokens, int64_t{0}}) {
          Value left =
              loadMatrix(inputs + (token + half) * depth + k, depth, "AOp");
          product = gpu::SubgroupMmaComputeOp::create(
              p, type, left, right, product, UnitAttr(), UnitAttr());
        }
      }
      Pointer to = products + token * Tile::kOutputs + output;
      gpu::SubgroupMmaStoreMatrixOp::create(
          p, product, to.buffer, ValueRange{to.offset},
          p.getIndexAttr(Tile::kOutputs), UnitAttr());
    });
    p.barrier();

    for (auto [i, sum] : llvm::enumerate(sums)) {
      auto [token, output] = Tile::locateSum(thread, p.index(i));
      Expr product = (products + token * Tile::kOutputs + output).load();
      product = product * (inputScales + token).load();
      sum = multiplyAdd(product, (weightScales + output).load(), sum);
    }
    return sums;
  }

  int64_t size, depth;
  Pointer inputs, weights, products, inputScales, weightScales;
};
} // namespace

std::unique_ptr<TileProduct> llm::createScalarProduct(ProgramBuilder &p,
                                                      const Chunks &chunks) {
  return std::make_unique<ScalarProduct>(p, chunks);
}

bool llm::canUseMatrices(GPUAttr gpu, const Chunks &chunks, int64_t size) {
  SchemeAttr scheme = chunks.layout.scheme;
  return gpu.hasFeature("matrices") && gpu.hasFeature("subgroups") &&
         gpu.hasFeature("f16") &&
         (scheme.isCoded() || scheme.getElementType().isF16()) &&
         MatrixProduct::getBytes(MatrixProduct::getDepth(chunks, size)) <=
             gpu.getMaxSharedBytes();
}

std::unique_ptr<TileProduct> llm::createMatrixProduct(ProgramBuilder &p,
                                                      const Chunks &chunks,
                                                      int64_t size) {
  return std::make_unique<MatrixProduct>(p, chunks, size);
}
