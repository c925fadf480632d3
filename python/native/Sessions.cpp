//===- Sessions.cpp - Sequences of a model, and sampling ------------------===//

#include "Runtime.h"

#include <algorithm>

namespace llm::python {
namespace {

struct Sampler {
  Owner<LlmSampler> sampler;
};

using Tokens = std::vector<int32_t>;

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
    auto *next = static_cast<float *>(rows.data);
    append(ids, tokens, count, [&](int64_t, const float *row) {
      next = std::copy_n(row, vocab, next);
    });
    return {rows.data, {ids.size(), count, vocab}, rows.owner};
  }

  /// The token that follows each sequence.
  Tokens sample(const std::vector<LlmSequence> &ids,
                const std::vector<Tokens> &tokens,
                const std::vector<Sampler *> &samplers) {
    Tokens chosen(ids.size());
    LlmStatus status = LLM_OK;
    append(ids, tokens, 1, [&](int64_t index, const float *row) {
      if (status == LLM_OK)
        status = llmSamplerSample(samplers[index]->sampler.get(), row,
                                  info.vocabSize, &chosen[index]);
    });
    check(status);
    return chosen;
  }

private:
  template <typename Receiver>
  void append(const std::vector<LlmSequence> &ids,
              const std::vector<Tokens> &tokens, size_t logitCount,
              Receiver receive) {
    std::vector<LlmAppend> appends;
    for (size_t index = 0; index < ids.size(); ++index)
      appends.push_back({ids[index], tokens.at(index).data(),
                         std::ssize(tokens[index]),
                         static_cast<int64_t>(logitCount)});
    auto forward = [](void *user, int64_t index, int64_t, const float *row) {
      (*static_cast<Receiver *>(user))(index, row);
    };
    context.run([&] {
      return llmSessionAppend(session.get(), appends.data(),
                              std::ssize(appends), forward, &receive);
    });
  }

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
