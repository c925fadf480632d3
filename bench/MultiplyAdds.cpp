//===- MultiplyAdds.cpp - How fast threads can multiply and add -----------===//
//
// Prints, as JSON, the peak multiply-adds a second of three loops whose data
// stay in registers or in L1: f32, int8, and the tile of a 4-bit matmul with a
// scale for each 32 weights. It is built once for each family of x86
// instructions.
//
//===----------------------------------------------------------------------===//

#include "Probe.h"

#include <algorithm>
#include <cstdint>
#include <immintrin.h>

namespace {

#ifdef __AVX512BW__
#define WIDE(name) _mm512_##name
using Floats = __m512;
using Ints = __m512i;
constexpr int kTokens = 6;
#else
#define WIDE(name) _mm256_##name
using Floats = __m256;
using Ints = __m256i;
constexpr int kTokens = 3;
#endif

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
Ints addProducts(Ints sums, Ints unsignedBytes, Ints signedBytes) {
  return WIDE(dpbusd_epi32)(sums, unsignedBytes, signedBytes);
}
Ints widen(Ints sums) { return sums; }
#else
Ints addProducts(Ints sums, Ints unsignedBytes, Ints signedBytes) {
  return WIDE(add_epi16)(sums, WIDE(maddubs_epi16)(unsignedBytes, signedBytes));
}
Ints widen(Ints sums) { return WIDE(madd_epi16)(sums, WIDE(set1_epi16)(1)); }
#endif

constexpr int kLanes = sizeof(Floats) / sizeof(float);
/// Enough independent sums to hide any latency.
constexpr int kChains = 12, kSteps = 4096;

/// Keeps the compiler from dropping, hoisting or reordering the work on a
/// value.
template <typename Vector>
void pin(Vector &value) {
  asm volatile("" : "+v"(value));
}

template <typename Vector, typename Step>
void runChains(Vector x, Vector y, Step step) {
  Vector sums[kChains] = {};
  pin(y);
  for (int i = 0; i < kSteps; ++i)
#pragma GCC unroll 16
    for (Vector &sum : sums) {
      pin(x);
      sum = step(sum, x, y);
      pin(sum);
    }
}

double multiplyFloats(size_t) {
  runChains(
      WIDE(set1_ps)(0.3f), WIDE(set1_ps)(0.7f),
      [](Floats sum, Floats x, Floats y) { return WIDE(fmadd_ps)(x, y, sum); });
  return kSteps * kChains * kLanes;
}

double multiplyBytes(size_t) {
  runChains(WIDE(set1_epi8)(7), WIDE(set1_epi8)(-93), addProducts);
  return kSteps * kChains * kLanes * 4;
}

constexpr int kVectors = 2, kQuads = 8, kGroups = 16, kTiles = 64;

/// 32 inputs of a panel of weights that is already unpacked, and of a tile of
/// activations.
struct Group {
  Ints weights[kQuads][kVectors];
  Floats weightScales[kVectors];
  float quads[kTokens][kQuads], zeroTerms[kTokens], scales[kTokens];
};

/// The compiler would otherwise load neighbours together and shuffle them.
Floats broadcast(const float &value) {
  Floats result;
  asm volatile("vbroadcastss %1, %0" : "=v"(result) : "m"(value));
  return result;
}

void addGroup(const Group &group, Floats (&totals)[kTokens][kVectors]) {
  Ints sums[kTokens][kVectors];
  for (int t = 0; t < kTokens; ++t)
    std::fill_n(sums[t], kVectors, Ints(broadcast(group.zeroTerms[t])));
#pragma GCC unroll 8
  for (int q = 0; q < kQuads; ++q) {
    Ints weights[kVectors];
    std::copy_n(group.weights[q], kVectors, weights);
    for (int t = 0; t < kTokens; ++t) {
      auto quad = Ints(broadcast(group.quads[t][q]));
      for (int v = 0; v < kVectors; ++v) {
        sums[t][v] = addProducts(sums[t][v], weights[v], quad);
        pin(sums[t][v]);
      }
    }
  }
  Floats wide[kTokens][kVectors];
  for (int t = 0; t < kTokens; ++t)
    for (int v = 0; v < kVectors; ++v)
      wide[t][v] = WIDE(cvtepi32_ps)(widen(sums[t][v]));
  for (int t = 0; t < kTokens; ++t) {
    Floats scale = broadcast(group.scales[t]);
    for (int v = 0; v < kVectors; ++v)
      totals[t][v] = WIDE(fmadd_ps)(wide[t][v], group.weightScales[v] * scale,
                                    totals[t][v]);
  }
}

double multiplyPanel(size_t) {
  // The time of these instructions does not depend on the values.
  static Group panel[kGroups];
  for (int tile = 0; tile < kTiles; ++tile) {
    asm volatile("" : : "r"(panel) : "memory");
    Floats totals[kTokens][kVectors] = {};
#pragma GCC unroll 1
    for (const Group &group : panel)
      addGroup(group, totals);
    for (auto &row : totals)
      for (Floats &total : row)
        pin(total);
  }
  return kTiles * kGroups * kTokens * kVectors * kQuads * kLanes * 4;
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2) {
    std::fputs("usage: llm-multiply-adds THREADS\n", stderr);
    return 1;
  }
  size_t threads = parseThreads(argv[1]);
  auto measurePeak = [&](auto work) {
    return measureRates(threads, /*seconds=*/0.04, work).peak;
  };
  std::printf("{\"f32\": %.0f, \"int8\": %.0f, \"4-bit\": %.0f}\n",
              measurePeak(multiplyFloats), measurePeak(multiplyBytes),
              measurePeak(multiplyPanel));
}
