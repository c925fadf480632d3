//===- SessionTest.cpp - Sequences, pages and chunks ----------------------===//

#include "MockBundle.h"
#include "MockModel.h"

#include <array>
#include <map>
#include <random>

namespace {

using Tokens = std::vector<int32_t>;

struct Row {
  int64_t append, token;
  std::array<float, MockTotalWanted + 1> logits;
};

int getHash(const Tokens &tokens, size_t count) {
  int hash = 0;
  for (size_t index = 0; index < count; ++index)
    hash = mockHash(hash, tokens[index]);
  return hash;
}

struct SessionTest : MockBundle {
  ~SessionTest() override { llmSessionDestroy(session); }

  /// Opens a session with the sequence `first`.
  void open(LlmSessionOptions options = {}) {
    ASSERT_OK(load());
    ASSERT_OK(llmSessionCreate(context, options, &session));
    ASSERT_OK(llmSequenceCreate(session, &first));
  }

  LlmStatus append(const std::vector<LlmAppend> &batch) {
    rows.clear();
    auto keep = [](void *user, int64_t append, int64_t token, const float *x) {
      static_cast<std::vector<Row> *>(user)->push_back(
          {append, token, {x[0], x[1], x[2], x[3]}});
    };
    return llmSessionAppend(session, batch.data(), std::ssize(batch), keep,
                            &rows);
  }

  LlmStatus append(LlmSequence sequence, const Tokens &tokens) {
    return append({{sequence, tokens.data(), std::ssize(tokens), 1}});
  }

  int64_t getLength(LlmSequence sequence) const {
    int64_t length = -1;
    llmSequenceGetLength(session, sequence, &length);
    return length;
  }

  LlmSession *session = nullptr;
  LlmSequence first = -1;
  std::vector<Row> rows;
};

TEST_F(SessionTest, PrefillsInChunksAndWantsOnlyTheLastLogits) {
  open({.cacheTokens = 0, .chunkTokens = 8});
  Tokens tokens(21, 3);
  ASSERT_OK(append(first, tokens));
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].token, 20);
  EXPECT_EQ(rows[0].logits[MockHash0], getHash(tokens, 21));
  EXPECT_EQ(rows[0].logits[MockCallTokens], 5);
  EXPECT_EQ(rows[0].logits[MockTotalWanted], 1);
}

TEST_F(SessionTest, NinthTokenLeavesACacheOfEightUnchanged) {
  open({.cacheTokens = 8, .chunkTokens = 0});
  Tokens tokens = {1, 2, 3, 4, 5, 6, 7, 8};
  ASSERT_OK(append(first, tokens));
  EXPECT_TRUE(failsWith(append(first, {9}), LLM_CACHE_FULL, "holds 8 tokens"));
  EXPECT_EQ(getLength(first), 8);
  ASSERT_OK(llmSequenceTruncate(session, first, 7));
  ASSERT_OK(append(first, {8}));
  EXPECT_EQ(rows[0].logits[MockHash0], getHash(tokens, 8));
}

TEST_F(SessionTest, EndsExactlyAtMaxSeqLen) {
  open({.cacheTokens = 100, .chunkTokens = 0});
  ASSERT_OK(append(first, Tokens(maxSeqLen, 1)));
  EXPECT_TRUE(
      failsWith(append(first, {1}), LLM_CACHE_FULL, "max_seq_len of 30"));
}

TEST_F(SessionTest, PaddingRepeatsTheFirstPage) {
  open();
  EXPECT_TRUE(failsWith(llmSequencePad(session, first, 8), LLM_INVALID_ARGUMENT,
                        "0 tokens to 8"));
  ASSERT_OK(append(first, {1, 2, 3, 4}));
  for (int64_t length : {3, maxSeqLen + 1})
    EXPECT_TRUE(failsWith(llmSequencePad(session, first, length),
                          LLM_INVALID_ARGUMENT, "cannot pad"));
  ASSERT_OK(llmSequencePad(session, first, 10));
  ASSERT_OK(append(first, {9}));
  EXPECT_EQ(rows[0].logits[MockHash0],
            getHash({1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 9}, 11));
}

TEST_F(SessionTest, CommitsALargeCacheLazily) {
  edit("manifest.json", ": 30,", ": 2147483647,");
  open();
  ASSERT_OK(append(first, {5}));
  EXPECT_EQ(rows[0].logits[MockHash1], getHash({5}, 1));
}

TEST_F(SessionTest, LastOwnerOfASharedPageNeedsNoCopy) {
  open({.cacheTokens = 8, .chunkTokens = 0});
  ASSERT_OK(append(first, {1, 2}));
  LlmSequence second = -1, third = -1;
  ASSERT_OK(llmSequenceFork(session, first, &second));
  ASSERT_OK(llmSequenceFork(session, first, &third));
  Tokens next = {3, 4};
  std::vector<LlmAppend> batch = {{first, &next[0], 1, 1},
                                  {second, &next[1], 1, 1}};
  EXPECT_TRUE(failsWith(append(batch), LLM_CACHE_FULL, "needs 2 more page(s)"));
  ASSERT_OK(llmSequenceDestroy(session, third));
  ASSERT_OK(append(batch));
  EXPECT_EQ(rows[0].logits[MockHash0], getHash({1, 2, 3}, 3));
  EXPECT_EQ(rows[1].logits[MockHash0], getHash({1, 2, 4}, 3));
}

TEST_F(SessionTest, RefusesBadRequests) {
  open();
  int32_t token = 1;
  auto refuses = [](LlmStatus status, const char *text) {
    return failsWith(status, LLM_INVALID_ARGUMENT, text);
  };
  EXPECT_TRUE(refuses(append(first, {1, 16}), "token id 16"));
  EXPECT_TRUE(refuses(append(first, {-1}), "token id -1"));
  EXPECT_TRUE(refuses(append(7, {1}), "no sequence 7"));
  EXPECT_TRUE(refuses(append({{first, &token, 1, 2}}), "2 out of 1"));
  EXPECT_TRUE(
      refuses(append({{first, &token, 1, 0}, {first, &token, 1, 0}}), "twice"));
  EXPECT_TRUE(refuses(llmSequenceTruncate(session, first, 1), "back to 1"));
  EXPECT_EQ(getLength(first), 0);
  ASSERT_OK(llmSequenceDestroy(session, first));
  EXPECT_TRUE(refuses(llmSequenceDestroy(session, first), "no sequence"));
}

/// Forks, roll-backs and ragged batches, some of which fail or do not fit,
/// against a plain list of tokens for each sequence.
TEST_F(SessionTest, RandomOperationsMatchPlainLists) {
  open({.cacheTokens = 48, .chunkTokens = 7});
  std::mt19937 random(0);
  auto below = [&](int64_t limit) {
    return static_cast<int32_t>(random() % limit);
  };
  std::map<LlmSequence, Tokens> lists = {{first, {}}};
  std::map<LlmStatus, int> outcomes;

  for (int step = 0; step < 10000; ++step) {
    auto chosen = std::next(lists.begin(), below(std::ssize(lists)));
    int action = below(8);
    if (action == 0 && lists.size() < 5) {
      LlmSequence child = -1;
      ASSERT_OK(llmSequenceFork(session, chosen->first, &child));
      ASSERT_TRUE(lists.emplace(child, chosen->second).second);
    } else if (action == 1 && lists.size() > 1) {
      ASSERT_OK(llmSequenceDestroy(session, chosen->first));
      lists.erase(chosen);
    } else if (action < 5) {
      int length = below(std::ssize(chosen->second) + 1);
      ASSERT_OK(llmSequenceTruncate(session, chosen->first, length));
      chosen->second.resize(length);
    } else {
      std::map<LlmSequence, Tokens> grown = lists;
      std::vector<LlmAppend> batch;
      for (auto &[sequence, tokens] : grown) {
        int count = below(9);
        for (int index = 0; index < count; ++index)
          tokens.push_back(below(100) ? below(MockBadToken) : MockBadToken);
        batch.push_back({sequence, tokens.data() + tokens.size() - count, count,
                         below(count + 1)});
      }
      LlmStatus status = append(batch);
      ++outcomes[status];
      if (status != LLM_OK)
        continue;

      auto row = rows.begin();
      for (int64_t index = 0; index < std::ssize(batch); ++index) {
        auto [sequence, tokens, count, wanted] = batch[index];
        for (int64_t token = count - wanted; token < count; ++token, ++row) {
          ASSERT_TRUE(row != rows.end());
          ASSERT_TRUE(row->append == index && row->token == token);
          int hash =
              getHash(grown[sequence], lists[sequence].size() + token + 1);
          ASSERT_EQ(row->logits[MockHash0], hash);
          ASSERT_EQ(row->logits[MockHash1], hash);
          ASSERT_LE(row->logits[MockCallTokens], 7);
        }
      }
      ASSERT_TRUE(row == rows.end());
      lists = grown;
    }
    for (const auto &[sequence, tokens] : lists)
      ASSERT_EQ(getLength(sequence), std::ssize(tokens));
  }
  EXPECT_EQ(outcomes.size(), 3U);
  for (LlmStatus status : {LLM_OK, LLM_CACHE_FULL, LLM_EXECUTION_FAILED})
    EXPECT_GT(outcomes[status], 100);

  // No page has leaked if the whole capacity can still be filled.
  for (const auto &[sequence, tokens] : lists)
    ASSERT_OK(llmSequenceDestroy(session, sequence));
  for (int half = 0; half < 2; ++half) {
    ASSERT_OK(llmSequenceCreate(session, &first));
    ASSERT_OK(append(first, Tokens(24, 1)));
  }
}

} // namespace
