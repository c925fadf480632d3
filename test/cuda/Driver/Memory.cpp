// Entry points that allocate, copy and clear memory.

#include "Driver/Driver.h"

#include <algorithm>
#include <cstring>

using namespace fakecuda;

/// Whether a range is in pinned memory. One that is so in part is a mistake.
static bool isPinned(const void *start, size_t bytes) {
  const auto *first = static_cast<const char *>(start);
  const auto &pinned = getDriver().pinned;
  auto after = pinned.upper_bound(first);
  if (after == pinned.begin())
    return false;
  auto [base, size] = *--after;
  if (first >= base + size)
    return false;
  require(first + bytes <= base + size, "the range overruns pinned memory");
  return true;
}

static void checkStillPinned(const void *start, size_t bytes) {
  if (!isPinned(start, bytes))
    fail(Result::IllegalAddress, "a copy's pinned memory has been freed");
}

static void checkRange(uint64_t address, size_t bytes) try {
  if (bytes)
    getDriver().memory.find(address, bytes);
} catch (Error &error) {
  error.result = Result::InvalidValue;
  throw;
}

static uint8_t *getBytes(uint64_t address, size_t bytes) {
  return getDriver().memory.getBytes(address, bytes);
}

static void enqueue(Stream &stream, Command::Kind kind, size_t bytes,
                    const std::function<void()> &work) {
  note("bytes=" + std::to_string(bytes));
  if (bytes)
    stream.enqueue({kind, [work](bool) { work(); }, false,
                    kind == Command::Clear ? bytes : 0});
}

/// A copy of pageable memory has ended when its call returns.
static void copyWithHost(Stream &stream, Command::Kind kind, const void *host,
                         size_t bytes, const std::function<void()> &work) {
  if (isPinned(host, bytes))
    return enqueue(stream, kind, bytes, [=] {
      checkStillPinned(host, bytes);
      work();
    });
  if (stream.capture) {
    stream.capture->invalidated = true;
    fail(Result::CaptureUnsupported, "a captured copy needs pinned memory");
  }
  enqueue(stream, kind, bytes, work);
  stream.drain();
}

FAKE_CUDA_API cuMemGetInfo_v2(size_t *free, size_t *total) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    *total = driver.settings.memoryBytes;
    *free = *total - driver.allocatedBytes;
  });
}

FAKE_CUDA_API cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    note("bytes=" + std::to_string(bytes));
    driver.forbidCapture();
    require(bytes, "the size is 0");
    if (bytes > driver.settings.memoryBytes - driver.allocatedBytes)
      throw Error{Result::OutOfMemory, ""};
    // Without kernels, a large model need not take the host's memory.
    *address = driver.memory.allocate(bytes, !driver.settings.skipsKernels);
    driver.allocatedBytes += bytes;
  });
}

FAKE_CUDA_API cuMemFree_v2(uint64_t address) {
  return call(__func__, Needs::ContextEvenAfterFault, [&](Driver &driver) {
    driver.forbidCapture();
    driver.drainAll();
    driver.allocatedBytes -= driver.memory.release(address);
  });
}

FAKE_CUDA_API cuMemAllocHost_v2(void **pointer, size_t bytes) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    driver.forbidCapture();
    *pointer = std::memset(new char[bytes], poisonByte, bytes);
    driver.pinned[static_cast<char *>(*pointer)] = bytes;
  });
}

FAKE_CUDA_API cuMemFreeHost(char *pointer) {
  return call(__func__, Needs::ContextEvenAfterFault, [&](Driver &driver) {
    driver.forbidCapture();
    driver.drainAll();
    require(driver.pinned.erase(pointer), "no pinned memory starts there");
    delete[] pointer;
  });
}

FAKE_CUDA_API cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes,
                                   Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    checkRange(to, bytes);
    copyWithHost(driver.get<Stream>(stream), Command::Upload, from, bytes,
                 [=] { std::memcpy(getBytes(to, bytes), from, bytes); });
  });
}

FAKE_CUDA_API cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes,
                                   Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    checkRange(from, bytes);
    copyWithHost(driver.get<Stream>(stream), Command::Download, to, bytes,
                 [=] { std::memcpy(to, getBytes(from, bytes), bytes); });
  });
}

FAKE_CUDA_API cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes,
                                   Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    checkRange(to, bytes);
    checkRange(from, bytes);
    require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
    enqueue(driver.get<Stream>(stream), Command::Copy, bytes, [=] {
      std::memcpy(getBytes(to, bytes), getBytes(from, bytes), bytes);
    });
  });
}

FAKE_CUDA_API cuMemsetD32Async(uint64_t to, uint32_t value, size_t count,
                               Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    size_t bytes = count * sizeof(value);
    checkRange(to, bytes);
    require(to % sizeof(value) == 0, "the address is misaligned");
    enqueue(driver.get<Stream>(stream), Command::Clear, bytes, [=] {
      std::fill_n(reinterpret_cast<uint32_t *>(getBytes(to, bytes)), count,
                  value);
    });
  });
}
