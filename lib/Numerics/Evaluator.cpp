//===- Evaluator.cpp - Formulas on numbers, when compiling ----------------===//

#include "LLMDialect/Numerics/Evaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::llm;
using Function = float (*)(float, float, float);

template <const llvm::fltSemantics &(*GetSemantics)()>
static float roundTo(float number, float, float) {
  APFloat value(number);
  bool losesInfo = false;
  value.convert(GetSemantics(), APFloat::rmNearestTiesToEven, &losesInfo);
  return value.convertToFloat();
}

template <typename Operator>
static float applyBinary(float lhs, float rhs, float) {
  return Operator()(lhs, rhs);
}

template <float (*Unary)(float)>
static float applyUnary(float operand, float, float) {
  return Unary(operand);
}

static float copy(float number, float, float) { return number; }

/// Conditions and codes are floats too.
static Function getFunction(Operation *op) {
  return llvm::TypeSwitch<Operation *, Function>(op)
      .Case<arith::AddFOp, arith::AddIOp>(
          [](auto) { return applyBinary<std::plus<>>; })
      .Case<arith::SubFOp, arith::SubIOp>(
          [](auto) { return applyBinary<std::minus<>>; })
      .Case<arith::MulFOp, arith::MulIOp>(
          [](auto) { return applyBinary<std::multiplies<>>; })
      .Case([](arith::AndIOp both) -> Function {
        return both.getType().isInteger(1) ? applyBinary<std::logical_and<>>
                                           : nullptr;
      })
      .Case([](arith::NegFOp) {
        return +[](float x, float, float) { return -x; };
      })
      .Case([](math::SqrtOp) { return applyUnary<::sqrtf>; })
      .Case([](arith::DivFOp) { return applyBinary<std::divides<>>; })
      .Case([](math::AbsFOp) { return applyUnary<::fabsf>; })
      .Case([](math::RoundOp) { return applyUnary<::roundf>; })
      .Case([](math::RoundEvenOp) { return applyUnary<::rintf>; })
      .Case([](arith::FPToSIOp) { return applyUnary<::truncf>; })
      .Case<arith::ExtFOp, arith::SIToFPOp, arith::IndexCastOp>(
          [](auto) { return copy; })
      .Case([](arith::SelectOp) {
        return +[](float condition, float a, float b) {
          return condition ? a : b;
        };
      })
      .Case([](arith::TruncFOp round) -> Function {
        if (round.getType().isF16())
          return roundTo<APFloat::IEEEhalf>;
        return round.getType().isBF16() ? roundTo<APFloat::BFloat> : nullptr;
      })
      .Case([](arith::CmpFOp compare) -> Function {
        if (compare.getPredicate() == arith::CmpFPredicate::OLT)
          return applyBinary<std::less<>>;
        if (compare.getPredicate() == arith::CmpFPredicate::OLE)
          return applyBinary<std::less_equal<>>;
        return nullptr;
      })
      .Default(nullptr);
}

struct Evaluator::Translator {
  unsigned getPlace(Value value) {
    auto [entry, isNew] = places.try_emplace(value, made.values.size());
    if (isNew)
      made.values.push_back(0);
    return entry->second;
  }
  void add(Step::Kind kind, Function function, ValueRange operands,
           unsigned result) {
    Step step{kind, function, {}, result};
    for (auto [operand, place] : llvm::zip_first(operands, step.operands))
      place = getPlace(operand);
    made.steps.push_back(step);
  }
  void assign(ValueRange to, ValueRange from) {
    for (auto [target, source] : llvm::zip_equal(to, from))
      add(Step::Call, copy, source, getPlace(target));
  }

  LogicalResult translate(scf::ForOp loop) {
    if (loop.getStaticTripCount().value_or(APInt()).isZero())
      return loop.emitOpError("is not known to run when compiling");
    Value index = loop.getInductionVar();
    assign(index, loop.getLowerBound());
    assign(loop.getRegionIterArgs(), loop.getInitArgs());
    unsigned start = made.steps.size();
    if (failed(translate(*loop.getBody())))
      return failure();
    assign(loop.getResults(), loop.getYieldedValues());
    assign(loop.getRegionIterArgs(), loop.getResults());
    add(Step::Call, applyBinary<std::plus<>>, {index, loop.getStep()},
        getPlace(index));
    add(Step::JumpIfLess, nullptr, {index, loop.getUpperBound()}, start);
    return success();
  }

  LogicalResult translate(Block &block) {
    for (Operation &op : block) {
      APFloat real(0.0F);
      APInt integer;
      auto setConstant = [&](float number) {
        unsigned place = getPlace(op.getResult(0));
        made.values[place] = number;
      };
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        if (failed(translate(loop)))
          return failure();
      } else if (auto load = dyn_cast<tensor::ExtractOp>(op)) {
        add(Step::Load, nullptr, load.getIndices(), getPlace(load));
      } else if (matchPattern(&op, m_ConstantFloat(&real))) {
        setConstant(real.convertToFloat());
      } else if (matchPattern(&op, m_ConstantInt(&integer))) {
        setConstant(static_cast<float>(integer.getSExtValue()));
      } else if (Function function = getFunction(&op)) {
        add(Step::Call, function, op.getOperands(), getPlace(op.getResult(0)));
      } else if (!isa<scf::YieldOp>(op)) {
        return op.emitOpError("cannot be evaluated when compiling");
      }
    }
    return success();
  }

  Evaluator made;
  DenseMap<Value, unsigned> places;
};

FailureOr<Evaluator> Evaluator::get(Location loc,
                                    function_ref<Expr(Expr, Expr)> formula) {
  return get(loc, [&](Expr first, Expr second, Loader) {
    return formula(first, second);
  });
}

FailureOr<Evaluator>
Evaluator::get(Location loc, function_ref<Expr(Expr, Expr, Loader)> formula) {
  Block block;
  ImplicitLocOpBuilder b(loc, loc.getContext());
  b.setInsertionPointToEnd(&block);
  Expr first(b, block.addArgument(b.getF32Type(), loc));
  Expr second(b, block.addArgument(b.getF32Type(), loc));
  Value array = block.addArgument(
      RankedTensorType::get(ShapedType::kDynamic, b.getF32Type()), loc);
  Value result = formula(first, second, [&](Expr index) -> Expr {
    return {b, tensor::ExtractOp::create(b, array, Value(index))};
  });

  Translator translator;
  translator.getPlace(first);
  translator.getPlace(second);
  if (failed(translator.translate(block)))
    return failure();
  translator.made.result = translator.getPlace(result);
  return std::move(translator.made);
}

float Evaluator::operator()(float first, float second, ArrayRef<float> array) {
  float *at = values.data();
  at[0] = first;
  at[1] = second;
  for (const Step *next = steps.begin(); next != steps.end();) {
    const auto &[kind, function, operands, place] = *next++;
    float lhs = at[operands[0]], rhs = at[operands[1]];
    if (kind == Step::Call)
      at[place] = function(lhs, rhs, at[operands[2]]);
    else if (kind == Step::Load)
      at[place] = array[static_cast<size_t>(lhs)];
    else if (lhs < rhs)
      next = &steps[place];
  }
  return at[result];
}
