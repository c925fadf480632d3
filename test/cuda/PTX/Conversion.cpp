// cvt, between any two types.

#include "PTX/FloatOperand.h"
#include "PTX/Lanewise.h"

#include <algorithm>
#include <cmath>

using namespace fakecuda;

namespace {

/// Holds any integer, signed or not.
using Exact = __int128_t;

Exact getExact(uint64_t bits, Type type) {
  uint64_t value = type.extend(bits);
  return type.isSigned() ? Exact(int64_t(value)) : Exact(value);
}

uint64_t saturate(Exact value, Type type) {
  Exact limit = Exact(1) << (type.bits - type.isSigned());
  return std::clamp(value, type.isSigned() ? -limit : 0, limit - 1);
}

double roundToInteger(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Nearest:
    return std::nearbyint(value);
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  default:
    return std::ceil(value);
  }
}

/// A double that rounds to any narrower format as `value` itself would.
double getStickyDouble(Exact value) {
  constexpr Exact low = (1 << 12) - 1, exact = Exact(1) << 53;
  if ((value > exact || value < -exact) && (value & low))
    value = (value & ~low) | (low + 1) / 2;
  return double(value);
}

Operation decodeIntegerToInteger(Decoder &d, Type to, Type from) {
  Register result = d.getRegister(0), source = d.getRegister(1);
  if (d.take("sat"))
    return [=](Warp &warp) {
      return warp.forEachLane([&] {
        warp.set(result, saturate(getExact(warp.get(source), from), to));
      });
    };
  return [=](Warp &warp) {
    Row rows[2];
    const Row *low = &warp[source], *high = low + source.wide;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      uint64_t bits = uint64_t((*high)[lane]) << 32 | (*low)[lane];
      writeLane(rows, lane, to.extend(from.extend(bits)));
    }
    warp.write(result.row, rows[0]);
    if (result.wide)
      warp.write(result.row + 1, rows[1]);
    return Flow::Next;
  };
}

Operation decodeIntegerToFloat(Decoder &d, FloatOperand result, Type from) {
  Register source = d.getRegister(1);
  if (result.type.kind == Kind::F64 && from.bits == 64 &&
      result.rounding != Rounding::Nearest)
    d.failUnknown();
  return [=](Warp &warp) {
    Values values = {};
    warp.forEachLane([&] {
      Exact value = getExact(warp.get(source), from);
      values[warp.lane] = from.bits < 64 ? double(int64_t(value))
                          : result.type.kind == Kind::F64
                              ? double(value)
                              : getStickyDouble(value);
    });
    result.write(warp, values);
    return Flow::Next;
  };
}

Operation decodeFloatToInteger(Decoder &d, Type to, FloatOperand source) {
  Register result = d.getRegister(0);
  std::optional<Rounding> rounding = d.takeRounding(/*integral=*/true);
  if (!rounding)
    d.failUnknown();
  d.take("sat");
  bool wide = to.bits == 64 || source.type.bits == 64;
  uint64_t ofNaN = wide ? to.extend(uint64_t(1) << (to.bits - 1)) : 0;
  return [=](Warp &warp) {
    Values values;
    source.read(warp, values.data());
    return warp.forEachLane([&] {
      double value = roundToInteger(values[warp.lane], *rounding);
      warp.set(result,
               std::isnan(value)
                   ? ofNaN
                   : saturate(Exact(std::clamp(value, -0x1p65, 0x1p65)), to));
    });
  };
}

Operation decodeFloatToFloat(Decoder &d, FloatOperand result,
                             FloatOperand source) {
  std::optional<Rounding> integral = d.takeRounding(/*integral=*/true);
  // Of two sources, the first goes to the upper half.
  std::optional<FloatOperand> upper;
  if (result.type.elements > source.type.elements) {
    upper = source;
    source.reg = d.getRegister(2, source.type);
  }
  return [=](Warp &warp) {
    Values values;
    source.read(warp, values.data());
    if (upper)
      upper->read(warp, values.data() + warpSize);
    for (unsigned i = 0; integral && i < warpSize; ++i)
      values[i] = roundToInteger(values[i], *integral);
    result.write(warp, values);
    return Flow::Next;
  };
}

bool isFP8(Type type) { return type.isFloat() && type.bits == 8; }

} // namespace

Operation fakecuda::decodeConversion(Decoder &d) {
  if (d.name != "cvt")
    return {};
  Type to = d.takeType(), from = d.takeType();
  if (!to.isFloat() && !from.isFloat())
    return decodeIntegerToInteger(d, to, from);
  if (isFP8(to) || isFP8(from))
    d.require(89, 78);
  if ((to.kind == Kind::BF16 && from.kind != Kind::F32) ||
      (from.kind == Kind::BF16 && to.kind != Kind::F32))
    d.require(90, 78);

  bool flushes = d.take("ftz");
  FloatOperand source{d.getRegister(1, from), from,
                      flushes && from.kind == Kind::F32};
  if (!to.isFloat())
    return decodeFloatToInteger(d, to, source);
  FloatOperand result{d.getRegister(0),
                      to,
                      flushes && to.kind == Kind::F32,
                      d.take("sat"),
                      d.take("relu"),
                      d.take("satfinite"),
                      d.takeRounding().value_or(Rounding::Nearest)};
  if (isFP8(to) && !result.finite)
    d.failUnknown();
  return from.isFloat() ? decodeFloatToFloat(d, result, source)
                        : decodeIntegerToFloat(d, result, from);
}
