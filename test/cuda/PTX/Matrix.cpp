// A warp's matrix instructions: mma, ldmatrix, stmatrix and movmatrix.

#include "PTX/Fragments.h"

#include <cstring>

using namespace fakecuda;

namespace {

Operation decodeProduct(Decoder &d) {
  d.expect({"sync", "aligned", "row", "col", "f32", "f32"});
  unsigned depth = std::atoi(d.takeSuffix("m16n8k").data());
  Type typeA = takeFactorType(d), typeB = takeFactorType(d);
  if (typeA.bits == 8)
    d.require(89, 84);
  else
    d.require(80, 70);
  std::vector<Register> result = d.getRegisters(0), a = d.getRegisters(1),
                        b = d.getRegisters(2),
                        c = d.getRegisters(3, {Kind::F32, 32});
  if (typeA.bits != typeB.bits || b.size() > 2 ||
      b.size() * 128 != size_t(depth) * typeB.bits ||
      a.size() != 2 * b.size() || c.size() != 4 || result.size() != 4)
    d.failUnknown();
  return [=](Warp &warp) {
    if (!warp.hasGatheredAll())
      return Flow::Wait;
    Row rows[4];
    Panel panelsA[2], panelB;
    for (unsigned i = 0; i < a.size(); ++i)
      rows[i] = warp[a[i]];
    unpackA(rows, a.size(), typeA, panelsA);
    for (unsigned i = 0; i < b.size(); ++i)
      unpackFragment(warp[b[i]], typeB, i, panelB);
    for (unsigned i = 0; i < 4; ++i)
      rows[i] = warp[c[i]];
    accumulate(panelsA, panelB, depth, 1, rows);
    for (unsigned i = 0; i < 4; ++i)
      warp[result[i]] = rows[i];
    return Flow::Next;
  };
}

/// Thread `8 * i + r` has the address of row `r` of matrix `i`.
Operation decodeTransfer(Decoder &d, Access access) {
  bool reads = access == Access::Read;
  if (!reads)
    d.require(90, 78);
  d.expect({"sync", "aligned", "m8n8", "b16"});
  size_t count = std::atoi(d.takeSuffix("x").data());
  bool transposes = d.take("trans");
  Space space = d.takeSpace();
  std::vector<Register> registers = d.getRegisters(reads ? 0 : 1);
  Address address = d.getAddress(reads ? 1 : 0);
  if (registers.size() != count || count == 3 || count > 4)
    d.failUnknown();
  return [=](Warp &warp) {
    if (!warp.hasGatheredAll())
      return Flow::Wait;
    uint8_t *places[warpSize];
    for (warp.lane = 0; warp.lane < 8 * count; ++warp.lane)
      places[warp.lane] = warp.locate(space, warp.get(address), 16, 16, access);
    for (size_t i = 0; i < count; ++i) {
      Row &fragment = warp[registers[i]];
      if (reads) {
        for (size_t row = 0; row < 8; ++row)
          std::memcpy(&fragment[4 * row], places[8 * i + row], 16);
        if (transposes)
          fragment = transpose(fragment);
      } else {
        Row stored = transposes ? transpose(fragment) : fragment;
        for (size_t row = 0; row < 8; ++row)
          std::memcpy(places[8 * i + row], &stored[4 * row], 16);
      }
    }
    return Flow::Next;
  };
}

} // namespace

Operation fakecuda::decodeMatrix(Decoder &d) {
  if (d.name == "mma")
    return decodeProduct(d);
  if (d.name == "ldmatrix")
    return decodeTransfer(d, Access::Read);
  if (d.name == "stmatrix")
    return decodeTransfer(d, Access::Write);
  if (d.name != "movmatrix")
    return {};
  d.expect({"sync", "aligned", "m8n8", "trans", "b16"});
  return [result = d.getRegister(0), source = d.getRegister(1)](Warp &warp) {
    if (!warp.hasGatheredAll())
      return Flow::Wait;
    warp[result] = transpose(warp[source]);
    return Flow::Next;
  };
}
