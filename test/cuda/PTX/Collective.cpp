// Instructions that exchange values within a warp: shfl, vote, redux and elect.

#include "PTX/Decoder.h"

using namespace fakecuda;

namespace {

/// Runs `body` with each group of threads active that the last operand
/// names, once they have all come.
template <typename Body>
Operation amongMembers(Decoder &d, Body body) {
  d.expect({"sync"});
  Register mask = d.getRegister(d.getOperandCount() - 1);
  return [=](Warp &warp) {
    Mask named = 0, active = warp.active;
    warp.forEachLane([&] {
      Mask members = warp[mask][warp.lane];
      if (!(members >> warp.lane & 1))
        fail(Result::LaunchFailed, "the thread is not in its member mask");
      named |= members;
    });
    if (!warp.hasGathered(named))
      return Flow::Wait;
    for (Mask rest = active; rest; rest &= ~warp.active) {
      warp.active = warp[mask][std::countr_zero(rest)] & active;
      body(warp);
    }
    return Flow::Next;
  };
}

Operation decodeShuffle(Decoder &d) {
  std::string_view name = d.takeAny({"up", "down", "bfly", "idx"});
  if (name.empty() || !d.take("b32"))
    d.failUnknown();
  char mode = name[0];
  std::vector<Register> results = d.getRegisters(0);
  Register a = d.getRegister(1), b = d.getRegister(2), c = d.getRegister(3);
  return amongMembers(d, [=](Warp &warp) {
    Row values, inRange;
    for (int lane = 0; lane < int(warpSize); ++lane) {
      int offset = warp[b][lane] & 31, segment = warp[c][lane] >> 8 & 31;
      int bound = (lane & segment) | (warp[c][lane] & 31 & ~segment);
      int source = mode == 'u'   ? lane - offset
                   : mode == 'd' ? lane + offset
                   : mode == 'b' ? lane ^ offset
                                 : (lane & segment) | (offset & ~segment);
      inRange[lane] = mode == 'u' ? source >= bound : source <= bound;
      source = inRange[lane] ? source : lane;
      values[lane] = warp.active >> source & 1 ? warp[a][source] : ~0u;
    }
    warp.write(results[0].row, values);
    if (results.size() > 1)
      warp.write(results[1].row, inRange);
  });
}

void broadcast(Warp &warp, Register result, uint32_t value) {
  Row values;
  values.fill(value);
  warp.write(result.row, values);
}

Operation decodeVote(Decoder &d) {
  std::string_view mode = d.takeAny({"all", "any", "uni", "ballot"});
  d.expect({mode == "ballot" ? "b32" : "pred"});
  Register result = d.getRegister(0), predicate = d.getRegister(1);
  Mask negation = d.isNegated(1) ? allLanes : 0;
  return amongMembers(d, [=](Warp &warp) {
    Mask votes = (warp.test(predicate) ^ negation) & warp.active;
    bool all = votes == warp.active;
    broadcast(warp, result,
              mode == "ballot" ? votes
              : mode == "all"  ? all
              : mode == "any"  ? votes != 0
                               : all || !votes);
  });
}

Operation decodeReduction(Decoder &d) {
  d.require(80, 70);
  std::string_view mode = d.takeAny({"add", "min", "max", "and", "or", "xor"});
  Type type = d.takeType();
  if (mode.empty() || type.isFloat())
    d.failUnknown();
  Register result = d.getRegister(0), source = d.getRegister(1);
  return amongMembers(d, [=](Warp &warp) {
    std::optional<int64_t> total;
    warp.forEachLane([&] {
      int64_t value = type.extend(warp.get(source));
      total = !total          ? value
              : mode == "add" ? *total + value
              : mode == "min" ? std::min(*total, value)
              : mode == "max" ? std::max(*total, value)
              : mode == "and" ? *total & value
              : mode == "or"  ? *total | value
                              : *total ^ value;
    });
    broadcast(warp, result, *total);
  });
}

Operation decodeElection(Decoder &d) {
  d.require(90, 80);
  std::vector<Register> results = d.getRegisters(0);
  if (results.size() != 2)
    d.failUnknown();
  return amongMembers(d, [=](Warp &warp) {
    unsigned leader = std::countr_zero(warp.active);
    broadcast(warp, results[0], leader);
    warp.forEachLane([&] { warp.set(results[1], warp.lane == leader); });
  });
}

} // namespace

Operation fakecuda::decodeCollective(Decoder &d) {
  if (d.name == "shfl")
    return decodeShuffle(d);
  if (d.name == "vote")
    return decodeVote(d);
  if (d.name == "redux")
    return decodeReduction(d);
  if (d.name == "elect")
    return decodeElection(d);
  return {};
}
