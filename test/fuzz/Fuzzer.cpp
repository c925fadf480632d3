//===- Fuzzer.cpp - libFuzzer's entry points ------------------------------===//
//
// llm-fuzz --file=FOLDER/NAME [--print-refusals] [libFuzzer's arguments]
//
// Each input is written to that file, whose name chooses the reader.
//
//===----------------------------------------------------------------------===//

#include "Readers.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <fcntl.h>
#include <iostream>
#include <random>
#include <span>
#include <unistd.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace {

enum class Format : uint8_t { Binary, Text, Safetensors };

struct Reader {
  std::string_view file;
  Format format;
  fuzz::Refusal (*read)(const std::string &, std::string_view);
};

constexpr std::array<Reader, 7> readers = {{
    {"/model.safetensors", Format::Safetensors, fuzz::readTensorFile},
    {"/model.safetensors.index.json", Format::Text, fuzz::readTensorFile},
    {"/tensor-cache.json", Format::Text, fuzz::readTensorFile},
    {"/model.gguf", Format::Binary, fuzz::readGGUF},
    {"/manifest.json", Format::Text, fuzz::readManifest},
    {"/weights.safetensors", Format::Safetensors, fuzz::readBundleWeights},
    {"/array.npy", Format::Text, fuzz::readNpy},
}};

const Reader *reader = nullptr;
std::string_view path;
int descriptor = -1;
bool printsRefusals = false;

void mutateBytes(std::string &bytes) {
  size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size,
                                bytes.size()));
}

/// Changing bytes seldom turns one decimal number into a telling other.
void mutateText(std::string &text, std::mt19937 &random) {
  constexpr std::string_view digits = "0123456789";
  size_t begin = text.find_first_of(digits, random() % (text.size() + 1));
  if (begin == std::string::npos || random() % 2)
    return mutateBytes(text);
  uint64_t power = uint64_t{1} << random() % (random() % 2 ? 8 : 64);
  uint64_t number = power + random() % 3 - 1;
  text.replace(begin, text.find_first_not_of(digits, begin) - begin,
               (random() % 16 ? "" : "-") + std::to_string(number));
}

/// Mostly changes the header and then corrects its length.
void mutateSafetensors(std::string &file, std::mt19937 &random) {
  uint64_t length = 0;
  if (file.size() < sizeof(length) || random() % 8 == 0)
    return mutateBytes(file);
  std::memcpy(&length, file.data(), sizeof(length));
  std::string header = file.substr(sizeof(length), length);
  header.erase(header.find_last_not_of(' ') + 1);
  mutateText(header, random);
  header.append(-(sizeof(length) + header.size()) % 64, ' ');
  file.replace(sizeof(length), length, header);
  length = header.size();
  std::memcpy(file.data(), &length, sizeof(length));
}

} // namespace

void fuzz::require(bool isKept, std::string_view promise) {
  if (isKept)
    return;
  std::cerr << "error: this does not hold: " << promise << '\n';
  std::abort();
}

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  constexpr std::string_view flag = "--file=";
  for (std::string_view argument : std::span(*argv, *argc)) {
    printsRefusals |= argument == "--print-refusals";
    if (argument.starts_with(flag))
      path = argument.substr(flag.size());
  }
  reader = std::ranges::find_if(
      readers, [](const Reader &each) { return path.ends_with(each.file); });
  if (reader != readers.end())
    descriptor = open(std::string(path).c_str(), O_WRONLY | O_CREAT, 0644);
  if (descriptor >= 0)
    return 0;
  std::cerr << "error: --file must name a file to overwrite, one of";
  for (const Reader &each : readers)
    std::cerr << " FOLDER" << each.file;
  std::cerr << '\n';
  std::exit(1);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  if (reader->format == Format::Binary)
    return LLVMFuzzerMutate(data, size, maxSize);
  std::mt19937 random(seed);
  std::string bytes(reinterpret_cast<char *>(data), size);
  (reader->format == Format::Text ? mutateText : mutateSafetensors)(bytes,
                                                                    random);
  return bytes.copy(reinterpret_cast<char *>(data), maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  fuzz::require(pwrite(descriptor, data, size, 0) == std::ssize(bytes) &&
                    ftruncate(descriptor, std::ssize(bytes)) == 0,
                "the input can be written");
  fuzz::Refusal refusal = reader->read(std::string(path), bytes);
  if (!refusal)
    return 0;
  if (printsRefusals)
    std::cout << *refusal << '\n';
  std::string_view folder = path.substr(0, path.rfind('/'));
  fuzz::require(refusal->find(folder) != std::string::npos,
                "a refusal says where the damage is");
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
