//===- NarrowIntegers.cpp - Emulate integers of under 32 bits -------------===//
//
// A narrow integer lives in an i32, with zeros above it.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/Numerics/MathPatterns.h"
#include "Legalize.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

static unsigned getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

/// Whether `op` reads integers as signed. Most ops do not care.
static bool readsSigned(Operation *op) {
  using vector::CombiningKind;
  return TypeSwitch<Operation *, bool>(op)
      .Case([](arith::CmpIOp compare) {
        using enum arith::CmpIPredicate;
        return llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate());
      })
      .Case<vector::ContractionOp, vector::MultiDimReductionOp,
            vector::OuterProductOp, vector::ReductionOp, vector::ScanOp>(
          [](auto reduce) {
            return reduce.getKind() != CombiningKind::MINUI &&
                   reduce.getKind() != CombiningKind::MAXUI;
          })
      .Case<gpu::AllReduceOp, gpu::SubgroupReduceOp>([](auto reduce) {
        return reduce.getOp() == gpu::AllReduceOperation::MINSI ||
               reduce.getOp() == gpu::AllReduceOperation::MAXSI;
      })
      .Default(llvm::IsaPred<arith::CeilDivSIOp, arith::DivSIOp,
                             arith::FloorDivSIOp, arith::IndexCastOp,
                             arith::MaxSIOp, arith::MinSIOp, arith::RemSIOp,
                             arith::ShRSIOp, arith::SIToFPOp, math::AbsIOp,
                             math::FPowIOp, math::IPowIOp, vector::PrintOp>);
}

/// The results of the ops whose meaning depends on the width, or none.
static SmallVector<Value> computeInWords(ImplicitLocOpBuilder &b,
                                         Operation *op) {
  if (!isa<math::CountLeadingZerosOp, math::CountTrailingZerosOp,
           arith::AddUIExtendedOp, arith::MulSIExtendedOp,
           arith::MulUIExtendedOp>(op))
    return {};
  unsigned width = getWidth(op->getOperand(0));
  bool isSigned = isa<arith::MulSIExtendedOp>(op);
  Expr x = resize({b, op->getOperand(0)}, 32, isSigned);
  if (isa<math::CountLeadingZerosOp>(op))
    return {resize(x.apply<math::CountLeadingZerosOp>() - (32 - width), width)};
  if (isa<math::CountTrailingZerosOp>(op))
    return {
        resize((x | (1U << width)).apply<math::CountTrailingZerosOp>(), width)};

  Expr y = resize({b, op->getOperand(1)}, 32, isSigned);
  if (isa<arith::AddUIExtendedOp>(op))
    return {resize(x + y, width), resize((x + y) >> width, 1)};
  if (width > 16)
    return {};
  return {resize(x * y, width), resize((x * y) >> width, width)};
}

/// Makes a loop count in i32.
static void widenCounter(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  for (OpOperand &bound :
       loop->getOpOperands().take_front(loop.getNumControlOperands()))
    bound.set(resize({b, bound.get()}, 32, !loop.getUnsignedCmp()));
  Value counter = loop.getInductionVar();
  Type narrow = counter.getType();
  counter.setType(b.getI32Type());
  b.setInsertionPointToStart(loop.getBody());
  auto truncated = arith::TruncIOp::create(b, narrow, counter);
  counter.replaceAllUsesExcept(truncated, truncated);
}

namespace {
/// Rewrites the casts to and from narrow integers as operations on words.
struct CastExpander {
  Expr toWord(Expr value) const {
    return isNarrow(value.getType())
               ? reinterpret(b, value, value.getTypeWith(b.getI32Type()))
               : value;
  }

  Expr expandResize(Expr value, Type type, bool isSigned) const {
    Expr word = toWord(value);
    if (isSigned && isNarrow(value.getType())) {
      Expr unused = word.like(32 - getWidth(value));
      word = (word << unused).apply<arith::ShRSIOp>(Value(unused));
    }
    unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
    if (!isNarrow(type))
      return resize(word, width, isSigned);
    return reinterpret(b, resize(word, 32, isSigned) & ((1U << width) - 1),
                       type);
  }

  /// Goes between a float and its bits through a word's worth of such floats.
  Expr expandFloatBits(Expr value, Type type) const {
    if (32 % getWidth(value))
      return {};
    auto makeVector = [&](Expr lane, int64_t count) {
      Expr zero = lane.like(0);
      return buildLanes(b, VectorType::get(count, lane.getType()),
                        [&](ArrayRef<int64_t> position) -> Value {
                          return position.front() ? zero : lane;
                        });
    };
    Type element = getElementTypeOrSelf(type);
    return buildLanes(b, type, [&](ArrayRef<int64_t> position) -> Value {
      Expr lane = getLane(value, position);
      if (!lane.isFloat())
        return getLane(makeVector(toWord(lane), 1).bitcast(element), 0);
      Expr word = makeVector(lane, 32 / getWidth(lane)).bitcast(b.getI32Type());
      return reinterpret(b, getLane(word, 0), element);
    });
  }

  ImplicitLocOpBuilder &b;
  TypeFilter isNarrow;
};
} // namespace

LogicalResult legalize::emulateNarrowIntegers(const Scope &scope) {
  auto isNarrow = [&](Type type) {
    Type element = isa<VectorType>(type) ? getElementTypeOrSelf(type) : type;
    return element.isInteger() && element.getIntOrFloatBitWidth() < 32 &&
           scope.limits.noArithmetic.has(element);
  };
  auto isResize =
      llvm::IsaPred<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>;
  Type i32 = IntegerType::get(scope.getContext(), 32);

  scope.expand(isNarrow, [](ImplicitLocOpBuilder &b, Operation *op) {
    return isa<vector::BitCastOp>(op) ? expandBitcast(b, op) : Expr();
  });
  for (Operation *op : scope.findOps(isNarrow)) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (SmallVector<Value> results = computeInWords(b, op); !results.empty()) {
      op->replaceAllUsesWith(results);
      op->erase();
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (isNarrow(loop.getStep().getType()))
        widenCounter(loop);
    } else if (isComputation(op) && !isResize(op) &&
               !isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op)) {
      widen(op, i32, readsSigned(op));
    }
  }
  scope.expand(isNarrow, [&](ImplicitLocOpBuilder &b, Operation *op) -> Expr {
    if (!isResize(op) && !isa<arith::BitcastOp>(op))
      return {};
    CastExpander expander{b, isNarrow};
    Expr value(b, op->getOperand(0));
    Type type = op->getResult(0).getType();
    if (value.getType() == type)
      return value;
    return isResize(op)
               ? expander.expandResize(value, type, isa<arith::ExtSIOp>(op))
               : expander.expandFloatBits(value, type);
  });

  auto convert = [&](Type type) -> Type {
    if (!isNarrow(type))
      return type;
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.clone(i32) : i32;
  };
  auto keeps = [](Operation *op) {
    return isForeign(op) || isElementAccess(op) || isComputation(op) ||
           isa<arith::BitcastOp, vector::BitCastOp>(op);
  };
  auto bridge = [](Expr value, Type type) -> Value {
    return resize(value, getElementTypeOrSelf(type).getIntOrFloatBitWidth());
  };
  return retype(scope, {convert, keeps, bridge});
}
