#include "PTX/FloatOperand.h"
#include "PTX/Lanewise.h"

#include <cmath>

using namespace fakecuda;

static void flush(Kind kind, double *values, unsigned count) {
  double least = getLeastNormal(kind);
  for (unsigned i = 0; i < count; ++i)
    if (std::fabs(values[i]) < least)
      values[i] = std::copysign(0.0, values[i]);
}

void FloatOperand::read(const Warp &warp, double *values) const {
  const Row *rows = warp.rows + reg.row;
  if (type.kind == Kind::F64) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      values[lane] = readLane<double>(rows, lane);
  } else {
    for (unsigned element = 0; element < type.elements; ++element) {
      float narrow[warpSize];
      decodeFloats(type.kind, rows->data(), element * type.bits, narrow,
                   warpSize);
      std::copy_n(narrow, warpSize, values + element * warpSize);
    }
  }
  if (flushes)
    flush(type.kind, values, getCount());
}

void FloatOperand::write(Warp &warp, Values &values) const {
  unsigned count = getCount();
  if (flushes)
    flush(type.kind, values.data(), count);
  for (unsigned i = 0; saturates && i < count; ++i)
    values[i] = values[i] > 0 ? std::min(values[i], 1.0) : 0;
  for (unsigned i = 0; rectifies && i < count; ++i)
    values[i] = values[i] <= 0 ? 0 : values[i];

  Row rows[2];
  if (type.kind == Kind::F64) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      writeLane(rows, lane, values[lane]);
    warp.write(reg.row + 1, rows[1]);
  } else {
    for (unsigned element = 0; element < type.elements; ++element)
      encodeFloats(type.kind, rounding, finite, &values[element * warpSize],
                   rows[element].data(), warpSize);
    for (unsigned lane = 0; type.elements == 2 && lane < warpSize; ++lane)
      rows[0][lane] |= rows[1][lane] << type.bits;
  }
  warp.write(reg.row, rows[0]);
}
