//===- GGUFTypes.cpp - The blocks of GGUF's quantized tensors -------------===//

#include "LLMDialect/Support/GGUF.h"

using namespace mlir;
using namespace mlir::llm;

// A row without planes for its factors has the layout of `unpackSixBits`.
// clang-format off
static constexpr GGUFType kTypes[] = {
    {0, "F32", 1, 4},
    {1, "F16", 1, 2},
    {30, "BF16", 1, 2},
    //          size bytes scheme  low codes    high codes  scale offset
    {2,  "Q4_0", 32,  18, "q4_0", {{2, 16, 4}}},
    {3,  "Q4_1", 32,  20, "q4_1", {{4, 16, 4}},               0,   2},
    {6,  "Q5_0", 32,  22, "q5_0", {{6, 16, 4},  {2, 1, 1}}},
    {7,  "Q5_1", 32,  24, "q5_1", {{8, 16, 4},  {4, 1, 1}},   0,   2},
    {8,  "Q8_0", 32,  34, "q8_0_full", {{2, 32, 8}, {}, 0x80}},
    {10, "Q2_K", 256, 84, "q2_k", {{16, 32, 2}},              80,  82,
     32, {{0, 16, 4}}},
    {11, "Q3_K", 256, 110, "q3_k", {{32, 32, 2}, {0, 32, 1}},  108, 0,
     16, {{96, 8, 4}, {104, 4, 2}, 0x20}},
    {12, "Q4_K", 256, 144, "q4_k", {{16, 32, 4}},              0,   2, 16},
    {13, "Q5_K", 256, 176, "q5_k", {{48, 32, 4}, {16, 32, 1}}, 0,   2, 16},
    {14, "Q6_K", 256, 210, "q6_k", {{0, 64, 4}, {128, 32, 2}}, 208, 0,
     16, {{192, 16, 8}}},
};
// clang-format on

ArrayRef<GGUFType> GGUFType::getAll() { return kTypes; }

template <typename Field, typename Key>
static const GGUFType *findType(Field GGUFType::*field, Key key) {
  for (const GGUFType &type : kTypes)
    if (type.*field == key)
      return &type;
  return nullptr;
}

const GGUFType *GGUFType::lookup(uint32_t number) {
  return findType(&GGUFType::number, number);
}

const GGUFType *GGUFType::lookup(StringRef name) {
  return findType(&GGUFType::name, name);
}

int64_t GGUFType::getPartBytes(Part part) const {
  if (scheme.empty())
    return 0;
  if (part == Part::Codes)
    return blockSize;
  if (part == Part::Factors)
    return numFactors;
  return part == Part::Scales || offsetStart ? 2 : 0;
}

/// Flips the bits of `to` that `planes` has set, from bit `shift` up.
static void mergePlanes(const uint8_t *__restrict block,
                        GGUFType::Planes planes, int shift, int count,
                        uint8_t *__restrict to) {
  if (planes.bits == 0)
    return;
  uint8_t mask = (1 << planes.bits) - 1;
  const uint8_t *from = block + planes.start;
  for (uint8_t *end = to + count; to < end; from += planes.stride)
    for (int low = 0; low < 8; low += planes.bits, to += planes.stride)
      for (int i = 0; i < planes.stride; ++i)
        to[i] ^= ((from[i] >> low) & mask) << shift;
}

static void unpackIntegers(const uint8_t *block, GGUFType::Integers integers,
                           int count, uint8_t *to) {
  std::fill_n(to, count, integers.flip);
  mergePlanes(block, integers.low, 0, count, to);
  mergePlanes(block, integers.high, integers.low.bits, count, to);
}

/// Eight factors of the scale and eight of the offset, in the 12 bytes after
/// those two. The first four of each have a byte, whose two spare bits extend
/// the nibbles of the other four.
static void unpackSixBits(const uint8_t *block, uint8_t *to) {
  const uint8_t *bytes = block + 4, *nibbles = block + 12;
  for (int kind = 0; kind < 2; ++kind) {
    for (int i = 0; i < 4; ++i) {
      uint8_t byte = bytes[4 * kind + i];
      to[8 * kind + i] = byte & 63;
      to[8 * kind + 4 + i] = ((nibbles[i] >> 4 * kind) & 15) | (byte >> 6 << 4);
    }
  }
}

void GGUFType::unpack(Part part, ArrayRef<uint8_t> blocks, uint8_t *to) const {
  for (const uint8_t *block = blocks.begin(); block != blocks.end();
       block += blockBytes, to += getPartBytes(part)) {
    switch (part) {
    case Part::Codes:
      unpackIntegers(block, codes, blockSize, to);
      break;
    case Part::Scales:
      std::copy_n(block + scaleStart, 2, to);
      break;
    case Part::Offsets:
      std::copy_n(block + offsetStart, 2, to);
      if (numFactors == 0)
        to[1] ^= 0x80;
      break;
    case Part::Factors:
      if (factors.low.bits)
        unpackIntegers(block, factors, numFactors, to);
      else
        unpackSixBits(block, to);
    }
  }
}
