//===- Tokens.cpp - Lists of token ids ------------------------------------===//

#include "Tokens.h"

#include "Support.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>

namespace llm::run {

constexpr size_t maxFileBytes = size_t{64} << 20;

std::vector<int32_t> parseTokens(std::string_view text,
                                 std::string_view source) {
  constexpr std::string_view separators = ", \t\r\n";
  std::vector<int32_t> tokens;
  for (size_t start = text.find_first_not_of(separators);
       start != std::string_view::npos;
       start = text.find_first_not_of(separators)) {
    text.remove_prefix(start);
    std::string_view word = text.substr(0, text.find_first_of(separators));
    int32_t token = -1;
    const char *end = word.data() + word.size();
    if (std::from_chars(word.data(), end, token).ptr != end || token < 0)
      fail(source, ": '", word.substr(0, 32), "' is not a token id");
    tokens.push_back(token);
    text.remove_prefix(word.size());
  }
  return tokens;
}

std::vector<int32_t> readTokens(const std::string &path) {
  std::string source = path == "-" ? "standard input" : path;
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file)
    fail(source, ": cannot open: ", std::strerror(errno));

  std::string text;
  std::array<char, 4096> block{};
  while (!std::feof(file.get())) {
    text.append(block.data(),
                std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()))
      fail(source, ": cannot read: ", std::strerror(errno));
    if (text.size() > maxFileBytes)
      fail(source, ": over the limit of ", maxFileBytes >> 20, " MiB");
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xef\xbb\xbf"))
    fail(source, ": starts with a byte order mark; save it as plain ASCII");
  return parseTokens(text, source);
}

} // namespace llm::run
