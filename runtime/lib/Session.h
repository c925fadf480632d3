//===- Session.h - Sequences over the model function ------------*- C++ -*-===//

#ifndef LLM_RUNTIME_SESSION_H
#define LLM_RUNTIME_SESSION_H

#include "Context.h"
#include "PagedCache.h"
#include "Sampler.h"

namespace llm::runtime {

/// The operations are those of llm/runtime.h.
class Session {
public:
  Session(Context &context, LlmSessionOptions options);

  LlmSequence create();
  LlmSequence fork(LlmSequence parent);
  void truncate(LlmSequence sequence, int64_t length);
  void pad(LlmSequence sequence, int64_t length);
  void destroy(LlmSequence sequence);
  int64_t getLength(LlmSequence sequence) const;
  void append(std::span<const LlmAppend> appends, LlmLogitsCallback callback,
              void *user);
  void sample(std::span<const LlmAppend> appends, Sampler &sampler,
              int32_t *tokens);

private:
  struct Sequence {
    bool isLive = true;
    int64_t length = 0;
    /// The positions that the pages hold. The next append first runs the other
    /// tokens again.
    int64_t cached = 0;
    /// Whether they were computed for more than the model's short context.
    bool isLong = false;
    std::vector<int32_t> tokens, pages;
  };

  /// The tokens gathered for one call of the model.
  struct Chunk {
    struct Origin {
      int64_t append, token;
    };

    void clear();

    std::vector<int32_t> tokens, positions, rows, lengths, wanted;
    /// The sequence of each row of the page table.
    std::vector<LlmSequence> members;
    /// Where each wanted token came from.
    std::vector<Origin> origins;
  };

  void checkSequence(LlmSequence sequence) const;
  void checkTokens(std::span<const LlmAppend> appends) const;
  /// Keeps as many of the first `count` cached positions as the model can.
  void dropCacheAfter(Sequence &sequence, int64_t count);
  /// Drops what was computed for the other side of the short context.
  void dropStaleCache(const LlmAppend &append);
  /// Fails if the cache has no room for them.
  int64_t countNewPages(std::span<const LlmAppend> appends) const;
  /// Whether the append starts in a page that its sequence already has.
  bool continuesPage(const LlmAppend &append) const;
  /// Adds the tokens, and pages for them.
  void extend(const LlmAppend &append);
  /// `fill` writes the pages. If it fails, every sequence stays as it was.
  template <typename Fill>
  void lengthen(std::span<const LlmAppend> appends, Fill fill);
  /// Calls `flush` for each chunk, which has wanted tokens only if
  /// `wantsLogits`.
  template <typename Flush>
  void forEachChunk(std::span<const LlmAppend> appends, bool wantsLogits,
                    Flush flush);
  /// `then` is that of Context::call, and may use the logits.
  void runChunk(const std::function<void()> &then);
  void checkOutputs() const;
  /// Gives the wanted logits in the host's memory.
  const float *fetchLogits();
  /// Null where the host has to do it, or to say what is wrong with the logits.
  const int32_t *sampleOnDevice(Sampler &sampler);

  Context &context;
  const Model &model;
  const Function &function;
  int64_t cacheTokens, chunkTokens;
  PagedCache cache;
  std::vector<Sequence> sequences;

  // Kept between calls so that a step allocates nothing.
  Chunk chunk;
  std::vector<int32_t> pageTable;
  std::vector<LlmTensor> inputs, outputs;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_SESSION_H
