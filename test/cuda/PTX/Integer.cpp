// Arithmetic, logic and comparisons of integers and predicates.

#include "PTX/Lanewise.h"

#include <algorithm>

using namespace fakecuda;

namespace {

/// The integer of twice the width.
template <typename T>
using Twice = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 8, __int128_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
    std::conditional_t<sizeof(T) == 8, __uint128_t,
                       std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

template <typename T>
constexpr unsigned widthOf = 8 * sizeof(T);

template <typename T>
T multiplyHigh(T a, T b) {
  return Twice<T>(a) * b >> widthOf<T>;
}

/// The low `count` bits set, for any count.
template <typename T>
T getLowBits(uint32_t count) {
  return count >= widthOf<T> ? ~T(0) : (T(1) << count) - 1;
}

template <typename T>
T shiftRight(T a, uint32_t count) {
  if (std::is_unsigned_v<T> && count >= widthOf<T>)
    return 0;
  return a >> std::min(count, widthOf<T> - 1);
}

template <typename T>
T extractField(T a, uint8_t position, uint8_t length) {
  using U = std::make_unsigned_t<T>;
  U mask = getLowBits<U>(length), field = shiftRight(a, position) & mask;
  bool negative =
      std::is_signed_v<T> && length && shiftRight(a, position + length - 1) & 1;
  return negative ? field | ~mask : field;
}

uint32_t lookUpBits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (unsigned i = 0; i < 8; ++i)
    result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) &
              (i & 1 ? c : ~c);
  return result;
}

/// Those whose low bits depend neither on the sign nor on the upper bits.
template <typename T>
Operation decodeWrapping(Decoder &d) {
  if (d.name == "add")
    return lanewise(d, [](T a, T b) { return a + b; });
  if (d.name == "sub")
    return lanewise(d, [](T a, T b) { return a - b; });
  if (d.name == "mul" && d.take("lo"))
    return lanewise(d, [](T a, T b) { return a * b; });
  if (d.name == "mad" && d.take("lo"))
    return lanewise(d, [](T a, T b, T c) { return a * b + c; });
  if (d.name == "neg")
    return lanewise(d, [](T a) { return -a; });
  if (d.name == "and")
    return lanewise(d, [](T a, T b) { return a & b; });
  if (d.name == "or")
    return lanewise(d, [](T a, T b) { return a | b; });
  if (d.name == "xor")
    return lanewise(d, [](T a, T b) { return a ^ b; });
  if (d.name == "not")
    return lanewise(d, [](T a) { return ~a; });
  if (d.name == "shl")
    return lanewise(
        d, [](T a, uint32_t n) { return n < widthOf<T> ? a << n : T(0); });
  return {};
}

template <typename T>
Operation decodeBits(Decoder &d) {
  if (d.name == "popc")
    return lanewise(d, [](T a) { return std::popcount(a); });
  if (d.name == "clz")
    return lanewise(d, [](T a) { return std::countl_zero(a); });
  if (d.name == "brev")
    return lanewise(d, [](T a) {
      T result = 0;
      for (unsigned i = 0; i < widthOf<T>; ++i)
        result = result << 1 | (a >> i & 1);
      return result;
    });
  if (d.name == "bfi")
    return lanewise(d, [](T a, T b, uint8_t position, uint8_t length) {
      if (position >= widthOf<T>)
        return b;
      T mask = getLowBits<T>(length) << position;
      return (b & ~mask) | (a << position & mask);
    });
  return {};
}

Operation decodeFunnelShift(Decoder &d) {
  bool left = d.take("l"), clamps = d.take("clamp");
  if (!d.take("b32") || left == d.take("r") || clamps == d.take("wrap"))
    d.failUnknown();
  std::vector<Register> sources = {d.getRegister(1), d.getRegister(2),
                                   d.getRegister(3),
                                   d.getConstant(left | clamps << 1)};
  return lanewise(d.getRegister(0), sources,
                  [](uint32_t low, uint32_t high, uint32_t n, uint32_t mode) {
                    n = mode & 2 ? std::min(n, 32u) : n % 32;
                    uint64_t both = uint64_t(high) << 32 | low;
                    return uint32_t(both >> (mode & 1 ? 32 - n : n));
                  });
}

template <typename T>
Operation decodeComparison(Decoder &d) {
  Register result = d.getRegister(0), a = d.getRegister(1),
           b = d.getRegister(2);
  auto less = [](T x, T y) { return x < y; };
  auto atMost = [](T x, T y) { return x <= y; };
  if (d.take("eq"))
    return lanewise(d, [](T x, T y) { return x == y; });
  if (d.take("ne"))
    return lanewise(d, [](T x, T y) { return x != y; });
  if (d.take("lt") || d.take("lo"))
    return lanewise(result, {a, b}, less);
  if (d.take("gt") || d.take("hi"))
    return lanewise(result, {b, a}, less);
  if (d.take("le") || d.take("ls"))
    return lanewise(result, {a, b}, atMost);
  if (d.take("ge") || d.take("hs"))
    return lanewise(result, {b, a}, atMost);
  return {};
}

template <typename T>
Operation decodeExact(Decoder &d) {
  using U = std::make_unsigned_t<T>;
  if (d.name == "setp")
    return decodeComparison<T>(d);
  if (d.name == "shr")
    return lanewise(d, [](T a, uint32_t n) { return shiftRight(a, n); });
  if (d.name == "min")
    return lanewise(d, [](T a, T b) { return std::min(a, b); });
  if (d.name == "max")
    return lanewise(d, [](T a, T b) { return std::max(a, b); });
  if (d.name == "abs")
    return lanewise(d, [](T a) -> U { return a > 0 ? U(a) : -U(a); });
  // Dividing by zero gives an unspecified value. The host would trap on it, and
  // on the least integer over -1.
  if (d.name == "div")
    return lanewise(d, [](T a, T b) -> U {
      return !b ? ~U(0) : std::is_signed_v<T> && b == T(-1) ? -U(a) : a / b;
    });
  if (d.name == "rem")
    return lanewise(d, [](T a, T b) -> U {
      return !b ? ~U(0) : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
    });
  if (d.name == "mul" && d.take("hi"))
    return lanewise(d, [](T a, T b) { return multiplyHigh(a, b); });
  if (d.name == "mad" && d.take("hi"))
    return lanewise(d,
                    [](T a, T b, U c) -> U { return multiplyHigh(a, b) + c; });
  if constexpr (sizeof(T) < 8) {
    using Sum = std::make_unsigned_t<Twice<T>>;
    if (d.name == "mul" && d.take("wide"))
      return lanewise(d, [](T a, T b) { return Twice<T>(a) * b; });
    if (d.name == "mad" && d.take("wide"))
      return lanewise(d, [](T a, T b, Sum c) { return Twice<T>(a) * b + c; });
  }
  if constexpr (sizeof(T) > 2) {
    if (d.name == "bfe")
      return lanewise(d, [](T a, uint8_t position, uint8_t length) {
        return extractField(a, position, length);
      });
  }
  return {};
}

Operation decodeDotProduct(Decoder &d) {
  bool signedA = d.takeType().isSigned(), signedB = d.takeType().isSigned();
  std::vector<Register> sources = {d.getRegister(1), d.getRegister(2),
                                   d.getRegister(3),
                                   d.getConstant(signedA | signedB << 1)};
  return lanewise(d.getRegister(0), sources,
                  [](uint32_t a, uint32_t b, uint32_t sum, uint32_t signs) {
                    for (unsigned i = 0; i < 4; ++i, a >>= 8, b >>= 8)
                      sum += (signs & 1 ? int8_t(a) : uint8_t(a)) *
                             (signs & 2 ? int8_t(b) : uint8_t(b));
                    return sum;
                  });
}

template <typename T>
Operation decodePairs(Decoder &d) {
  d.require(90, 80);
  static constexpr auto pack = [](uint16_t low, uint32_t high) {
    return high << 16 | low;
  };
  using U = uint32_t;
  if (d.name == "add")
    return lanewise(
        d, [](U a, U b) { return pack(a + b, (a >> 16) + (b >> 16)); });
  if (d.name == "min")
    return lanewise(d, [](U a, U b) {
      return pack(std::min<T>(a, b), std::min<T>(a >> 16, b >> 16));
    });
  if (d.name == "max")
    return lanewise(d, [](U a, U b) {
      return pack(std::max<T>(a, b), std::max<T>(a >> 16, b >> 16));
    });
  return {};
}

template <typename T>
Operation decodeOfWidth(Decoder &d, bool isSigned) {
  using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  if (Operation operation = decodeWrapping<Word>(d))
    return operation;
  if (Operation operation =
          isSigned ? decodeExact<std::make_signed_t<T>>(d) : decodeExact<T>(d))
    return operation;
  return sizeof(T) == sizeof(Word) ? decodeBits<Word>(d) : nullptr;
}

/// Follows a min or a max by its .relu.
Operation rectify(Decoder &d, Operation operation, Type type) {
  d.require(90, 80);
  Register result = d.getRegister(0);
  Operation clamp = type.elements == 2
                        ? lanewise(result, {result},
                                   [](uint32_t a) {
                                     return a & ~((a >> 15 & 0x10001) * 0xffff);
                                   })
                        : lanewise(result, {result},
                                   [](int32_t a) { return std::max(a, 0); });
  return [=](Warp &warp) {
    operation(warp);
    return clamp(warp);
  };
}

Operation decodeOfType(Decoder &d, Type type) {
  if (type.elements == 2)
    return type.isSigned() ? decodePairs<int16_t>(d) : decodePairs<uint16_t>(d);
  if (type.bits == 64)
    return decodeOfWidth<uint64_t>(d, type.isSigned());
  if (type.bits == 16)
    return decodeOfWidth<uint16_t>(d, type.isSigned());
  return decodeOfWidth<uint32_t>(d, type.isSigned());
}

} // namespace

Operation fakecuda::decodeInteger(Decoder &decoder) {
  std::optional<Type> type = decoder.peekType();
  if (!type || type->isFloat())
    return {};
  if (decoder.name == "shf")
    return decodeFunnelShift(decoder);
  if (decoder.name == "dp4a")
    return decodeDotProduct(decoder);
  decoder.takeType();
  if (decoder.name == "lop3")
    return lanewise(decoder,
                    [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
                      return lookUpBits(a, b, c, table);
                    });
  Operation operation = decodeOfType(decoder, *type);
  if ((decoder.name == "min" || decoder.name == "max") && decoder.take("relu"))
    return rectify(decoder, operation, *type);
  return operation;
}
