//===- UniformMatrix.cpp - The numbers of a quantized matrix --------------===//

#include "UniformMatrix.h"

#include "LLMDialect/Conversion/LLMToLinalg.h"
#include "LLMDialect/Numerics/Evaluator.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/ScaleSearch.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace mlir::llm;

LogicalResult llm::forEachElement(Value weight,
                                  function_ref<void(double)> visit) {
  auto [root, view] = *getWeightView(weight);
  auto file = dyn_cast<WeightOp>(root);
  TypedAttr attr;
  if (!file)
    attr = cast<arith::ConstantOp>(root).getValue();
  else if (llvm::Error error = readResource(file).moveInto(attr))
    return file.emitError(llvm::toString(std::move(error)));
  FailureOr<ConstantData> data = ConstantData::get(attr);
  if (failed(data))
    return root->emitOpError("has elements that cannot be read");
  view.forEachOffset([&](int64_t offset) { visit(data->read(offset)); });
  // The context would keep the data until it ends.
  if (file)
    cast<DenseResourceElementsAttr>(attr).getRawHandle().getResource()->setBlob(
        {});
  return success();
}

template <typename T>
static LogicalResult readAll(Value weight, std::vector<T> &numbers) {
  return forEachElement(weight, [&](double number) {
    numbers.push_back(static_cast<T>(number));
  });
}

/// The matrix that `op` rounds.
static LogicalResult readInput(QuantizeOp op, std::vector<float> &elements) {
  OperandRange sources = getMatrixSources(op);
  if (failed(readAll(sources[0], elements)))
    return failure();
  if (sources.size() > 1) {
    auto getFactor = Evaluator::get(
        op.getLoc(), [](Expr gain, Expr) { return computeBalance(gain); });
    std::vector<float> factors;
    if (failed(getFactor) || failed(readAll(sources[1], factors)))
      return failure();
    for (float &factor : factors)
      factor = (*getFactor)(factor, 0);
    for (auto [i, element] : llvm::enumerate(elements))
      element *= factors[i % factors.size()];
  }
  if (!llvm::all_of(elements, [](float x) { return std::isfinite(x); }))
    return op.emitOpError("is of a weight that has a NaN or an infinity");
  return success();
}

/// Uneven levels become codes of their own, in a wider type.
static LogicalResult search(QuantizeOp op, ArrayRef<float> elements,
                            UniformMatrix &matrix) {
  SchemeAttr scheme = matrix.type.getScheme();
  MLIRContext *context = op.getContext();
  unsigned bits = llvm::Log2_64_Ceil(2 * getLowestMagnitude(scheme));
  int zero = 1 << (bits - 1);
  using Loader = Evaluator::Loader;
  auto getScale = Evaluator::get(op.getLoc(), [&](Expr x, Expr, Loader load) {
    return ScaleSearch(scheme, x.like(0), load).chooseScale();
  });
  auto getFactor = Evaluator::get(op.getLoc(), [&](Expr span, Expr scale,
                                                   Loader load) {
    Expr index = span.to(span.getBuilder().getI32Type()).toIndex();
    return ScaleSearch(scheme, scale.like(0), load).chooseFactor(index, scale);
  });
  // This one's array is the element alone.
  auto getLevel =
      Evaluator::get(op.getLoc(), [&](Expr scale, Expr factor, Loader load) {
        ImplicitLocOpBuilder &b = scale.getBuilder();
        Expr element = load(Expr::constant(b, b.getIndexType(), 0));
        return centerCode(scheme,
                          computeSearchedCode(scheme, element, scale, factor));
      });
  if (failed(getScale) || failed(getFactor) || failed(getLevel))
    return failure();

  int64_t rows = matrix.type.getRows(), columns = matrix.type.getColumns();
  int64_t size = scheme.getGroupSize(), span = scheme.getSpan();
  int64_t spans = matrix.getSpansPerRow();
  matrix.codes.resize(elements.size());
  matrix.scales.resize(rows * spans);
  matrix.zeroPoints.resize(rows * spans, zero);
  parallelFor(context, 0, rows, [&](size_t row) {
    Evaluator scaleOf = *getScale, factorOf = *getFactor, levelOf = *getLevel;
    std::vector<float> padded = elements.slice(row * columns, columns);
    padded.resize(matrix.type.getGroupsPerRow() * size);
    float scale = 0, factor = 0;
    for (int64_t column = 0; column < columns; ++column) {
      auto group = ArrayRef(padded).slice(column - column % size, size);
      if (column % size == 0)
        scale = scaleOf(0, 0, group);
      if (column % span == 0) {
        int64_t number = column % size / span;
        factor = factorOf(static_cast<float>(number), scale, group);
        matrix.scales[row * spans + column / span] = scale * factor;
      }
      matrix.codes[row * columns + column] =
          static_cast<int>(levelOf(scale, factor, padded[column])) + zero;
    }
  });
  matrix.type = QuantizedType::get(
      context, rows, columns,
      SchemeAttr::get(context, IntegerType::get(context, bits), span,
                      Float32Type::get(context), zero, QuantRule::Given));
  return success();
}

static LogicalResult quantize(QuantizeOp op, UniformMatrix &matrix) {
  SchemeAttr scheme = matrix.type.getScheme();
  std::vector<float> elements;
  if (failed(readInput(op, elements)))
    return failure();
  if (scheme.isSearched())
    return search(op, elements, matrix);

  auto getPeak = Evaluator::get(op.getLoc(), updatePeak);
  auto getScale = Evaluator::get(
      op.getLoc(), [&](Expr peak, Expr) { return computeScale(scheme, peak); });
  auto getCode = Evaluator::get(op.getLoc(), [&](Expr element, Expr peak) {
    return computeCode(scheme, element, peak);
  });
  if (failed(getPeak) || failed(getScale) || failed(getCode))
    return failure();

  int64_t columns = matrix.type.getColumns(), size = scheme.getGroupSize();
  for (int64_t row : llvm::seq(matrix.type.getRows())) {
    for (int64_t first = 0; first < columns; first += size) {
      auto group = ArrayRef(elements).slice(row * columns + first,
                                            std::min(size, columns - first));
      float peak = 0;
      for (float element : group)
        peak = (*getPeak)(peak, element);
      matrix.scales.push_back((*getScale)(peak, 0));
      matrix.zeroPoints.push_back(static_cast<int>(scheme.getZeroPoint()));
      for (float element : group)
        matrix.codes.push_back(static_cast<uint8_t>((*getCode)(element, peak)));
    }
  }
  return success();
}

static LogicalResult assemble(AssembleOp op, UniformMatrix &matrix) {
  SchemeAttr scheme = matrix.type.getScheme();
  auto round = Evaluator::get(op.getLoc(), [&](Expr scale, Expr) {
    return saturate(scale, scheme.getScaleType());
  });
  // A scheme has either zero points or factors, if it has no float offsets.
  std::vector<uint32_t> words, extras;
  std::vector<float> scales;
  if (failed(round) || failed(readAll(op.getCodes(), words)) ||
      failed(readAll(op.getScales(), scales)) ||
      (!op.getExtras().empty() && failed(readAll(op.getExtras()[0], extras))))
    return failure();
  if (!llvm::all_of(scales, [](float x) { return std::isfinite(x); }))
    return op.emitOpError("has a scale that is a NaN or an infinity");

  int64_t packed = scheme.getCodesPer(getElementTypeOrSelf(op.getCodes()));
  int64_t wordsPerRow = op.getCodes().getType().getDimSize(1);
  ArrayRef<int64_t> block = op.getBlock();
  int64_t blocksPerRow = matrix.type.getScalesShape(block)[1];
  for (int64_t row : llvm::seq(matrix.type.getRows())) {
    for (int64_t column : llvm::seq(matrix.type.getColumns())) {
      uint32_t word = words[row * wordsPerRow + column / packed];
      int64_t code = word >> (column % packed * scheme.getBits()) &
                     llvm::maxUIntN(scheme.getBits());
      matrix.codes.push_back(std::min(code, scheme.getMaxCode()));
    }
    for (int64_t span : llvm::seq(matrix.getSpansPerRow())) {
      int64_t place =
          row / block[0] * blocksPerRow + span * scheme.getSpan() / block[1];
      float scale = (*round)(scales[place], 0);
      if (Type type = scheme.getFactorType()) {
        int64_t perRow = matrix.type.getGroupsPerRow() * scheme.getNumFactors();
        scale *= APInt(32, extras[row * perRow + span])
                     .trunc(type.getIntOrFloatBitWidth())
                     .roundToDouble(type.isSignedInteger());
      }
      matrix.scales.push_back(scale);
      matrix.zeroPoints.push_back(static_cast<int>(
          scheme.hasOffsets() ? extras[place] : scheme.getZeroPoint()));
    }
  }
  if (static_cast<uint64_t>(*llvm::max_element(matrix.zeroPoints)) >
      llvm::maxUIntN(scheme.getBits()))
    return op.emitOpError("has a zero point beyond the range of its codes");
  return success();
}

StringRef UniformMatrix::getObstacle(Operation *op) {
  SchemeAttr scheme =
      cast<QuantizedType>(op->getResult(0).getType()).getScheme();
  if (!scheme.isInteger())
    return "its elements are floats";
  if (isa_and_present<FloatType>(scheme.getOffsetType()))
    return "its offsets are not whole numbers of steps";
  if (!llvm::all_of(getMatrixSources(op),
                    [](Value part) { return getWeightView(part).has_value(); }))
    return "its scales are not known when compiling";
  return {};
}

FailureOr<UniformMatrix> UniformMatrix::read(Operation *op) {
  UniformMatrix matrix{
      cast<QuantizedType>(op->getResult(0).getType()), {}, {}, {}};
  if (failed(isa<QuantizeOp>(op) ? quantize(cast<QuantizeOp>(op), matrix)
                                 : assemble(cast<AssembleOp>(op), matrix)))
    return failure();
  return matrix;
}
