//===- Sessions.cpp - Sequences of a model, and sampling ------------------===//

#include "Runtime.h"

#include <algorithm>

namespace llm::python {
namespace {

struct Sampler {
  Owner<LlmSampler> sampler;
};

using Tokens = std::vector<int32_t>;

std::vector<LlmAppend> makeBatch(const std::vector<LlmSequence> &ids,
                                 const std::vector<Tokens> &tokens,
                                 size_t logitCount) {
  std::vector<LlmAppend> batch;
  for (size_t index = 0; index < ids.size(); ++index)
    batch.push_back({ids[index], tokens.at(index).data(),
                     std::ssize(tokens[index]),
                     static_cast<int64_t>(logitCount)});
  return batch;
}

class Session {
public:
  Session(Context &context, int64_t cacheTokens)
      : context(context), session(nullptr, llmSessionDestroy) {
    check(llmBundleGetModelInfo(context.bundle.get(), &info));
    LlmSessionOptions options{};
    options.cacheTokens = cacheTokens;
    session = create(llmSessionCreate, llmSessionDestroy, context.context.get(),
                     options);
  }

  const LlmModelInfo &getInfo() const { return info; }

  /// For work on the page table, which is too short to give up the GIL for.
  LlmSession *get() const {
    context.worker.checkIdle();
    return session.get();
  }

  /// The logits of the last `count` tokens of each sequence.
  nb::ndarray<nb::numpy, float> logits(const std::vector<LlmSequence> &ids,
                                       const std::vector<Tokens> &tokens,
                                       size_t count) {
    auto vocab = static_cast<size_t>(info.vocabSize);
    Allocation rows(ids.size() * count * vocab * sizeof(float));
    struct Cursor {
      float *next;
      size_t width;
    } cursor{static_cast<float *>(rows.data), vocab};
    auto keep = [](void *user, int64_t, int64_t, const float *row) {
      auto &cursor = *static_cast<Cursor *>(user);
      cursor.next = std::copy_n(row, cursor.width, cursor.next);
    };
    std::vector<LlmAppend> batch = makeBatch(ids, tokens, count);
    context.run([&] {
      return llmSessionAppend(session.get(), batch.data(), std::ssize(batch),
                              keep, &cursor);
    });
    return {rows.data, {ids.size(), count, vocab}, rows.owner};
  }

  /// The token that follows each sequence.
  Tokens sample(const std::vector<LlmSequence> &ids,
                const std::vector<Tokens> &tokens, Sampler &sampler) {
    Tokens chosen(ids.size());
    std::vector<LlmAppend> batch = makeBatch(ids, tokens, 1);
    context.run([&] {
      return llmSessionSample(session.get(), batch.data(), std::ssize(batch),
                              sampler.sampler.get(), chosen.data());
    });
    return chosen;
  }

private:
  Context &context;
  Owner<LlmSession> session;
  LlmModelInfo info{};
};

} // namespace

void bindSessions(nb::module_ &module) {
  nb::class_<Sampler>(module, "Sampler")
      .def("__init__", [](Sampler *self, float temperature, int64_t topK,
                          float topP, uint64_t seed, int64_t vocabLimit) {
        LlmSamplerOptions options{temperature, topK, topP, seed, vocabLimit};
        new (self)
            Sampler{create(llmSamplerCreate, llmSamplerDestroy, options)};
      });

  nb::class_<Session>(module, "Session")
      .def(nb::init<Context &, int64_t>(), nb::keep_alive<1, 2>())
      .def_prop_ro("vocab_size",
                   [](Session &self) { return self.getInfo().vocabSize; })
      .def_prop_ro("max_seq_len",
                   [](Session &self) { return self.getInfo().maxSeqLen; })
      .def_prop_ro("end_tokens",
                   [](Session &self) {
                     const LlmModelInfo &info = self.getInfo();
                     return Tokens(info.endTokens,
                                   info.endTokens + info.endTokenCount);
                   })
      .def("create",
           [](Session &self) {
             LlmSequence id = 0;
             check(llmSequenceCreate(self.get(), &id));
             return id;
           })
      .def("fork",
           [](Session &self, LlmSequence parent) {
             LlmSequence id = 0;
             check(llmSequenceFork(self.get(), parent, &id));
             return id;
           })
      .def("length",
           [](Session &self, LlmSequence id) {
             int64_t length = 0;
             check(llmSequenceGetLength(self.get(), id, &length));
             return length;
           })
      .def("truncate",
           [](Session &self, LlmSequence id, int64_t length) {
             check(llmSequenceTruncate(self.get(), id, length));
           })
      .def("destroy",
           [](Session &self, LlmSequence id) {
             check(llmSequenceDestroy(self.get(), id));
           })
      .def("logits", &Session::logits)
      .def("sample", &Session::sample);
}

} // namespace llm::python
