//===- TileProduct.cpp - A workgroup's tile of a matmul -------------------===//

#include "TileProduct.h"

#include "Schedules.h"

using namespace mlir;
using namespace mlir::llm;

Expr llm::loadInput(const Chunks &chunks, Pointer row, Expr column) {
  return loadPadded(row, column, chunks.layout.type.getColumns(),
                    chunks.getCount() * chunks.getWidth());
}

namespace {
/// Goes through the chunks. For each, the threads stage both operands in the
/// workgroup's memory, as `[tokens, depth]` and `[depth, outputs]`, and then
/// multiply them.
class StagedProduct : public TileProduct {
public:
  StagedProduct(ProgramBuilder &p, const Chunks &chunks)
      : p(p), chunks(chunks), thread(p.getThread()) {}

  Exprs multiply(const Tile &tile, const View &inputs,
                 const View &weights) override {
    int64_t width = chunks.getWidth();
    auto addChunk = [&](Expr chunk, const Exprs &sums) {
      Expr output = thread % Tile::kOutputs;
      Expr row = minimum(tile.firstOutput + output, tile.lastOutput);
      Affine affine = chunks.loadAffine(weights, row, kScalar, chunk);
      p.loop(thread / Tile::kOutputs, chunks.getQuads(),
             kThreads / Tile::kOutputs, [&](Expr quad) {
               Exprs values = chunks.loadQuad(weights, row, kScalar,
                                              chunk * chunks.getQuads() + quad);
               stageWeights(quad * (4 * Tile::kOutputs) + output, values,
                            affine);
             });
      p.loop(thread, Tile::kTokens * width, kThreads, [&](Expr i) {
        Expr token = i / width, k = i % width;
        Pointer from = getInputs(tile, inputs, token);
        stageInput(token, k, loadInput(chunks, from, chunk * width + k));
      });
      p.barrier();
      Exprs updated = addStaged(sums);
      p.barrier();
      return updated;
    };
    return p.loop(0, chunks.getCount(), 1,
                  Exprs(Tile::kSums, p.splat(0, kScalar)), addChunk);
  }

protected:
  /// Stages a quad, whose first value goes to `offset`.
  virtual void stageWeights(Expr offset, ArrayRef<Expr> values,
                            Affine affine) = 0;
  virtual void stageInput(Expr token, Expr k, Expr value) = 0;
  virtual Exprs addStaged(Exprs sums) = 0;

  static Pointer getInputs(const Tile &tile, const View &inputs, Expr token) {
    return inputs.at(minimum(tile.firstToken + token, tile.lastToken));
  }
  std::pair<Expr, Expr> locateSum(size_t i) {
    return Tile::locateSum(thread, p.index(i));
  }

  ProgramBuilder &p;
  const Chunks &chunks;
  Expr thread;
};

/// Outer products in registers.
class ScalarProduct : public StagedProduct {
public:
  ScalarProduct(ProgramBuilder &p, const Chunks &chunks)
      : StagedProduct(p, chunks), stride(chunks.getWidth() + 1),
        inputs(p.allocateInGroup(p.getF32Type(), Tile::kTokens * stride)),
        weights(p.allocateInGroup(p.getF32Type(),
                                  chunks.getWidth() * Tile::kOutputs)) {}

private:
  void stageWeights(Expr offset, ArrayRef<Expr> values,
                    Affine affine) override {
    for (auto [k, value] : llvm::enumerate(values)) {
      Pointer to = weights + offset + k * Tile::kOutputs;
      to.store(applyAffine(chunks.layout.scheme, value, affine));
    }
  }

  void stageInput(Expr token, Expr k, Expr value) override {
    (inputs + token * stride + k).store(value);
  }

  Exprs addStaged(Exprs sums) override {
    return p.loop(0, chunks.getWidth(), 1, sums, [&](Expr k, Exprs sums) {
      Exprs left, right;
      for (int64_t i = 0; i < Tile::kSide; ++i) {
        auto [token, output] = locateSum(i * Tile::kSide + i);
        left.push_back((inputs + token * stride + k).load());
        right.push_back((weights + output + k * Tile::kOutputs).load());
      }
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = multiplyAdd(left[i / Tile::kSide], right[i % Tile::kSide], sum);
      return sums;
    });
  }

  /// Odd, which puts the tokens in different banks.
  int64_t stride;
  Pointer inputs, weights;
};

/// Cooperative matrices take f16, but the result keeps f32's accuracy: codes
/// are exact in f16, each input is scaled into range and split into a high and
/// a low part, and both scales are applied to the f32 product. Offsets
/// multiply the sum of each token's inputs.
class MatrixProduct : public StagedProduct {
public:
  MatrixProduct(ProgramBuilder &p, const Chunks &chunks, int64_t size)
      : StagedProduct(p, chunks), size(size), depth(getDepth(chunks, size)),
        inputs(p.allocateInGroup(p.getF16Type(), 2 * Tile::kTokens * depth)),
        weights(p.allocateInGroup(p.getF16Type(), depth * Tile::kOutputs)),
        products(
            p.allocateInGroup(p.getF32Type(), Tile::kTokens * Tile::kOutputs)),
        inputScales(p.allocateInGroup(p.getF32Type(), Tile::kTokens)),
        weightScales(p.allocateInGroup(p.getF32Type(), Tile::kOutputs)) {
    if (hasOffsets()) {
      inputSums = p.allocateInGroup(p.getF32Type(), Tile::kTokens);
      weightOffsets = p.allocateInGroup(p.getF32Type(), Tile::kOutputs);
    }
  }

  static int64_t getDepth(const Chunks &chunks, int64_t size) {
    return llvm::divideCeilSigned(chunks.getWidth(), size) * size;
  }
  static int64_t getBytes(const Chunks &chunks, int64_t size) {
    int64_t depth = getDepth(chunks, size);
    int64_t vectors = 1 + chunks.layout.scheme.hasOffsets();
    return (2 * Tile::kTokens + Tile::kOutputs) * depth * 2 +
           (Tile::kTokens * Tile::kOutputs +
            vectors * (Tile::kTokens + Tile::kOutputs)) *
               4;
  }

  Exprs multiply(const Tile &tile, const View &inputs,
                 const View &weights) override {
    if (!isPrepared)
      prepare(tile, inputs);
    isPrepared = true;
    Exprs sums = StagedProduct::multiply(tile, inputs, weights);
    for (size_t i = 0; i < sums.size(); i += Tile::kSide) {
      Expr scale = (inputScales + locateSum(i).first).load();
      for (Expr &sum : MutableArrayRef(sums).slice(i, Tile::kSide))
        sum = sum * scale;
    }
    return sums;
  }

private:
  bool hasOffsets() const { return chunks.layout.scheme.hasOffsets(); }

  /// Finds the scale of each token, and zeroes the padding of the depth.
  void prepare(const Tile &tile, const View &source) {
    // The largest input becomes this, so that low parts are rarely subnormal.
    constexpr double kPeak = 0x1p14;
    constexpr int64_t kTeam = kThreads / Tile::kTokens;
    Pointer row = getInputs(tile, source, thread / kTeam);
    auto findPeak = [&](Pointer from, Expr::Operand begin, int64_t end,
                        int64_t step) {
      return p.loop(
          begin, end, step, p.splat(0x1p-100, kScalar),
          [&](Expr i, Exprs peak) -> Exprs {
            return {maximum(magnitude((from + i).load().toF32()), peak[0])};
          })[0];
    };
    (products + thread)
        .store(findPeak(row, thread % kTeam, chunks.layout.type.getColumns(),
                        kTeam));
    if (depth != chunks.getWidth()) {
      static_assert(2 * Tile::kTokens == Tile::kOutputs);
      p.loop(thread, depth * Tile::kOutputs, kThreads, [&](Expr i) {
        (inputs + i).store(p.splat(0, kScalar));
        (weights + i).store(p.splat(0, kScalar));
      });
    }
    p.barrier();
    p.branch(thread < Tile::kTokens, [&] {
      Expr scale = findPeak(products + thread * kTeam, 0, kTeam, 1) / kPeak;
      (inputScales + thread).store(scale);
    });
    p.barrier();
  }

  void stageWeights(Expr offset, ArrayRef<Expr> values,
                    Affine affine) override {
    for (auto [k, value] : llvm::enumerate(values))
      (weights + offset + k * Tile::kOutputs).store(value);
    p.branch(offset < Tile::kOutputs, [&] {
      (weightScales + offset).store(affine.scale);
      if (hasOffsets())
        (weightOffsets + offset).store(affine.offset);
    });
  }

  void stageInput(Expr token, Expr k, Expr value) override {
    // Clearing the bits that f16 lacks splits exactly, however it rounds.
    Expr scaled = value / (inputScales + token).load();
    Expr high =
        (scaled.bitcast(p.getI32Type()) & -0x2000).bitcast(p.getF32Type());
    Pointer to = inputs + token * depth + k;
    to.store(high);
    Expr low = scaled - high;
    (to + Tile::kTokens * depth).store(low);
  }

  Value loadMatrix(Pointer from, int64_t stride, StringRef role) {
    auto type = gpu::MMAMatrixType::get({size, size}, p.getF16Type(), role);
    return gpu::SubgroupMmaLoadMatrixOp::create(
        p, type, from.buffer, ValueRange{from.offset}, p.getIndexAttr(stride),
        UnitAttr());
  }

  void sumInputs() {
    p.branch(thread < Tile::kTokens, [&] {
      auto add = [&](Expr k, Exprs sum) -> Exprs {
        Pointer high = inputs + thread * depth + k;
        Expr low = (high + Tile::kTokens * depth).load().toF32();
        return {sum[0] + (low + high.load().toF32())};
      };
      Expr sum = p.loop(0, depth, 1, p.splat(0, kScalar), add)[0];
      (inputSums + thread).store(sum);
    });
  }

  Exprs addStaged(Exprs sums) override {
    if (hasOffsets())
      sumInputs();
    int64_t across = Tile::kOutputs / size;
    Expr subgroup = p.getSubgroup(), subgroups = p.countSubgroups();
    p.loop(subgroup, Tile::kTokens / size * across, subgroups, [&](Expr block) {
      Expr token = block / across * size, output = block % across * size;
      auto type = gpu::MMAMatrixType::get({size, size}, p.getF32Type(), "COp");
      Value zero = gpu::SubgroupMmaConstantMatrixOp::create(
          p, type, p.splat(0, kScalar));
      auto addStep = [&](Expr k, Exprs sum) -> Exprs {
        Value product = sum[0];
        Value right = loadMatrix(weights + output + k * Tile::kOutputs,
                                 Tile::kOutputs, "BOp");
        for (int64_t half : {Tile::kTokens, int64_t{0}}) {
          Value left =
              loadMatrix(inputs + (token + half) * depth + k, depth, "AOp");
          product = gpu::SubgroupMmaComputeOp::create(
              p, type, left, right, product, UnitAttr(), UnitAttr());
        }
        return {p.wrap(product)};
      };
      Value product = p.loop(0, depth, size, p.wrap(zero), addStep)[0];
      Pointer to = products + token * Tile::kOutputs + output;
      gpu::SubgroupMmaStoreMatrixOp::create(
          p, product, to.buffer, ValueRange{to.offset},
          p.getIndexAttr(Tile::kOutputs), UnitAttr());
    });
    p.barrier();

    for (auto [i, sum] : llvm::enumerate(sums)) {
      auto [token, output] = locateSum(i);
      Expr product = (products + token * Tile::kOutputs + output).load();
      sum = multiplyAdd(product, (weightScales + output).load(), sum);
      if (hasOffsets()) {
        Expr inputSum = (inputSums + token).load();
        sum = multiplyAdd(-inputSum, (weightOffsets + output).load(), sum);
      }
    }
    return sums;
  }

  int64_t size, depth;
  bool isPrepared = false;
  Pointer inputs, weights, products, inputScales, weightScales;
  Pointer inputSums, weightOffsets;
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
         MatrixProduct::getBytes(chunks, size) <= gpu.getMaxSharedBytes();
}

std::unique_ptr<TileProduct> llm::createMatrixProduct(ProgramBuilder &p,
                                                      const Chunks &chunks,
                                                      int64_t size) {
  return std::make_unique<MatrixProduct>(p, chunks, size);
}
