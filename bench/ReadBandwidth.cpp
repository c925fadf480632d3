//===- ReadBandwidth.cpp - How fast threads can read memory ---------------===//
//
// Prints the bytes a second of the best of several passes over a buffer that is
// far larger than any cache. Each thread reads one stream, in huge pages and
// with a prefetch ahead, and does no arithmetic to speak of.
//
//===----------------------------------------------------------------------===//

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <span>
#include <sys/mman.h>
#include <thread>
#include <vector>

static constexpr size_t kBytes = size_t{2} << 30, kHugePage = 2 << 20;
static constexpr size_t kWords = kBytes / sizeof(uint64_t);
static constexpr size_t kLineWords = 8, kAheadWords = 256;
static constexpr int kPasses = 7;

/// A load of one word brings in its whole cache line.
static uint64_t sumLines(std::span<const uint64_t> words) {
  uint64_t sum = 0;
  for (size_t i = 0; i < words.size(); i += kLineWords) {
    __builtin_prefetch(&words[std::min(i + kAheadWords, words.size() - 1)]);
    sum += words[i];
  }
  return sum;
}

int main(int argc, char **argv) {
  size_t count = argc == 2 ? std::strtoul(argv[1], nullptr, 10) : 0;
  if (count < 1 || count > 1024) {
    std::fputs("usage: llm-read-bandwidth THREADS, from 1 to 1024\n", stderr);
    return 1;
  }
  auto *words = static_cast<uint64_t *>(std::aligned_alloc(kHugePage, kBytes));
  if (!words) {
    std::perror("llm-read-bandwidth");
    return 1;
  }
#ifdef MADV_HUGEPAGE
  madvise(words, kBytes, MADV_HUGEPAGE);
#endif
  std::fill_n(words, kWords, 1);

  size_t share = kWords / kLineWords / count * kLineWords;
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    std::vector<uint64_t> lines(count);
    std::vector<std::thread> threads(count);
    auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < count; ++i)
      threads[i] = std::thread(
          [&, i] { lines[i] = sumLines({words + i * share, share}); });
    for (std::thread &thread : threads)
      thread.join();
    std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    uint64_t bytes =
        std::reduce(lines.begin(), lines.end()) * kLineWords * sizeof(uint64_t);
    best = std::max(best, static_cast<double>(bytes) / time.count());
  }
  std::free(words);
  std::printf("%.0f\n", best);
}
