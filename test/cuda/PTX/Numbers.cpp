#include "PTX/Numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cmath>

using namespace fakecuda;

std::optional<Type> Type::parse(std::string_view name) {
  using enum Kind;
  static constexpr std::pair<std::string_view, Type> types[] = {
      {"b32", {Bits, 32}},         {"s32", {Signed, 32}},
      {"f32", {F32, 32}},          {"u32", {Unsigned, 32}},
      {"b64", {Bits, 64}},         {"s64", {Signed, 64}},
      {"u64", {Unsigned, 64}},     {"f64", {F64, 64}},
      {"b16", {Bits, 16}},         {"s16", {Signed, 16}},
      {"u16", {Unsigned, 16}},     {"pred", {Predicate, 1}},
      {"b8", {Bits, 8}},           {"s8", {Signed, 8}},
      {"u8", {Unsigned, 8}},       {"f16", {F16, 16}},
      {"f16x2", {F16, 16, 2}},     {"bf16", {BF16, 16}},
      {"bf16x2", {BF16, 16, 2}},   {"e4m3", {E4M3, 8}},
      {"e4m3x2", {E4M3, 8, 2}},    {"e5m2", {E5M2, 8}},
      {"e5m2x2", {E5M2, 8, 2}},    {"s16x2", {Signed, 16, 2}},
      {"u16x2", {Unsigned, 16, 2}}};
  for (auto [spelling, type] : types)
    if (spelling == name)
      return type;
  return std::nullopt;
}

namespace {

struct Format {
  unsigned bits;
  int mantissaBits;
  /// Of the least normal value.
  int leastExponent;
  /// The code of the largest finite value. The next is infinity, if any.
  uint32_t largest;
};

Format getFormat(Kind kind) {
  switch (kind) {
  case Kind::F16:
    return {16, 10, -14, 0x7bff};
  case Kind::BF16:
    return {16, 7, -126, 0x7f7f};
  case Kind::E4M3:
    return {8, 3, -6, 0x7e};
  case Kind::E5M2:
    return {8, 2, -14, 0x7b};
  default:
    return {32, 23, -126, 0x7f7fffff};
  }
}

float decodeHalf(uint16_t code) { return std::bit_cast<_Float16>(code); }

float decodeE4M3(uint8_t code) {
  if ((code & 0x7f) == 0x7f)
    return NAN;
  // The same fields in an f16, whose exponent's bias is greater by 8.
  return decodeHalf((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
}

uint32_t encode(double value, Format format, Rounding rounding, bool finite) {
  uint32_t signBit = 1u << (format.bits - 1);
  if (std::isnan(value))
    return signBit - 1;
  bool negative = std::signbit(value);
  uint32_t sign = negative ? signBit : 0;
  if (std::isinf(value))
    return sign | (format.largest + !finite);
  bool nearest = rounding == Rounding::Nearest;
  bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
  int exponent = std::max(std::ilogb(value), format.leastExponent);
  double units = std::ldexp(std::fabs(value), format.mantissaBits - exponent);
  double whole = std::floor(units), rest = units - whole;
  // A mantissa that rounds up to a power of two carries into the exponent.
  uint64_t code =
      (uint64_t(exponent - format.leastExponent) << format.mantissaBits) +
      uint64_t(whole);
  code += nearest ? rest > 0.5 || (rest == 0.5 && code % 2) : away && rest > 0;
  bool infinite = !finite && (nearest || away);
  return sign | std::min<uint64_t>(code, format.largest + infinite);
}

/// Narrows so that a second rounding, to fewer bits, is the correct one.
float roundToOdd(double value) {
  float nearest = float(value);
  uint32_t bits = std::bit_cast<uint32_t>(nearest);
  bits -= std::fabs(double(nearest)) > std::fabs(value);
  return std::bit_cast<float>(bits | (double(nearest) != value));
}

} // namespace

void fakecuda::decodeFloats(Kind kind, const uint32_t *words, unsigned shift,
                            float *values, unsigned count) {
  auto decodeAll = [&](auto decode) {
    for (unsigned i = 0; i < count; ++i)
      values[i] = decode(words[i] >> shift);
  };
  switch (kind) {
  case Kind::F16:
    return decodeAll([](uint32_t code) { return decodeHalf(code); });
  case Kind::BF16:
    return decodeAll(
        [](uint32_t code) { return std::bit_cast<float>(code << 16); });
  case Kind::E4M3:
    return decodeAll([](uint32_t code) { return decodeE4M3(code); });
  case Kind::E5M2:
    return decodeAll([](uint32_t code) { return decodeHalf(code << 8); });
  default:
    return decodeAll([](uint32_t code) { return std::bit_cast<float>(code); });
  }
}

void fakecuda::encodeFloats(Kind kind, Rounding rounding, bool finite,
                            const double *values, uint32_t *words,
                            unsigned count) {
  bool plain = rounding == Rounding::Nearest && !finite;
  if (plain && kind == Kind::F32) {
    for (unsigned i = 0; i < count; ++i)
      words[i] = std::isnan(values[i])
                     ? canonicalNaN
                     : std::bit_cast<uint32_t>(float(values[i]));
  } else if (plain && kind == Kind::F16) {
    for (unsigned i = 0; i < count; ++i) {
      auto code = std::bit_cast<uint16_t>(_Float16(roundToOdd(values[i])));
      words[i] = std::isnan(values[i]) ? canonicalNaN >> 16 : code;
    }
  } else {
    Format format = getFormat(kind);
    for (unsigned i = 0; i < count; ++i)
      words[i] = encode(values[i], format, rounding, finite);
  }
}

double fakecuda::getLeastNormal(Kind kind) {
  return std::ldexp(1.0,
                    kind == Kind::F64 ? -1022 : getFormat(kind).leastExponent);
}

RoundingScope::RoundingScope(Rounding rounding) : rounding(rounding) {
  constexpr std::array modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD,
                                FE_UPWARD};
  if (rounding != Rounding::Nearest)
    std::fesetround(modes[unsigned(rounding)]);
}

RoundingScope::~RoundingScope() {
  if (rounding != Rounding::Nearest)
    std::fesetround(FE_TONEAREST);
}
