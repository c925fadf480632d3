//===- ReadBandwidth.cpp - How fast threads can read memory ---------------===//
//
// Prints the bytes a second of repeated passes over a buffer. Each thread reads
// one stream, in huge pages and with a prefetch ahead, and does no arithmetic
// to speak of.
//
//===----------------------------------------------------------------------===//

#include "Probe.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <sys/mman.h>

static constexpr size_t kDefaultBytes = size_t{2} << 30, kHugePage = 2 << 20;
static constexpr size_t kLineWords = 8, kAheadWords = 448;
static constexpr double kSeconds = 0.2;

/// A load of one word brings in its whole cache line. The buffer must go on for
/// `kAheadWords` more. A `Factor` other than 1 paces the loop by the latency of
/// a multiply.
template <uint64_t Factor>
static uint64_t foldLines(std::span<const uint64_t> words) {
  uint64_t sum = 0;
  for (size_t i = 0; i < words.size(); i += kLineWords) {
    __builtin_prefetch(words.data() + i + kAheadWords);
    sum = (sum ^ words[i]) * Factor;
  }
  return sum;
}

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3) {
    std::fputs("usage: llm-read-bandwidth THREADS [BYTES]\n", stderr);
    return 1;
  }
  size_t threads = parseThreads(argv[1]);
  size_t bytes = argc == 3
                     ? parseCount(argv[2], "BYTES", 1 << 16, size_t{1} << 40)
                     : kDefaultBytes;
  size_t room = (bytes / kHugePage + 2) * kHugePage;
  auto *words = static_cast<uint64_t *>(std::aligned_alloc(kHugePage, room));
  if (!words) {
    std::perror("llm-read-bandwidth");
    return 1;
  }
#ifdef MADV_HUGEPAGE
  madvise(words, room, MADV_HUGEPAGE);
#endif
  std::fill_n(words, room / sizeof(uint64_t), 1);

  size_t share = bytes / sizeof(uint64_t) / kLineWords / threads * kLineWords;
  // Some CPUs drop prefetches that come too fast, and read more when paced.
  double rate = 0;
  for (auto sum : {foldLines<1>, foldLines<0x9e3779b97f4a7c15>}) {
    Rates rates = measureRates(threads, kSeconds, [&](size_t thread) {
      [[maybe_unused]] volatile uint64_t kept =
          sum({words + thread * share, share});
      return static_cast<double>(share * sizeof(uint64_t));
    });
    rate = std::max(rate, rates.mean);
  }
  std::free(words);
  std::printf("%.0f\n", rate);
}
