//===- Mapping.h - Virtual memory -------------------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_MAPPING_H
#define LLM_RUNTIME_MAPPING_H

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace llm::runtime {

constexpr int64_t hugePageBytes = int64_t{2} << 20;
/// No request above this is served, which keeps sums of sizes from overflowing.
constexpr int64_t maxMappingBytes = int64_t{1} << 46;

/// A range of addresses that starts on a huge page. A page takes memory only
/// once it is touched. The paging methods are hints that a system may ignore.
class Mapping {
public:
  Mapping() = default;

  /// Zeroed memory in huge pages. `purpose` names it in errors.
  static Mapping allocate(int64_t bytes, std::string_view purpose);
  /// Zeroed memory in small pages, which may be more than the machine has.
  static Mapping reserve(int64_t bytes, std::string_view purpose);
  /// A read-only view of a file of a bundle.
  static Mapping openFile(const std::string &path);

  char *data() const { return start; }
  int64_t size() const { return bytes; }
  std::string_view text() const { return {start, static_cast<size_t>(bytes)}; }

  /// Asks for huge pages for whatever is touched from now on.
  void preferHugePages() const;
  /// Reads all of a file in now rather than page by page.
  void populate() const;
  /// Lets go of what has been read of a file. It is read again if touched.
  void evict() const;
  /// Merges small pages into each huge page that ends in (begin, end].
  void collapse(int64_t begin, int64_t end) const;

private:
  struct Unmap {
    size_t bytes;
    void operator()(void *address) const;
  };

  Mapping(int64_t bytes, int protection, int flags, std::string_view purpose);

  std::unique_ptr<void, Unmap> region{nullptr, Unmap{0}};
  char *start = nullptr;
  int64_t bytes = 0;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_MAPPING_H
