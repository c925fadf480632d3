//===- OutputFile.h - A file that appears only when whole -------*- C++ -*-===//

#ifndef LLM_RUNTIME_OUTPUTFILE_H
#define LLM_RUNTIME_OUTPUTFILE_H

#include <cstdio>
#include <string>
#include <string_view>

namespace llm::run {

/// Writes beside `path` and renames on `commit`, so a failed run leaves what
/// was there. A device or a pipe is written directly.
class OutputFile {
public:
  explicit OutputFile(const std::string &path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  /// Never throws: `finish` reports a write that failed.
  void write(std::string_view bytes) noexcept;
  void finish();
  void commit();

private:
  [[noreturn]] void reject(int code) const;

  std::string path, destination, temporary;
  std::FILE *file = nullptr;
  int error = 0;
};

} // namespace llm::run

#endif // LLM_RUNTIME_OUTPUTFILE_H
