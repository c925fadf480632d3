//===- Tokens.h - Lists of token ids ----------------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_TOKENS_H
#define LLM_RUNTIME_TOKENS_H

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace llm::run {

/// Parses ids that commas or white space separate. Errors name `source`.
std::vector<int32_t> parseTokens(std::string_view text,
                                 std::string_view source);

/// Parses a file, or standard input if `path` is "-".
std::vector<int32_t> readTokens(const std::string &path);

} // namespace llm::run

#endif // LLM_RUNTIME_TOKENS_H
