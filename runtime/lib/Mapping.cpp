//===- Mapping.cpp - Virtual memory ---------------------------------------===//

#include "Mapping.h"

#include "Error.h"
#include "Tensor.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace llm::runtime {
namespace {

/// Linux's numbers for madvise, which not every C library's headers have.
enum class Advice {
  DontNeed = 4,
  HugePage = 14,
  PopulateRead = 22,
  Collapse = 25
};

void advise([[maybe_unused]] char *start, [[maybe_unused]] int64_t bytes,
            [[maybe_unused]] Advice advice) {
#ifdef __linux__
  if (bytes > 0)
    madvise(start, bytes, static_cast<int>(advice));
#endif
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }
};

} // namespace

void Mapping::Unmap::operator()(void *address) const { munmap(address, bytes); }

Mapping::Mapping(int64_t bytes, int protection, int flags,
                 std::string_view purpose)
    : bytes(bytes) {
  size_t padded = static_cast<size_t>(bytes) + 2 * hugePageBytes;
  void *address = bytes < 0 || bytes > maxMappingBytes
                      ? MAP_FAILED
                      : mmap(nullptr, padded, protection,
                             MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (address == MAP_FAILED)
    fail(LLM_OUT_OF_MEMORY, "out of memory: cannot get ", bytes, " bytes for ",
         purpose);
  region = {address, Unmap{padded}};
  start = static_cast<char *>(
      std::align(hugePageBytes, static_cast<size_t>(bytes), address, padded));
}

Mapping Mapping::allocate(int64_t bytes, std::string_view purpose) {
  Mapping mapping(bytes, PROT_READ | PROT_WRITE, 0, purpose);
  mapping.preferHugePages();
  return mapping;
}

Mapping Mapping::reserve(int64_t bytes, std::string_view purpose) {
  return {bytes, PROT_READ | PROT_WRITE, MAP_NORESERVE, purpose};
}

Mapping Mapping::openFile(const std::string &path) {
  Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    fail(LLM_BAD_BUNDLE, path, ": cannot open: ", std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail(LLM_BAD_BUNDLE, path, ": not a regular file");
  if (status.st_size == 0)
    fail(LLM_BAD_BUNDLE, path, ": the file is empty");

  Mapping mapping(status.st_size, PROT_NONE, MAP_NORESERVE, path);
  if (mmap(mapping.start, status.st_size, PROT_READ, MAP_PRIVATE | MAP_FIXED,
           file.number, 0) == MAP_FAILED)
    fail(LLM_BAD_BUNDLE, path, ": cannot map: ", std::strerror(errno));
  if (mapping.text().starts_with("version https://git-lfs"))
    fail(LLM_BAD_BUNDLE, path,
         ": the file is a Git LFS pointer; fetch its content with 'git lfs "
         "pull'");
  return mapping;
}

void Mapping::preferHugePages() const {
  advise(start, bytes, Advice::HugePage);
}

void Mapping::populate() const { advise(start, bytes, Advice::PopulateRead); }

void Mapping::evict() const { advise(start, bytes, Advice::DontNeed); }

void Mapping::collapse(int64_t begin, int64_t end) const {
  begin -= begin % hugePageBytes;
  end -= end % hugePageBytes;
  advise(start + begin, end - begin, Advice::Collapse);
}

} // namespace llm::runtime
