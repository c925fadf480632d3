//===- WideIntegers.cpp - Emulate i64 with pairs of i32 -------------------===//
//
// Upstream's patterns do the work, on scalars so that no vector gets a second
// axis. What they lack or get wrong is first put in terms of what they have.
//
//===----------------------------------------------------------------------===//

#include "Legalize.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/WideIntEmulationConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

static bool isWide(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return (vector ? vector.getElementType() : type).isSignlessInteger(64);
}

static Expr scalarizeReduction(ImplicitLocOpBuilder &b,
                               vector::ReductionOp op) {
  Value result = op.getAcc();
  forEachLane(op.getSourceVectorType(), [&](ArrayRef<int64_t> position) {
    Value lane = getLane({b, op.getVector()}, position);
    result = result ? vector::makeArithReduction(b, b.getLoc(), op.getKind(),
                                                 lane, result)
                    : lane;
  });
  return {b, result};
}

static Expr scalarize(ImplicitLocOpBuilder &b, Operation *op) {
  if (findType(op, isScalable) || isa<vector::MaskOp>(op->getParentOp()))
    return {};
  if (auto reduction = dyn_cast<vector::ReductionOp>(op))
    return scalarizeReduction(b, reduction);
  auto type = op->getNumResults() == 1
                  ? dyn_cast<VectorType>(op->getResult(0).getType())
                  : VectorType();
  if (isa<vector::BitCastOp>(op))
    return expandBitcast(b, op);
  if (!type || !op->hasTrait<OpTrait::Scalarizable>())
    return {};
  return buildLanes(b, type, [&](ArrayRef<int64_t> position) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      mapping.map(operand, Value(getLane({b, operand}, position)));
    Value lane = b.clone(*op, mapping)->getResult(0);
    lane.setType(type.getElementType());
    return lane;
  });
}

static Expr negateIf(Expr condition, Expr value) {
  return select(condition, -value, value);
}

static Expr getHigh(Expr value) { return resize(value >> 32, 32); }

/// Unsigned long division. Returns the quotient and the remainder.
static std::pair<Expr, Expr> divide(Expr dividend, Expr divisor) {
  ImplicitLocOpBuilder &b = dividend.getBuilder();
  auto index = [&](int n) { return Expr::constant(b, b.getIndexType(), n); };
  // The dividend's bits leave at the top as the quotient's come in below.
  auto step = [&](OpBuilder &, Location, Value, ValueRange state) {
    Expr bits(b, state[0]), rest(b, state[1]);
    rest = (rest << 1) | (bits >> 63);
    Expr fits(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::uge, rest, divisor));
    Value quotient = (bits << 1) | resize(fits, 64);
    scf::YieldOp::create(
        b, ValueRange{quotient, select(fits, rest - divisor, rest)});
  };
  SmallVector<Value> initial{dividend, dividend.like(0)};
  SmallVector<Value> bounds{index(0), index(64), index(1)};
  auto loop =
      scf::ForOp::create(b, bounds[0], bounds[1], bounds[2], initial, step);
  return {{b, loop.getResult(0)}, {b, loop.getResult(1)}};
}

template <typename OpTy>
static Expr convert(Expr value, Type type) {
  return {value.getBuilder(),
          OpTy::create(value.getBuilder(), type, Value(value))};
}

/// Rounds once: the 32 leading bits are converted, with the last one set if any
/// after them is.
static Expr convertUnsignedToF32(Expr value) {
  Builder &b = value.getBuilder();
  Expr shift = 32 - getHigh(value).apply<math::CountLeadingZerosOp>();
  Expr leading = value >> resize(shift, 64);
  Expr isExact = equal(leading << resize(shift, 64), value);
  Expr word = resize(leading, 32) | resize(isExact ^ 1, 32);
  Expr scale = ((shift + 127) << 23).bitcast(b.getF32Type());
  return convert<arith::UIToFPOp>(word, b.getF32Type()) * scale;
}

static Expr convertToUnsigned(Expr value) {
  Type i32 = value.getBuilder().getI32Type();
  Expr high = convert<arith::FPToUIOp>(value * 0x1p-32, i32);
  Expr rest = value - convert<arith::UIToFPOp>(high, value.getType()) * 0x1p32;
  Expr low = convert<arith::FPToUIOp>(rest, i32);
  return (resize(high, 64) << 32) | resize(low, 64);
}

/// Loses nothing whether `index` has 32 bits or 64, hence the two shifts.
static Expr expandIndexCast(Expr value, bool isSigned) {
  Builder &b = value.getBuilder();
  if (value.getType().isIndex()) {
    auto shift = [&](Expr x) {
      return isSigned ? x.apply<arith::ShRSIOp>(Value(x.like(16))) : x >> 16;
    };
    Expr high = resize(shift(shift(value)).to(b.getI32Type()), 64) << 32;
    return high | resize(value.to(b.getI32Type()), 64);
  }
  auto toIndex = [&](Expr word) {
    return convert<arith::IndexCastUIOp>(word, b.getIndexType());
  };
  Expr high = toIndex(getHigh(value)) << 16 << 16;
  return high | toIndex(resize(value, 32));
}

static Expr expandScalar(ImplicitLocOpBuilder &b, Operation *op) {
  if (!isComputation(op) || op->getNumResults() != 1 ||
      isa<ShapedType>(op->getResult(0).getType()))
    return {};
  Expr x(b, op->getOperands().front()), y(b, op->getOperands().back());
  Type type = op->getResult(0).getType();
  auto getSize = [](Expr value) { return negateIf(value < 0, value); };
  if (isa<math::AbsIOp>(op))
    return getSize(x);
  if (isa<arith::DivUIOp>(op))
    return divide(x, y).first;
  if (isa<arith::RemUIOp>(op))
    return divide(x, y).second;
  if (isa<arith::DivSIOp, arith::RemSIOp>(op)) {
    Expr dividend = getSize(x);
    auto [quotient, rest] = divide(dividend, getSize(y));
    return isa<arith::DivSIOp>(op) ? negateIf((x ^ y) < 0, quotient)
                                   : negateIf(x < 0, rest);
  }
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return expandIndexCast(x, isa<arith::IndexCastOp>(op));
  if (isa<arith::FPToUIOp, arith::FPToSIOp>(op)) {
    x = x.getType().getIntOrFloatBitWidth() < 32 ? x.toF32() : x;
    Expr size = convertToUnsigned(magnitude(x));
    return negateIf(x < 0, size);
  }
  if (isa<arith::UIToFPOp>(op) && (type.isF32() || type.isF16()))
    return convertUnsignedToF32(x).to(type);
  if (isa<arith::SIToFPOp>(op) && (type.isF32() || type.isF16())) {
    Expr size = convertUnsignedToF32(getSize(x));
    return negateIf(x < 0, size).to(type);
  }
  return {};
}

/// For a shift by zero, upstream shifts a half by 32, which is poison.
static Expr guardShift(ImplicitLocOpBuilder &b, Operation *op) {
  if (!isa<arith::ShLIOp, arith::ShRUIOp>(op))
    return {};
  Expr shifted(b, b.clone(*op)->getResult(0));
  return select(equal(Expr(b, op->getOperand(1)), 0),
                Expr(b, op->getOperand(0)), shifted);
}

/// Unlike `vector.from_elements`, insertions stay valid on pairs.
static Expr expandFromElements(ImplicitLocOpBuilder &b, Operation *op) {
  if (!isa<vector::FromElementsOp>(op))
    return {};
  Type type = op->getResult(0).getType();
  Value vector = Expr::constant(b, type, 0);
  unsigned lane = 0;
  forEachLane(type, [&](ArrayRef<int64_t> position) {
    vector =
        vector::InsertOp::create(b, op->getOperand(lane++), vector, position);
  });
  return {b, vector};
}

/// Whether `op` is valid with another axis at the end of each wide type.
static bool takesPairs(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>() && !op->getNumSuccessors())
    return takesPairs(op->getParentOp());
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return !isWide(loop.getStep().getType());
  if (auto branch = dyn_cast<cf::SwitchOp>(op))
    return !isWide(branch.getFlag().getType());
  return isControlFlow(op) || isa<ub::PoisonOp, vector::BroadcastOp,
                                  vector::ExtractOp, vector::InsertOp>(op);
}

static Value bridgePairs(Expr value, Type type) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  if (!isWide(type)) {
    auto single = VectorType::Builder(cast<VectorType>(type))
                      .setElementType(b.getI64Type());
    single.setDim(cast<VectorType>(type).getRank() - 1, 1);
    value = isa<VectorType>(value.getType())
                ? convert<vector::ShapeCastOp>(value, VectorType(single))
                : convert<vector::BroadcastOp>(value, VectorType(single));
    return convert<vector::BitCastOp>(value, type);
  }
  auto vector = dyn_cast<VectorType>(type);
  SmallVector<int64_t> shape(vector ? vector.getShape() : ArrayRef<int64_t>());
  shape.push_back(1);
  value =
      convert<vector::BitCastOp>(value, VectorType::get(shape, b.getI64Type()));
  return vector ? convert<vector::ShapeCastOp>(value, type) : getLane(value, 0);
}

LogicalResult legalize::emulateWideIntegers(const Scope &scope) {
  MLIRContext *context = scope.getContext();
  if (!scope.limits.noArithmetic.has(IntegerType::get(context, 64)) ||
      scope.findOps(isWide).empty())
    return success();

  scope.expand(isWide, scalarize);
  RewritePatternSet divisions(context);
  arith::populateCeilFloorDivExpandOpsPatterns(divisions);
  scope.applyPatterns(isWide, std::move(divisions));
  scope.expand(isWide, expandScalar);
  scope.expand(isWide, guardShift);
  scope.applyPatterns(isWide, RewritePatternSet(context));
  scope.expand(isWide, expandFromElements);

  arith::WideIntEmulationConverter converter(32);
  RewritePatternSet patterns(context);
  arith::populateArithWideIntEmulationPatterns(converter, patterns);
  // An op without a pattern is left for the final check.
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    bool converts = isa<arith::ArithDialect>(op->getDialect()) &&
                    !isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
                    findType(op, isWide);
    return converts ? std::nullopt : std::optional(true);
  });
  SmallVector<Operation *> ops = scope.findOps(isWide);
  llvm::erase_if(ops, [](Operation *op) {
    return !isa_and_present<arith::ArithDialect>(op->getDialect());
  });
  ConversionConfig config;
  config.buildMaterializations = false;
  if (failed(applyPartialConversion(ops, target, std::move(patterns), config)))
    return failure();

  auto toPairs = [&](Type type) {
    return isWide(type) ? converter.convertType(type) : type;
  };
  return retype(scope, {toPairs, std::not_fn(takesPairs), bridgePairs});
}
