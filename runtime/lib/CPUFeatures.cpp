//===- CPUFeatures.cpp - What this CPU can execute ------------------------===//
//
// The CPU or the system is asked directly, so that a cross build needs no
// library of the target.
//
//===----------------------------------------------------------------------===//

#include "CPUFeatures.h"

#include <algorithm>
#include <array>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

namespace llm::runtime {
namespace {

#if defined(__x86_64__)
constexpr const char *architecture = "x86_64";

enum Register { EAX, EBX, ECX, EDX };
struct Word {
  unsigned leaf, subleaf;
  Register index;
};
constexpr Word basic{1, 0, ECX}, extended{0x80000001, 0, ECX},
    leaf7B{7, 0, EBX}, leaf7C{7, 0, ECX}, leaf7D{7, 0, EDX}, leaf71A{7, 1, EAX},
    leaf71D{7, 1, EDX};

/// The bits of XCR0 that say that the system saves a kind of register.
constexpr uint32_t ymm = 0x6, apx = 0x80000;
#ifdef __APPLE__
// macOS sets the bits of AVX-512 only once a thread has used it.
constexpr uint32_t zmm = ymm;
#else
constexpr uint32_t zmm = 0xe6;
#endif

bool hasBit(Word word, int bit) {
  std::array<unsigned, 4> values{};
  __get_cpuid_count(word.leaf, word.subleaf, &values[EAX], &values[EBX],
                    &values[ECX], &values[EDX]);
  return values[word.index] >> bit & 1;
}

uint32_t getSavedRegisters() {
  constexpr int osxsave = 27;
  uint32_t saved = 0;
  if (hasBit(basic, osxsave))
    asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return saved;
}

struct Feature {
  bool isPresent() const {
    static const uint32_t saved = getSavedRegisters();
    return (saved & registers) == registers && hasBit(word, bit);
  }

  const char *name;
  Word word;
  int bit;
  uint32_t registers = 0;
};

constexpr auto features = std::to_array<Feature>({
    {"sse3", basic, 0},
    {"ssse3", basic, 9},
    {"fma", basic, 12, ymm},
    {"sse4.1", basic, 19},
    {"sse4.2", basic, 20},
    {"movbe", basic, 22},
    {"popcnt", basic, 23},
    {"avx", basic, 28, ymm},
    {"f16c", basic, 29, ymm},
    {"lzcnt", extended, 5},
    {"sse4a", extended, 6},
    {"xop", extended, 11, ymm},
    {"fma4", extended, 16, ymm},
    {"tbm", extended, 21},
    {"bmi", leaf7B, 3},
    {"avx2", leaf7B, 5, ymm},
    {"bmi2", leaf7B, 8},
    {"avx512f", leaf7B, 16, zmm},
    {"avx512dq", leaf7B, 17, zmm},
    {"adx", leaf7B, 19},
    {"avx512ifma", leaf7B, 21, zmm},
    {"avx512cd", leaf7B, 28, zmm},
    {"avx512bw", leaf7B, 30, zmm},
    {"avx512vl", leaf7B, 31, zmm},
    {"avx512vbmi", leaf7C, 1, zmm},
    {"avx512vbmi2", leaf7C, 6, zmm},
    {"gfni", leaf7C, 8},
    {"avx512vnni", leaf7C, 11, zmm},
    {"avx512bitalg", leaf7C, 12, zmm},
    {"avx512vpopcntdq", leaf7C, 14, zmm},
    {"avx512fp16", leaf7D, 23, zmm},
    {"avxvnni", leaf71A, 4, ymm},
    {"avx512bf16", leaf71A, 5, zmm},
    {"avxifma", leaf71A, 23, ymm},
    {"avxvnniint8", leaf71D, 4, ymm},
    {"avxneconvert", leaf71D, 5, ymm},
    {"avxvnniint16", leaf71D, 10, ymm},
    {"avx10.1", leaf71D, 19, zmm},
    {"egpr", leaf71D, 21, apx},
});

#else
struct Feature {
  bool isPresent() const {
#ifdef __APPLE__
    int value = 0;
    size_t size = sizeof(value);
    std::string key = std::string("hw.optional.arm.FEAT_") + appleName;
    return sysctlbyname(key.c_str(), &value, &size, nullptr, 0) == 0 && value;
#else
    return getauxval(bit < 64 ? AT_HWCAP : AT_HWCAP2) >> bit % 64 & 1;
#endif
  }

  const char *name;
  /// Of Linux's AT_HWCAP, and from 64 on of AT_HWCAP2.
  int bit;
  const char *appleName = "";
};

#if defined(__aarch64__)
constexpr const char *architecture = "aarch64";
constexpr auto features = std::to_array<Feature>({
    {"lse", 8, "LSE"},
    {"fullfp16", 10, "FP16"},
    {"rdm", 12, "RDM"},
    {"complxnum", 14, "FCMA"},
    {"sha3", 17, "SHA3"},
    {"dotprod", 20, "DotProd"},
    {"sve", 22, "SVE"},
    {"fp16fml", 23, "FHM"},
    {"sve2", 64 + 1, "SVE2"},
    {"i8mm", 64 + 13, "I8MM"},
    {"bf16", 64 + 14, "BF16"},
    {"cssc", 64 + 34, "CSSC"},
    {"mops", 64 + 43, "MOPS"},
});
#elif defined(__riscv) && __riscv_xlen == 64
constexpr const char *architecture = "riscv64";
constexpr auto features = std::to_array<Feature>({{"v", 'V' - 'A'}});
#else
#error "The runtime supports x86_64, aarch64 and riscv64"
#endif
#endif

} // namespace

const char *getProcessArchitecture() { return architecture; }

bool isKnownFeature(const std::string &name) {
  return std::ranges::count(features, name, &Feature::name) != 0;
}

std::vector<std::string> findAbsentFeatures() {
  std::vector<std::string> absent;
  for (const Feature &feature : features)
    if (!feature.isPresent())
      absent.emplace_back(feature.name);
  return absent;
}

} // namespace llm::runtime
