// Instructions that copy bits between registers: mov, selp, prmt and cvta.

#include "PTX/Lanewise.h"

using namespace fakecuda;

/// `mov d, {a, b}` and `mov {a, b}, d`.
static Operation decodeParts(Register whole, std::vector<Register> parts,
                             unsigned bits, bool packs) {
  unsigned width = bits / parts.size();
  if (packs && parts.size() == 2 && width == 16)
    return lanewise(whole, parts, [](uint16_t low, uint32_t high) {
      return high << 16 | low;
    });
  if (packs)
    return [=](Warp &warp) {
      return warp.forEachLane([&] {
        uint64_t value = 0;
        for (unsigned i = parts.size(); i--;)
          value = value << width | (warp.get(parts[i]) & ~(~0ull << width));
        warp.set(whole, value);
      });
    };
  return [=](Warp &warp) {
    for (unsigned i = 0; i < parts.size(); ++i) {
      Row part = warp.rows[whole.row + i * width / 32];
      for (uint32_t &word : part)
        word >>= i * width % 32;
      warp.write(parts[i].row, part);
    }
    return Flow::Next;
  };
}

static Operation decodeMov(Decoder &decoder) {
  Type type = decoder.takeType();
  std::vector<Register> to = decoder.getRegisters(0);
  std::vector<Register> from = decoder.getRegisters(1, type);
  for (Register reg : to)
    decoder.addSumRegister(reg);
  if (to.size() > 1)
    return decodeParts(from[0], to, type.bits, /*packs=*/false);
  if (from.size() > 1)
    return decodeParts(to[0], from, type.bits, /*packs=*/true);
  if (type.bits == 64)
    return lanewise(to[0], from, [](uint64_t a) { return a; });
  return lanewise(to[0], from, [](uint32_t a) { return a; });
}

static uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    uint32_t selector = selectors >> 4 * i;
    uint32_t byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

static Operation decodeCvta(Decoder &decoder) {
  bool toSpace = decoder.take("to");
  Space space = decoder.takeSpace();
  decoder.expect({"u64"});
  if (space == Space::Parameter || space == Space::Generic)
    decoder.failUnknown();
  uint64_t window = space == Space::Shared  ? sharedWindow
                    : space == Space::Local ? localWindow
                                            : 0;
  return lanewise(
      decoder.getRegister(0),
      {decoder.getRegister(1), decoder.getConstant(toSpace ? -window : window)},
      [](uint64_t a, uint64_t b) { return a + b; });
}

Operation fakecuda::decodeMove(Decoder &decoder) {
  if (decoder.name == "mov")
    return decodeMov(decoder);
  if (decoder.name == "cvta")
    return decodeCvta(decoder);
  if (decoder.name == "prmt") {
    decoder.expect({"b32"});
    return lanewise(decoder, [](uint32_t a, uint32_t b, uint32_t c) {
      return permute(a, b, c);
    });
  }
  if (decoder.name != "selp")
    return {};
  Type type = decoder.takeType();
  if (type.bits == 64)
    return lanewise(
        decoder, [](uint64_t a, uint64_t b, bool p) { return p ? a : b; },
        type);
  return lanewise(
      decoder, [](uint32_t a, uint32_t b, bool p) { return p ? a : b; }, type);
}
