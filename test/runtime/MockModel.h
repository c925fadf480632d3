//===- MockModel.h - What MockModel.c and its tests agree on ----*- C++ -*-===//

#ifndef LLM_RUNTIME_MOCKMODEL_H
#define LLM_RUNTIME_MOCKMODEL_H

enum {
  MockVocabSize = 16,
  MockPageSize = 4,
  /// The model writes its caches and then fails if it meets this token.
  MockBadToken = 15,
};

/// What the first logits of a token hold.
enum MockLogit {
  /// A hash of the sequence up to the token, as each layer's cache has it.
  MockHash0,
  MockHash1,
  /// The tokens in this call.
  MockCallTokens,
  /// The logits wanted by all calls since the library was loaded.
  MockTotalWanted,
};

static inline int mockHash(int hash, int token) {
  return (hash * 31 + token + 1) % 65521;
}

#endif // LLM_RUNTIME_MOCKMODEL_H
