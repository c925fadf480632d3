#include "PTX/Fragments.h"
#include "PTX/Lanewise.h"

using namespace fakecuda;

Type fakecuda::takeFactorType(Decoder &decoder) {
  Type type = decoder.takeType();
  if (!type.isFloat() || type.bits > 16 || type.elements != 1)
    decoder.failUnknown();
  return type;
}

void fakecuda::unpackFragment(const Row &fragment, Type type, unsigned part,
                              Panel &panel) {
  unsigned perThread = 32 / type.bits;
  for (unsigned element = 0; element < perThread; ++element) {
    float values[warpSize];
    decodeFloats(type.kind, fragment.data(), element * type.bits, values,
                 warpSize);
    for (unsigned lane = 0; lane < warpSize; ++lane)
      panel[(4 * part + lane % 4) * perThread + element][lane / 4] =
          values[lane];
  }
}

void fakecuda::unpackA(const Row *fragments, unsigned count, Type type,
                       Panel *panels) {
  for (unsigned i = 0; i < count; ++i)
    unpackFragment(fragments[i], type, i / 2, panels[i % 2]);
}

void fakecuda::accumulate(const Panel *a, const Panel &b, unsigned depth,
                          float scale, Row *sums) {
  using Columns = float __attribute__((vector_size(32)));
  for (unsigned half = 0; half < 2; ++half) {
    Columns products[8] = {};
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned row = 0; row < 8; ++row)
        products[row] += a[half][k][row] * std::bit_cast<Columns>(b[k]);
    // A thread has two neighbouring columns, one in each register.
    for (unsigned column = 0; column < 2; ++column) {
      Row *sum = &sums[2 * half + column];
      for (unsigned lane = 0; lane < warpSize; ++lane)
        writeLane(sum, lane,
                  readLane<float>(sum, lane) +
                      scale * products[lane / 4][lane % 4 * 2 + column]);
    }
  }
}

Row fakecuda::transpose(const Row &fragment) {
  auto from = std::bit_cast<std::array<uint16_t, 64>>(fragment);
  std::array<uint16_t, 64> to;
  for (unsigned i = 0; i < 64; ++i)
    to[i] = from[i % 8 * 8 + i / 8];
  return std::bit_cast<Row>(to);
}
