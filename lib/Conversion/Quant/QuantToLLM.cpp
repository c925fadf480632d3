//===- QuantToLLM.cpp - Matrices of !quant.uniform as quantized ones ------===//

#include "UniformMatrix.h"

#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/IR/Shapes.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTQUANTTOLLMPASS
#include "LLMDialect/Conversion/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

namespace {
/// The scales and zero points of any of the uniform types, over a matrix.
struct Parameters {
  static std::optional<Parameters> get(RankedTensorType matrix);

  /// Where an element's parameters are.
  int64_t locate(int64_t row, int64_t column) const {
    return row / block[0] * (shape[1] / block[1]) + column / block[1];
  }

  quant::QuantizedType type;
  SmallVector<int64_t, 2> shape, block;
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
};

/// Converts one `quant.dcast`. Groups run along `axis` of its operand.
class Converter {
public:
  Converter(quant::DequantizeCastOp op, Parameters parameters, int axis)
      : b(op.getLoc(), op), op(op), given(std::move(parameters)), axis(axis),
        rows(given.shape[1 - axis]), columns(given.shape[axis]),
        bits(given.type.getStorageTypeIntegralWidth()),
        shift(given.type.isSigned() ? 1 << (bits - 1) : 0) {}

  LogicalResult convert(int64_t group);

private:
  FailureOr<Value> createCodes();
  Value orient(Value matrix) {
    return axis == 1 ? matrix : b.transpose(matrix);
  }

  TensorBuilder b;
  quant::DequantizeCastOp op;
  Parameters given;
  int axis;
  int64_t rows, columns;
  unsigned bits;
  /// What makes a stored number an unsigned code.
  int64_t shift;
};
} // namespace

static double roundTo(Type type, double number) {
  APFloat value(number);
  bool losesInfo = false;
  value.convert(cast<FloatType>(type).getFloatSemantics(),
                APFloat::rmNearestTiesToEven, &losesInfo);
  return value.convertToDouble();
}

std::optional<Parameters> Parameters::get(RankedTensorType matrix) {
  Parameters found;
  found.type = cast<quant::QuantizedType>(matrix.getElementType());
  found.shape.assign(matrix.getShape());
  found.block = found.shape;
  if (auto whole = dyn_cast<quant::UniformQuantizedType>(found.type)) {
    found.scales = {whole.getScale()};
    found.zeroPoints = {whole.getZeroPoint()};
  } else if (auto channels =
                 dyn_cast<quant::UniformQuantizedPerAxisType>(found.type)) {
    found.block[channels.getQuantizedDimension()] = 1;
    found.scales.assign(channels.getScales());
    found.zeroPoints.assign(channels.getZeroPoints());
  } else if (auto blocks =
                 dyn_cast<quant::UniformQuantizedSubChannelType>(found.type)) {
    for (auto [axis, size] : blocks.getBlockSizeInfo())
      found.block[axis] = size;
    for (const APFloat &scale : blocks.getScales().getValues<APFloat>())
      found.scales.push_back(scale.convertToDouble());
    for (const APInt &zero : blocks.getZeroPoints().getValues<APInt>())
      found.zeroPoints.push_back(
          static_cast<int64_t>(zero.roundToDouble(found.type.isSigned())));
  } else {
    return std::nullopt;
  }
  for (double &scale : found.scales)
    scale = roundTo(found.type.getExpressedType(), scale);
  return found;
}

/// The unsigned codes, in the operand's orientation.
FailureOr<Value> Converter::createCodes() {
  auto type = RankedTensorType::get(given.shape, b.getI8Type());
  Operation *producer = op.getInput().getDefiningOp();
  if (!isa_and_present<quant::StorageCastOp, quant::QuantizeCastOp>(producer) ||
      !getWeightView(producer->getOperand(0))) {
    Value stored = b.createOrFold<quant::StorageCastOp>(
        type.clone(b.getIntegerType(bits)), op.getInput());
    return b.generic({{stored, {0, 1}}}, {b.empty(type), {0, 1}},
                     [&](ArrayRef<Expr> x) {
                       return x[0].zeroExtend(b.getI32Type()) ^ shift;
                     });
  }

  bool isFloat = isa<quant::QuantizeCastOp>(producer);
  std::vector<char> codes;
  auto addCode = [&](double number) {
    if (!isFloat)
      return codes.push_back(
          static_cast<char>(static_cast<int>(number) ^ shift));
    int64_t place = given.locate(std::ssize(codes) / given.shape[1],
                                 std::ssize(codes) % given.shape[1]);
    double stored =
        std::rint(number / given.scales[place]) + given.zeroPoints[place];
    stored = std::fmin(std::fmax(stored, given.type.getStorageTypeMin()),
                       given.type.getStorageTypeMax());
    codes.push_back(static_cast<char>(static_cast<int>(stored) + shift));
  };
  if (failed(forEachElement(producer->getOperand(0), addCode)))
    return failure();
  return Value(arith::ConstantOp::create(
      b, DenseElementsAttr::getFromRawBuffer(type, codes)));
}

LogicalResult Converter::convert(int64_t group) {
  FailureOr<Value> codes = createCodes();
  if (failed(codes))
    return failure();
  int64_t block = given.block[axis];
  auto blocks = RankedTensorType::get({rows, columns / block}, b.getF32Type());
  std::vector<float> scales;
  std::vector<uint8_t> zeroPoints;
  for (int64_t row : llvm::seq(rows)) {
    for (int64_t column = 0; column < columns; column += block) {
      int64_t place =
          axis ? given.locate(row, column) : given.locate(column, row);
      scales.push_back(static_cast<float>(given.scales[place]));
      zeroPoints.push_back(given.zeroPoints[place] + shift);
    }
  }

  bool fitsF16 = llvm::all_of(given.scales, [&](double scale) {
    return roundTo(b.getF16Type(), scale) == scale;
  });
  bool isShared =
      llvm::all_equal(zeroPoints) && zeroPoints[0] >= 1 && zeroPoints[0] <= 128;
  auto scheme = b.getAttr<SchemeAttr>(
      b.getIntegerType(bits), group, fitsF16 ? b.getF16Type() : b.getF32Type(),
      isShared ? int64_t{zeroPoints[0]} : 0, QuantRule::Given,
      isShared ? Type() : b.getIntegerType(8, /*isSigned=*/false),
      /*subgroupSize=*/int64_t{0}, /*factorType=*/Type());
  auto constant = [&](DenseElementsAttr numbers) -> Value {
    return arith::ConstantOp::create(b, numbers);
  };
  SmallVector<Value> offsets;
  if (!isShared)
    offsets = {constant(DenseElementsAttr::get(blocks.clone(b.getI8Type()),
                                               ArrayRef(zeroPoints)))};
  Value oriented = orient(*codes);
  Value matrix = AssembleOp::create(
      b, b.getType<QuantizedType>(rows, columns, scheme), oriented,
      constant(DenseElementsAttr::get(blocks, ArrayRef(scales))), offsets,
      ArrayRef<int64_t>{1, block});
  auto values =
      RankedTensorType::get({rows, columns}, given.type.getExpressedType());
  op.replaceAllUsesWith(orient(DequantizeOp::create(b, values, matrix)));
  return success();
}

/// Whether the first contraction that uses `matrix` sums over its first axis.
static bool isSummedOverRows(Value matrix) {
  for (OpOperand &use : matrix.getUses()) {
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    if (auto transpose = dyn_cast<linalg::TransposeOp>(use.getOwner()))
      return isSummedOverRows(transpose->getResult(0)) !=
             (transpose.getPermutation()[0] == 1);
    if (!user || !user.getNumReductionLoops())
      continue;
    auto loop =
        dyn_cast<AffineDimExpr>(user.getMatchingIndexingMap(&use).getResult(0));
    return loop && user.getIteratorTypesArray()[loop.getPosition()] ==
                       utils::IteratorType::reduction;
  }
  return false;
}

/// The size of groups within blocks along `axis`, or 0 if there is none.
static int64_t chooseGroup(const Parameters &given, int axis) {
  constexpr int64_t kUsual = 32, kLargest = 128;
  int64_t block = given.block[axis];
  bool isWhole = block == given.shape[axis];
  int64_t step = isWhole ? kUsual : 4;
  for (int64_t group = kLargest; group > 0; group -= step)
    if (block % group == 0)
      return group;
  return isWhole ? kUsual : 0;
}

static LogicalResult convert(quant::DequantizeCastOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getInput().getType());
  auto rounding = op.getInput().getDefiningOp<quant::QuantizeCastOp>();
  // These are activations.
  if (!type || type.getRank() != 2 || !type.hasStaticShape() ||
      (rounding && !getWeightView(rounding.getInput())))
    return success();

  auto decline = [&](StringRef reason) {
    emitRemark(op.getLoc(), "this matrix is not converted: ") << reason;
    return success();
  };
  if (type.getNumElements() == 0 || type.getNumElements() > kMaxElements ||
      *llvm::max_element(type.getShape()) > kMaxSize)
    return decline("it is empty, or beyond the limits of a quantized matrix");
  auto element = cast<quant::QuantizedType>(type.getElementType());
  unsigned bits = element.getStorageTypeIntegralWidth();
  std::optional<Parameters> given;
  if (bits < 2 || bits > 8 ||
      !isa<Float32Type, Float16Type, BFloat16Type>(
          element.getExpressedType()) ||
      !(given = Parameters::get(type)))
    return decline(
        "it is not uniform codes of 2 to 8 bits for f32, f16 or bf16");
  if (!llvm::all_of(given->zeroPoints, [&](int64_t zero) {
        return element.isSigned() ? llvm::isIntN(bits, zero)
                                  : llvm::isUIntN(bits, zero);
      }))
    return decline("a zero point is beyond the range of its codes");
  int summed = isSummedOverRows(op) ? 0 : 1;
  for (int axis : {summed, 1 - summed})
    if (int64_t group = chooseGroup(*given, axis))
      return Converter(op, *given, axis).convert(group);
  return decline("its blocks are neither whole rows nor a multiple of 4 long");
}

namespace {
struct ConvertQuantToLLMPass
    : llm::impl::ConvertQuantToLLMPassBase<ConvertQuantToLLMPass> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk(
        [](quant::DequantizeCastOp op) -> WalkResult { return convert(op); });
    if (result.wasInterrupted())
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }
};
} // namespace
