// PTX's types, and the conversions of its float formats.

#ifndef LLM_TEST_CUDA_PTX_NUMBERS_H
#define LLM_TEST_CUDA_PTX_NUMBERS_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace fakecuda {

enum class Kind : uint8_t {
  Predicate,
  Bits,
  Unsigned,
  Signed,
  F16,
  BF16,
  F32,
  F64,
  E4M3,
  E5M2
};

struct Type {
  Kind kind;
  /// The width of one element.
  uint8_t bits;
  /// 2 for the packed types, such as f16x2.
  uint8_t elements = 1;

  static std::optional<Type> parse(std::string_view name);
  bool isFloat() const { return kind >= Kind::F16; }
  bool isSigned() const { return kind == Kind::Signed; }
  unsigned getBytes() const { return bits * elements / 8; }

  /// Extends the type's bits of `value` by their sign, or by zeros.
  uint64_t extend(uint64_t value) const {
    unsigned unused = 64 - bits * elements;
    return isSigned() ? int64_t(value << unused) >> unused
                      : value << unused >> unused;
  }
};

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

/// Gives the values of `count` floats of at most 32 bits, which start at bit
/// `shift` of each word.
void decodeFloats(Kind kind, const uint32_t *words, unsigned shift,
                  float *values, unsigned count);

/// Rounds `count` values to a format of at most 32 bits. With `finite`, what
/// would be infinite becomes the largest finite value.
void encodeFloats(Kind kind, Rounding rounding, bool finite,
                  const double *values, uint32_t *words, unsigned count);

/// The least positive value that is not subnormal.
double getLeastNormal(Kind kind);

/// Sets the host's rounding mode while it lives.
class RoundingScope {
public:
  explicit RoundingScope(Rounding rounding);
  RoundingScope(const RoundingScope &) = delete;
  ~RoundingScope();

private:
  Rounding rounding;
};

/// The GPU's arithmetic gives this one NaN, whatever NaN it is given.
constexpr uint32_t canonicalNaN = 0x7fffffff;

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_NUMBERS_H
