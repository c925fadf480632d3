//===- TensorCores.cpp - Products of f16 tiles ----------------------------===//

#include "TensorCores.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

/// A vector whose rows are `pairs`.
static Value stack(ArrayRef<Expr> pairs) {
  ImplicitLocOpBuilder &b = pairs[0].getBuilder();
  Value matrix = Expr::constant(
      b, VectorType::get({std::ssize(pairs), 2}, pairs[0].getElementType()), 0);
  for (int64_t i = 0; i < std::ssize(pairs); ++i)
    matrix = vector::InsertOp::create(b, pairs[i], matrix, i);
  return matrix;
}

void cuda::multiplyFragments(MutableArrayRef<Expr> sums, ArrayRef<Expr> left,
                             ArrayRef<Expr> right) {
  ImplicitLocOpBuilder &b = left[0].getBuilder();
  auto getPair = [&](int64_t row) {
    return gatherLanes(2, [&](int64_t i) { return sums[2 * row + i]; });
  };
  std::array operands{stack(llvm::map_to_vector(left, toHalves)),
                      stack(llvm::map_to_vector(right, toHalves)),
                      stack({getPair(0), getPair(1)})};
  Value result =
      nvgpu::MmaSyncOp::create(b, operands[0], operands[1], operands[2],
                               ArrayRef<int64_t>{kFragment, 8, kFragment});
  for (int64_t i = 0; i < 4; ++i)
    sums[i] = {b, vector::ExtractOp::create(b, result,
                                            ArrayRef<int64_t>{i / 2, i % 2})};
}

Expr SharedTile::locate(int64_t rows, Expr row, Expr column) {
  Expr chunk = (column % kSlab / 8) ^ (row % 8);
  return (column / kSlab * rows + row) * kRowBytes + chunk * kChunk;
}

/// Four matrices of 8 x 8, of which each lane names one row.
static Exprs loadMatrices(Expr address, bool transposes) {
  ImplicitLocOpBuilder &b = address.getBuilder();
  Value matrices = NVVM::LdMatrixOp::create(
      b,
      LLVM::LLVMStructType::getLiteral(b.getContext(),
                                       SmallVector<Type>(4, b.getI32Type())),
      toPointer(address), 4,
      transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) {
    return Expr(b, LLVM::ExtractValueOp::create(b, matrices, i));
  });
}

void TensorCores::multiply(MutableArrayRef<Exprs> sums, ArrayRef<Expr> left,
                           const Right &right, int64_t k) {
  if (isAsync) {
    for (auto [i, own] : llvm::enumerate(sums))
      multiplyAsync(own, left.slice(4 * i, 4), right, k);
    return;
  }

  // One load serves 16 columns. What differs by lane is computed once, and the
  // rest is a constant or flips some of its bits.
  int64_t rows = right.tile.rows;
  Expr within = lanes.lane % 8, laneK = lanes.lane / 8 % 2 * 8;
  Expr laneColumn = right.first + lanes.lane / 16 * 8;
  Expr own = right.isTransposed
                 ? SharedTile::locate(rows, laneK + within, laneColumn)
                 : SharedTile::locate(rows, laneColumn + within, laneK);
  for (int64_t n = 0; n < right.columns; n += kFragment) {
    int64_t row = right.isTransposed ? k : n, across = k + n - row;
    Expr address =
        right.tile.address + (own ^ across % SharedTile::kSlab * 2) +
        (across / SharedTile::kSlab * rows + row) * SharedTile::kRowBytes;
    Exprs registers = loadMatrices(address, right.isTransposed);
    for (auto [i, own] : llvm::enumerate(sums)) {
      own.resize(right.columns / 2, p.splat(0, kScalar));
      for (int64_t half = 0; half < 2; ++half)
        multiplyFragments(MutableArrayRef(own).slice(n / 2 + 4 * half, 4),
                          left.slice(4 * i, 4),
                          ArrayRef(registers).slice(2 * half, 2));
    }
  }
}

/// What tells a warpgroup's product where a tile's operand is.
static Expr describe(const TensorCores::Right &right, int64_t k) {
  constexpr int64_t kSwizzle128 = int64_t{1} << 30;
  ImplicitLocOpBuilder &b = right.first.getBuilder();
  int64_t slabBytes = right.tile.rows * SharedTile::kRowBytes;
  Expr start = right.tile.address;
  int64_t offset = 0;
  if (right.isTransposed) {
    start = start + right.first / SharedTile::kSlab * slabBytes;
    offset = k * SharedTile::kRowBytes;
  } else {
    start = start + right.first * SharedTile::kRowBytes;
    offset = k / SharedTile::kSlab * slabBytes + k % SharedTile::kSlab * 2;
  }
  // In chunks: the address, and the distances between slabs and between runs
  // of 8 rows.
  Expr low = start / kChunk + (offset / kChunk + (slabBytes / kChunk << 16));
  constexpr int64_t kHigh = SharedTile::kAlignment / kChunk + kSwizzle128;
  Expr high = Expr::constant(b, b.getI64Type(), kHigh);
  return (high << 32) | low.to(b.getI32Type()).zeroExtend(b.getI64Type());
}

// NVVM's op cannot take its left operand from registers.
void TensorCores::multiplyAsync(Exprs &sums, ArrayRef<Expr> left,
                                const Right &right, int64_t k) {
  auto list = [](int64_t begin, int64_t end) {
    auto name = [](int64_t i) { return "$" + std::to_string(i); };
    return "{" + llvm::join(llvm::map_range(llvm::seq(begin, end), name), ",") +
           "}";
  };
  bool adds = !sums.empty();
  int64_t count = right.columns / 2;
  sums.resize(count, p.splat(0, kScalar));
  Exprs inputs(left);
  inputs.push_back(describe(right, k));
  bool isHalf = right.types == "f16.f16";
  sums = emitPTX(p,
                 llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{"
                               "2} {3}, {4}, ${5}, {6:d}, 1, 1{7};",
                               right.columns, isHalf ? 16 : 32, right.types,
                               list(0, count), list(count, count + 4),
                               count + 4, adds,
                               !isHalf              ? ""
                               : right.isTransposed ? ", 1"
                                                    : ", 0"),
                 sums, inputs, adds, /*hasEffects=*/true);
}

void TensorCores::pin(MutableArrayRef<Expr> values) {
  if (isAsync && !values.empty())
    llvm::copy(emitPTX(p, "", values, {}, /*readsUpdated=*/true,
                       /*hasEffects=*/true),
               values.begin());
}

void TensorCores::begin(MutableArrayRef<Expr> registers) {
  if (!isAsync)
    return;
  pin(registers);
  NVVM::WgmmaFenceAlignedOp::create(p);
}

void TensorCores::commit() {
  if (isAsync)
    NVVM::WgmmaGroupSyncAlignedOp::create(p);
}

void TensorCores::wait(int64_t pending, MutableArrayRef<Expr> sums) {
  if (!isAsync)
    return;
  NVVM::WgmmaWaitGroupSyncOp::create(p, pending);
  pin(sums);
}

Scaling::Scaling(Expr max, bool isFloat8) {
  constexpr int64_t kBias = 127, kFraction = 23;
  // The exponent that the largest number gets.
  int64_t top = isFloat8 ? 7 : 14;
  Builder &b = max.getBuilder();
  Expr exponent =
      clamp(max.bitcast(b.getI32Type()) >> kFraction, top + 1, 2 * kBias);
  scale = ((2 * kBias + top - exponent) << kFraction).bitcast(b.getF32Type());
  inverse = ((exponent - top) << kFraction).bitcast(b.getF32Type());
}
