#include "PTX/Machine.h"

#include <algorithm>
#include <cinttypes>

using namespace fakecuda;

void Warp::addPath(unsigned to, Mask lanes, bool waiting) {
  if (!lanes)
    return;
  auto place = std::ranges::lower_bound(paths, to, {}, &Path::pc);
  if (place != paths.end() && place->pc == to)
    *place = {to, place->lanes | lanes, false};
  else
    paths.insert(place, {to, lanes, waiting});
}

void Warp::write(int row, const Row &values) {
  if (active == allLanes) {
    rows[row] = values;
    return;
  }
  Row result = rows[row];
  for (unsigned i = 0; i < warpSize; ++i)
    result[i] = active >> i & 1 ? values[i] : result[i];
  rows[row] = result;
}

Mask Warp::test(Register predicate) const {
  Mask mask = 0;
  for (unsigned i = 0; i < warpSize; ++i)
    mask |= (rows[predicate.row][i] & 1) << i;
  return mask;
}

uint64_t Warp::getUniform(Register reg) {
  lane = std::countr_zero(active);
  uint64_t value = get(reg);
  if (reg.row >= 0)
    forEachLane([&] {
      if (get(reg) != value)
        fail(Result::LaunchFailed, "an operand differs within the warp");
    });
  return value;
}

bool Warp::hasGatheredAll() const {
  if (live != allLanes)
    fail(Result::LaunchFailed, "the instruction needs all threads of the warp");
  return hasGathered();
}

void fakecuda::failMisaligned(uint64_t address, unsigned alignment) {
  fail(Result::MisalignedAddress,
       "the address %#" PRIx64 " is misaligned: it must be a multiple of %u",
       address, alignment);
}

void fakecuda::failOutside(const char *space, uint64_t offset, unsigned bytes,
                           uint64_t size) {
  fail(Result::IllegalAddress,
       "%u bytes at offset %d are out of bounds of %" PRIu64
       " bytes of %s memory",
       bytes, int32_t(offset), size, space);
}

void fakecuda::checkEarlyAccess(const Block &block, uint64_t address,
                                unsigned bytes, Access access) {
  if (access == Access::Write)
    fail(Result::LaunchFailed,
         "it writes global memory before griddepcontrol.wait");
  const uint32_t *writers = block.memory.find(address, bytes, true).writers;
  uint64_t offset = DeviceMemory::getOffset(address);
  for (uint64_t i = offset / granule; i * granule < offset + bytes; ++i)
    if (writers[i] == block.chain)
      fail(Result::LaunchFailed,
           "it reads what a kernel wrote, before griddepcontrol.wait");
}
