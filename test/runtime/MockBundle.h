//===- MockBundle.h - A bundle around MockModel.c ---------------*- C++ -*-===//

#ifndef LLM_RUNTIME_MOCKBUNDLE_H
#define LLM_RUNTIME_MOCKBUNDLE_H

#include "llm/runtime.h"

#include <filesystem>
#include <gtest/gtest.h>
#include <string>

/// Gives each test a fresh bundle folder, which it may damage before `load`.
/// The weight is {1, 2, 3, 4}, and max_seq_len is not a multiple of the page.
class MockBundle : public testing::Test {
protected:
  static constexpr int maxSeqLen = 30;

  MockBundle();
  ~MockBundle() override;

  void write(const std::string &file, const std::string &content) const;
  /// Replaces the first `from` in the file.
  void edit(const std::string &file, const std::string &from,
            const std::string &to) const;
  /// Sets `bundle` and `context`.
  LlmStatus load(LlmBundleOptions options = {});

  std::filesystem::path folder;
  LlmBundle *bundle = nullptr;
  LlmContext *context = nullptr;
};

/// Whether a call gave `expected`, with `text` in its message.
testing::AssertionResult failsWith(LlmStatus status, LlmStatus expected,
                                   const std::string &text);

#define ASSERT_OK(call) ASSERT_EQ(call, LLM_OK) << llmGetLastError()

#endif // LLM_RUNTIME_MOCKBUNDLE_H
