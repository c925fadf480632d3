// Arithmetic and comparisons of floats.

#include "PTX/FloatOperand.h"
#include "PTX/Lanewise.h"

#include <cmath>

using namespace fakecuda;

namespace {

/// Replaces `operands[0]` by a function of the first `arity` operands.
struct Function {
  void (*apply)(Values *operands, unsigned count) = nullptr;
  unsigned arity = 0;
};

template <typename Scalar>
Function each(Scalar) {
  constexpr unsigned arity = Lanewise<Scalar>::count;
  auto apply = [](Values *x, unsigned count) {
    for (unsigned i = 0; i < count; ++i) {
      if constexpr (arity == 1)
        x[0][i] = Scalar()(x[0][i]);
      else if constexpr (arity == 2)
        x[0][i] = Scalar()(x[0][i], x[1][i]);
      else
        x[0][i] = Scalar()(x[0][i], x[1][i], x[2][i]);
    }
  };
  return {apply, arity};
}

/// A number wins over NaN, and -0 is less than +0.
double minimum(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

double maximum(double a, double b) { return -minimum(-a, -b); }

/// Keeps 12 bits, for instructions whose relative error may be 2^-11.
double coarsen(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> 41 << 41);
}

Function getApproximation(Decoder &d) {
  if (d.name == "ex2")
    return each([](double a) { return std::exp2(a); });
  if (d.name == "lg2")
    return each([](double a) { return std::log2(a); });
  if (d.name == "sin")
    return each([](double a) { return std::sin(a); });
  if (d.name == "cos")
    return each([](double a) { return std::cos(a); });
  if (d.name == "rsqrt")
    return each([](double a) { return 1 / std::sqrt(a); });
  if (d.name == "tanh")
    return each([](double a) { return coarsen(std::tanh(a)); });
  // It multiplies by a reciprocal that has no subnormals.
  if (d.name == "div")
    return each([](double a, double b) {
      return std::fabs(b) > 0x1p126 ? a * (0 / b) : a / b;
    });
  return {};
}

Function getFunction(Decoder &d, Type type) {
  if (d.take("approx"))
    if (Function function = getApproximation(d); function.apply)
      return function;
  if (d.name == "add")
    return each([](double a, double b) { return a + b; });
  if (d.name == "sub")
    return each([](double a, double b) { return a - b; });
  if (d.name == "mul")
    return each([](double a, double b) { return a * b; });
  if ((d.name == "fma" || d.name == "mad") && type.kind == Kind::F32)
    return each([](float a, float b, float c) { return std::fma(a, b, c); });
  if (d.name == "fma" || d.name == "mad")
    return each([](double a, double b, double c) { return std::fma(a, b, c); });
  if (d.name == "div") {
    d.take("full");
    return each([](double a, double b) { return a / b; });
  }
  if (d.name == "rcp")
    return each([](double a) { return 1 / a; });
  if (d.name == "sqrt")
    return each([](double a) { return std::sqrt(a); });
  if (d.name == "neg")
    return each([](double a) { return -a; });
  if (d.name == "abs")
    return each([](double a) { return std::fabs(a); });
  if (d.name == "copysign")
    return each([](double a, double b) { return std::copysign(b, a); });
  if (d.name == "min" && d.take("NaN"))
    return each([](double a, double b) {
      return std::isunordered(a, b) ? NAN : minimum(a, b);
    });
  if (d.name == "max" && d.take("NaN"))
    return each([](double a, double b) {
      return std::isunordered(a, b) ? NAN : maximum(a, b);
    });
  if (d.name == "min")
    return each([](double a, double b) { return minimum(a, b); });
  if (d.name == "max")
    return each([](double a, double b) { return maximum(a, b); });
  return {};
}

/// The commonest f32 instructions, without the way through doubles.
Operation decodePlain(Decoder &d, Type type) {
  if (d.name == "add")
    return lanewise(d, [](float a, float b) { return a + b; }, type);
  if (d.name == "sub")
    return lanewise(d, [](float a, float b) { return a - b; }, type);
  if (d.name == "mul")
    return lanewise(d, [](float a, float b) { return a * b; }, type);
  if (d.name == "fma")
    return lanewise(
        d, [](float a, float b, float c) { return std::fma(a, b, c); }, type);
  return {};
}

Operation decodeComparison(Decoder &d, Type type, bool flushes) {
  // A comparison's place here has a bit for each outcome that makes it true:
  // less, equal, greater and unordered.
  constexpr std::string_view names[] = {"lt",  "eq",  "le",  "gt",  "ne",
                                        "ge",  "num", "nan", "ltu", "equ",
                                        "leu", "gtu", "neu", "geu"};
  unsigned outcomes = 1;
  while (!d.take(names[outcomes - 1]))
    if (++outcomes > std::size(names))
      d.failUnknown();
  std::vector<Register> results = d.getRegisters(0);
  if (results.size() != type.elements)
    d.failUnknown();
  FloatOperand a{d.getRegister(1, type), type, flushes};
  FloatOperand b{d.getRegister(2, type), type, flushes};
  return [=](Warp &warp) {
    Values left, right;
    a.read(warp, left.data());
    b.read(warp, right.data());
    for (size_t element = 0; element < results.size(); ++element) {
      Row holds;
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        double x = left[element * warpSize + lane];
        double y = right[element * warpSize + lane];
        holds[lane] = outcomes >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3);
      }
      warp.write(results[element].row, holds);
    }
    return Flow::Next;
  };
}

} // namespace

Operation fakecuda::decodeFloat(Decoder &d) {
  if (!d.peekType())
    return {};
  Type type = d.takeType();
  if (type.kind == Kind::BF16) {
    bool early = d.name == "fma" || d.name == "min" || d.name == "max" ||
                 d.name == "neg" || d.name == "abs";
    d.require(early ? 80 : 90);
  }
  bool flushes = d.take("ftz");
  if (d.name == "setp")
    return decodeComparison(d, type, flushes);

  FloatOperand result{d.getRegister(0), type, flushes, d.take("sat"),
                      d.take("relu")};
  result.rounding = d.takeRounding().value_or(Rounding::Nearest);
  if (type.kind == Kind::F32 && !flushes && !result.saturates &&
      result.rounding == Rounding::Nearest)
    if (Operation operation = decodePlain(d, type))
      return operation;

  Function function = getFunction(d, type);
  if (!function.apply || d.getOperandCount() != function.arity + 1)
    return {};
  std::vector<FloatOperand> sources;
  for (unsigned i = 1; i <= function.arity; ++i)
    sources.push_back({d.getRegister(i, type), type, flushes});
  return [=](Warp &warp) {
    Values operands[3];
    for (unsigned i = 0; i < function.arity; ++i)
      sources[i].read(warp, operands[i].data());
    {
      RoundingScope scope(result.rounding);
      function.apply(operands, result.getCount());
    }
    result.write(warp, operands[0]);
    return Flow::Next;
  };
}
