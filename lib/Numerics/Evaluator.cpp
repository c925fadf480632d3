//===- Evaluator.cpp - Formulas on numbers, when compiling ----------------===//

#include "LLMDialect/Numerics/Evaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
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

/// Conditions and codes are floats too.
static Function getFunction(Operation *op) {
  return llvm::TypeSwitch<Operation *, Function>(op)
      .Case([](arith::AddFOp) { return applyBinary<std::plus<>>; })
      .Case([](arith::MulFOp) { return applyBinary<std::multiplies<>>; })
      .Case([](arith::DivFOp) { return applyBinary<std::divides<>>; })
      .Case([](math::AbsFOp) { return applyUnary<::fabsf>; })
      .Case([](math::RoundOp) { return applyUnary<::roundf>; })
      .Case([](math::RoundEvenOp) { return applyUnary<::rintf>; })
      .Case([](arith::FPToSIOp) { return applyUnary<::truncf>; })
      .Case([](arith::ExtFOp) {
        return +[](float x, float, float) { return x; };
      })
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

FailureOr<Evaluator> Evaluator::get(Location loc,
                                    function_ref<Expr(Expr, Expr)> formula) {
  Block block;
  ImplicitLocOpBuilder b(loc, loc.getContext());
  b.setInsertionPointToEnd(&block);
  Expr first(b, block.addArgument(b.getF32Type(), loc));
  Expr second(b, block.addArgument(b.getF32Type(), loc));
  Value result = formula(first, second);

  Evaluator evaluator;
  evaluator.values.resize(2);
  DenseMap<Value, unsigned> places{{first, 0}, {second, 1}};
  for (Operation &op : block) {
    unsigned place = places[op.getResult(0)] = evaluator.values.size();
    APFloat constant(0.0F);
    bool isConstant = matchPattern(&op, m_ConstantFloat(&constant));
    evaluator.values.push_back(constant.convertToFloat());
    if (isConstant)
      continue;
    Step step{getFunction(&op), {}, place};
    if (!step.function)
      return op.emitOpError("cannot be evaluated when compiling");
    for (OpOperand &operand : op.getOpOperands())
      step.operands[operand.getOperandNumber()] = places.at(operand.get());
    evaluator.steps.push_back(step);
  }
  evaluator.result = places.at(result);
  return evaluator;
}

float Evaluator::operator()(float first, float second) {
  values[0] = first;
  values[1] = second;
  for (const auto &[function, operands, place] : steps)
    values[place] =
        function(values[operands[0]], values[operands[1]], values[operands[2]]);
  return values[result];
}
