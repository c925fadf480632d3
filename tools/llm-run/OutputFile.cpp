//===- OutputFile.cpp - A file that appears only when whole ---------------===//

#include "OutputFile.h"

#include "Support.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

namespace fs = std::filesystem;

namespace llm::run {

OutputFile::OutputFile(const std::string &path) : path(path) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    file = std::fopen(path.c_str(), "wb");
  } else {
    destination = fs::weakly_canonical(path);
    temporary = destination + ".tmp" + std::to_string(std::random_device()());
    file = std::fopen(temporary.c_str(), "wbx");
  }
  if (!file)
    reject(errno);
}

OutputFile::~OutputFile() {
  if (file)
    std::fclose(file);
  if (!temporary.empty())
    std::remove(temporary.c_str());
}

void OutputFile::reject(int code) const {
  fail(path, ": cannot write: ", std::strerror(code));
}

void OutputFile::write(std::string_view bytes) noexcept {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file) != 1)
    error = errno;
}

void OutputFile::finish() {
  if (file && std::fclose(std::exchange(file, nullptr)) != 0)
    error = errno;
  if (error)
    reject(error);
}

void OutputFile::commit() {
  finish();
  if (!temporary.empty() &&
      std::rename(temporary.c_str(), destination.c_str()) != 0)
    reject(errno);
  temporary.clear();
}

} // namespace llm::run
