// Loads, stores, atomics and prefetches.

#include "PTX/Decoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace fakecuda;

namespace {

/// What a load or a store moves.
struct Transfer {
  Space space;
  Type type;
  Address address;
  std::vector<Register> registers;
};

template <typename T>
T load(const uint8_t *place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

/// Gives each thread's offset from a place on the host, having checked only the
/// least and the greatest address. Null if each thread needs its own check.
const uint8_t *locateAll(Warp &warp, const Transfer &transfer, unsigned bytes,
                         Row &offsets) {
  uint64_t first = warp.get(transfer.address);
  bool isGlobal = first >> DeviceMemory::offsetBits;
  if (transfer.space == Space::Local ||
      (transfer.space == Space::Generic && !isGlobal) ||
      (isGlobal && !warp.ordered))
    return nullptr;
  const Row *base = &warp[transfer.address.base];
  const Row &high = base[transfer.address.base.wide];
  uint32_t firstLow = (*base)[warp.lane], firstHigh = high[warp.lane];
  uint32_t least = ~0u, greatest = 0, lowChanges = 0, highChanges = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t active = -(warp.active >> lane & 1);
    uint32_t low = ((*base)[lane] & active) | (firstLow & ~active);
    offsets[lane] = low;
    least = std::min(least, low);
    greatest = std::max(greatest, low);
    lowChanges |= low ^ firstLow;
    highChanges |= (high[lane] ^ firstHigh) & active;
  }
  if ((lowChanges & (bytes - 1)) || (transfer.address.base.wide && highChanges))
    return nullptr;
  auto locate = [&](uint32_t low) {
    return warp.locate(transfer.space, first - firstLow + low, bytes, bytes,
                       Access::Read);
  };
  try {
    const uint8_t *place = locate(least);
    if (locate(greatest) - place != greatest - least)
      return nullptr;
    for (uint32_t &offset : offsets)
      offset -= least;
    return place;
  } catch (const Error &) {
    return nullptr;
  }
}

template <typename T>
void gather(Warp &warp, const Transfer &transfer, const uint8_t *place,
            const Row &offsets) {
  for (Register reg : transfer.registers) {
    Row rows[2];
    for (unsigned lane = 0; lane < warpSize; ++lane)
      rows[0][lane] = load<T>(place + offsets[lane]);
    warp.write(reg.row, rows[0]);
    if (reg.wide) {
      for (unsigned lane = 0; lane < warpSize; ++lane)
        rows[1][lane] = uint64_t(load<T>(place + offsets[lane])) >> 32;
      warp.write(reg.row + 1, rows[1]);
    }
    place += sizeof(T);
  }
}

template <typename T>
Operation makeTransfer(const Transfer &transfer, Access access) {
  unsigned bytes = sizeof(T) * transfer.registers.size();
  if (access == Access::Read)
    return [=](Warp &warp) {
      Row offsets;
      if (const uint8_t *place = locateAll(warp, transfer, bytes, offsets)) {
        gather<T>(warp, transfer, place, offsets);
        return Flow::Next;
      }
      return warp.forEachLane([&] {
        const uint8_t *place =
            warp.locate(transfer.space, warp.get(transfer.address), bytes,
                        bytes, Access::Read);
        for (Register reg : transfer.registers) {
          warp.set(reg, load<T>(place));
          place += sizeof(T);
        }
      });
    };
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      uint8_t *place = warp.locate(transfer.space, warp.get(transfer.address),
                                   bytes, bytes, Access::Write);
      for (Register reg : transfer.registers) {
        T value = warp.get(reg);
        std::memcpy(place, &value, sizeof(T));
        place += sizeof(T);
      }
    });
  };
}

template <typename T>
Operation makeExtending(const Transfer &transfer, Access access) {
  return transfer.type.isSigned()
             ? makeTransfer<std::make_signed_t<T>>(transfer, access)
             : makeTransfer<T>(transfer, access);
}

Operation decodeTransfer(Decoder &d, Access access) {
  bool reads = access == Access::Read;
  d.takeOrdering();
  unsigned operands = 2 + d.takeCacheHints();
  if (reads)
    d.take("nc");
  size_t count = d.take("v2") ? 2 : d.take("v4") ? 4 : 1;
  Type type = d.takeType();
  Transfer transfer{d.takeSpace(), type, d.getAddress(reads ? 1 : 0),
                    d.getRegisters(reads ? 0 : 1, type)};
  if (transfer.registers.size() != count || count * type.getBytes() > 16 ||
      d.getOperandCount() != operands)
    d.failUnknown();
  switch (type.getBytes()) {
  case 1:
    return makeExtending<uint8_t>(transfer, access);
  case 2:
    return makeExtending<uint16_t>(transfer, access);
  case 4:
    return makeExtending<uint32_t>(transfer, access);
  default:
    return makeTransfer<uint64_t>(transfer, access);
  }
}

/// The new value of an atomic. Its operands are extended to 64 bits.
using Update = uint64_t (*)(uint64_t old, uint64_t b, uint64_t c);

float flush(float value) {
  return std::isnormal(value) || !std::isfinite(value)
             ? value
             : std::copysign(0.0f, value);
}

Update takeUpdate(Decoder &d, Type type) {
  using U = uint64_t;
  if (type.kind == Kind::F32 && d.take("add"))
    return [](U old, U b, U) -> U {
      return std::bit_cast<uint32_t>(
          flush(flush(std::bit_cast<float>(uint32_t(old))) +
                flush(std::bit_cast<float>(uint32_t(b)))));
    };
  if (type.isFloat())
    d.failUnknown();
  if (d.take("add"))
    return [](U old, U b, U) { return old + b; };
  if (d.take("and"))
    return [](U old, U b, U) { return old & b; };
  if (d.take("or"))
    return [](U old, U b, U) { return old | b; };
  if (d.take("xor"))
    return [](U old, U b, U) { return old ^ b; };
  if (d.take("exch"))
    return [](U, U b, U) { return b; };
  if (d.take("cas"))
    return [](U old, U b, U c) { return old == b ? c : old; };
  if (d.take("inc"))
    return [](U old, U b, U) { return old >= b ? 0 : old + 1; };
  if (d.take("dec"))
    return [](U old, U b, U) { return !old || old > b ? b : old - 1; };
  if (type.isSigned() && d.take("min"))
    return [](U old, U b, U) -> U { return std::min<int64_t>(old, b); };
  if (type.isSigned() && d.take("max"))
    return [](U old, U b, U) -> U { return std::max<int64_t>(old, b); };
  if (d.take("min"))
    return [](U old, U b, U) { return std::min(old, b); };
  d.expect({"max"});
  return [](U old, U b, U) { return std::max(old, b); };
}

Operation decodeAtomic(Decoder &d, bool hasResult) {
  d.takeOrdering();
  unsigned last = d.getOperandCount() - 1 - d.takeCacheHints();
  Space space = d.takeSpace();
  Type type = d.takeType();
  Update update = takeUpdate(d, type);
  Register result = hasResult ? d.getRegister(0) : Register();
  Address address = d.getAddress(hasResult);
  Register b = d.getRegister(hasResult + 1, type);
  Register c = d.getRegister(last, type);
  unsigned bytes = type.getBytes();
  return [=](Warp &warp) {
    return warp.forEachLane([&] {
      uint8_t *place =
          warp.locate(space, warp.get(address), bytes, bytes, Access::Write);
      uint64_t old = 0;
      std::memcpy(&old, place, bytes);
      uint64_t value = update(type.extend(old), type.extend(warp.get(b)),
                              type.extend(warp.get(c)));
      std::memcpy(place, &value, bytes);
      if (hasResult)
        warp.set(result, old);
    });
  };
}

} // namespace

Operation fakecuda::decodeMemory(Decoder &d) {
  if (d.name == "ld" || d.name == "st")
    return decodeTransfer(d, d.name == "ld" ? Access::Read : Access::Write);
  if (d.name == "atom" || d.name == "red")
    return decodeAtomic(d, d.name == "atom");
  // A prefetch of any address is harmless.
  if (d.name == "prefetch") {
    d.takeSpace();
    d.takeAny({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
    d.getAddress(0);
    return doNothing;
  }
  if (d.name == "createpolicy") {
    d.require(80, 74);
    d.expect({"fractional", "b64"});
    while (!d.takeAny({"L2::evict_last", "L2::evict_normal", "L2::evict_first",
                       "L2::evict_unchanged"})
                .empty()) {
    }
    return doNothing;
  }
  return {};
}
