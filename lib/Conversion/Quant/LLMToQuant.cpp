//===- LLMToQuant.cpp - Quantized weights as !quant.uniform ---------------===//

#include "UniformMatrix.h"

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTLLMTOQUANTPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

/// The f32 values of `matrix`, through a constant of signed codes.
static Value createValues(TensorBuilder &b, const UniformMatrix &matrix) {
  SchemeAttr scheme = matrix.type.getScheme();
  int64_t rows = matrix.type.getRows(), columns = matrix.type.getColumns();
  int64_t bits = scheme.getBits(), half = int64_t{1} << (bits - 1);
  // A symmetric scheme gets the zero point 0.
  int64_t shift = scheme.getZeroPoint();
  if (shift > half || scheme.getMaxCode() - shift >= half)
    shift = half;
  // Blocks must be whole, unlike the last group of a row.
  int64_t span = std::min(scheme.getSpan(), columns);
  int64_t block = std::gcd(span, columns);

  std::vector<char> codes, zeroPoints;
  std::vector<float> scales;
  for (int64_t first = 0; first < rows * columns; first += block) {
    int64_t place =
        first / columns * matrix.getSpansPerRow() + first % columns / span;
    // Scales must be positive. Inverting all bits negates every difference.
    float scale = matrix.scales[place];
    auto encode = [&](int64_t code) {
      int64_t stored = scale < 0 ? ~(code - shift) : code - shift;
      return static_cast<char>(stored & (2 * half - 1));
    };
    scales.push_back(scale ? std::abs(scale) : 1);
    zeroPoints.push_back(encode(matrix.zeroPoints[place]));
    for (uint8_t code : ArrayRef(matrix.codes).slice(first, block))
      codes.push_back(scale ? encode(code) : zeroPoints.back());
  }

  Type storage = b.getIntegerType(bits);
  auto values = RankedTensorType::get({rows, columns}, b.getF32Type());
  RankedTensorType blocks = values.clone({rows, columns / block});
  auto element = quant::UniformQuantizedSubChannelType::get(
      quant::QuantizationFlags::Signed, storage, b.getF32Type(),
      DenseElementsAttr::get(blocks, ArrayRef(scales)),
      DenseElementsAttr::getFromRawBuffer(blocks.clone(storage), zeroPoints),
      /*quantizedDimensions=*/{0, 1}, /*blockSizes=*/{1, block}, -half,
      half - 1);
  Value stored = arith::ConstantOp::create(
      b, DenseElementsAttr::getFromRawBuffer(values.clone(storage), codes));
  return quant::DequantizeCastOp::create(
      b, values,
      quant::StorageCastOp::create(b, values.clone(element), stored));
}

static Value multiply(TensorBuilder &b, QuantizedMatmulOp op, Value values) {
  RankedTensorType type = op.getType().clone(b.getF32Type());
  Value zeros = b.fill(b.empty(type, b.size(op.getInput(), 0)), 0);
  auto product = linalg::MatmulOp::create(b, ValueRange{op.getInput(), values},
                                          ValueRange{zeros});
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  maps[1] = maps[1].getSubMap({1, 0});
  product.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  return product.getResult(0);
}

static StringRef getObstacle(Operation *op) {
  for (Operation *user : op->getUsers()) {
    auto matmul = dyn_cast<QuantizedMatmulOp>(user);
    if (matmul && matmul.getActivations() != Activations::F32)
      return "a matmul rounds its activations; quantize with activations=f32";
    if (!matmul && !isa<DequantizeOp, EmbeddingOp>(user))
      return "it is passed on as a quantized matrix";
  }
  return UniformMatrix::getObstacle(op);
}

static LogicalResult convert(Operation *op) {
  if (StringRef obstacle = getObstacle(op); !obstacle.empty()) {
    emitRemark(op->getLoc(), "this matrix is not converted: ") << obstacle;
    return success();
  }
  FailureOr<UniformMatrix> matrix = UniformMatrix::read(op);
  if (failed(matrix))
    return failure();
  TensorBuilder b(op->getLoc(), op);
  Value values = createValues(b, *matrix);
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    if (auto embedding = dyn_cast<EmbeddingOp>(user)) {
      embedding.getTableMutable().assign(values);
      continue;
    }
    b.setInsertionPoint(user);
    b.setLoc(user->getLoc());
    auto matmul = dyn_cast<QuantizedMatmulOp>(user);
    Value old = user->getResult(0);
    old.replaceAllUsesWith(
        b.convertElements(matmul ? multiply(b, matmul, values) : values,
                          getElementTypeOrSelf(old)));
  }
  return success();
}

namespace {
struct ConvertLLMToQuantPass
    : llm::impl::ConvertLLMToQuantPassBase<ConvertLLMToQuantPass> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      return isa<QuantizeOp, AssembleOp>(op) ? convert(op) : success();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }
};
} // namespace
