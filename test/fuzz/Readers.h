//===- Readers.h - The readers that llm-fuzz drives -------------*- C++ -*-===//

#ifndef LLM_TEST_FUZZ_READERS_H
#define LLM_TEST_FUZZ_READERS_H

#include <optional>
#include <string>
#include <string_view>

namespace fuzz {

/// The message with which a reader refused its file.
using Refusal = std::optional<std::string>;

/// Each reads the file `path`, which holds `bytes`, and uses what it accepts.
Refusal readTensorFile(const std::string &path, std::string_view bytes);
Refusal readGGUF(const std::string &path, std::string_view bytes);
Refusal readManifest(const std::string &path, std::string_view bytes);
Refusal readBundleWeights(const std::string &path, std::string_view bytes);
Refusal readNpy(const std::string &path, std::string_view bytes);

/// Reports a finding unless a reader has kept its `promise`.
void require(bool isKept, std::string_view promise);

} // namespace fuzz

#endif // LLM_TEST_FUZZ_READERS_H
