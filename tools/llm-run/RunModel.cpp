//===- RunModel.cpp - llm-run --logits, --generate and --benchmark --------===//

#include "Commands.h"
#include "Npy.h"
#include "OutputFile.h"

#include <iomanip>
#include <iostream>
#include <optional>
#include <random>
#include <span>

namespace llm::run {
namespace {

/// A model with a session. Only a benchmark uses more than the first sequence.
class Model {
public:
  explicit Model(const Options &options)
      : loaded(options),
        sampler(create(llmSamplerCreate, llmSamplerDestroy, options.sampling)),
        sequences(options.sequences), chosen(options.sequences) {
    check(llmBundleGetModelInfo(loaded.bundle.get(), &info));
    LlmSessionOptions sizes = options.sessionOptions;
    if (sequences.size() > 1) {
      int64_t length = std::min(options.depth + options.decode, info.maxSeqLen);
      // Each sequence leaves a part of its last page empty.
      constexpr int64_t spareTokens = 256;
      sizes.cacheTokens =
          std::max(info.maxSeqLen, options.sequences * (length + spareTokens));
    }
    session = create(llmSessionCreate, llmSessionDestroy, loaded.context.get(),
                     sizes);
    for (LlmSequence &sequence : sequences)
      check(llmSequenceCreate(session.get(), &sequence));
  }

  const LlmModelInfo &getInfo() const { return info; }
  void report(const Options &options) const { loaded.report(options); }
  int getThreads() const { return llmContextGetThreads(loaded.context.get()); }
  const char *getVariant() const {
    return llmBundleGetVariant(loaded.bundle.get());
  }

  /// Refuses before any work what `append` would refuse after much of it.
  void checkFits(int64_t tokens, const char *what) const {
    if (tokens > info.maxSeqLen)
      fail(what, " needs ", tokens,
           " tokens, over the bundle's max_seq_len of ", info.maxSeqLen);
  }

  /// Passes the logits of the last `logitCount` tokens to `receive`.
  template <typename Receiver>
  void append(std::span<const int32_t> tokens, int64_t logitCount,
              Receiver receive) {
    LlmAppend request{sequences[0], tokens.data(), std::ssize(tokens),
                      logitCount};
    auto forward = [](void *user, int64_t, int64_t, const float *logits) {
      (*static_cast<Receiver *>(user))(logits);
    };
    check(llmSessionAppend(session.get(), &request, 1, forward, &receive));
  }

  /// Appends the tokens to each of the first `count` sequences, in one batch.
  /// Returns the token that follows in the first. Fails on NaN logits.
  int32_t append(std::span<const int32_t> tokens, int64_t count = 1) {
    requests.clear();
    for (LlmSequence sequence : std::span(sequences).first(count))
      requests.push_back(
          {sequence, tokens.data(), std::ssize(tokens), !tokens.empty()});
    check(llmSessionSample(session.get(), requests.data(), count, sampler.get(),
                           chosen.data()));
    return chosen[0];
  }

  void truncate(int64_t length, int64_t count) {
    for (LlmSequence sequence : std::span(sequences).first(count))
      check(llmSequenceTruncate(session.get(), sequence, length));
  }

  void pad(int64_t length, int64_t count) {
    for (LlmSequence sequence : std::span(sequences).first(count))
      check(llmSequencePad(session.get(), sequence, length));
  }

private:
  LoadedBundle loaded;
  Owner<LlmSession> session{nullptr, llmSessionDestroy};
  Owner<LlmSampler> sampler;
  LlmModelInfo info{};
  std::vector<LlmSequence> sequences;
  std::vector<LlmAppend> requests;
  std::vector<int32_t> chosen;
};

/// The tokens a second, over all of `count` sequences, of appending those of
/// `tokens` that follow the first `depth`, `step` at a time.
double measureRate(Model &model, std::span<const int32_t> tokens, int64_t depth,
                   int64_t step, int64_t count, int64_t warmUp, int repeat) {
  auto feed = [&](std::span<const int32_t> part) {
    for (int64_t begin = 0; begin < std::ssize(part); begin += step)
      model.append(
          part.subspan(begin, std::min(step, std::ssize(part) - begin)), count);
  };
  model.truncate(0, count);
  // What the cache holds does not change the time of a step.
  constexpr int64_t maxComputedDepth = 128;
  model.append(tokens.first(std::min(depth, maxComputedDepth)), count);
  if (depth > maxComputedDepth)
    model.pad(depth, count);
  tokens = tokens.subspan(depth);
  feed(tokens.first(std::min(warmUp, std::ssize(tokens))));
  double seconds = measureSeconds(
      std::max(repeat, 1), [&] { model.truncate(depth, count); },
      [&] { feed(tokens); });
  return static_cast<double>(count * std::ssize(tokens)) / seconds;
}

} // namespace

void writeLogits(const Options &options) {
  std::span<const int32_t> tokens = options.tokens;
  int64_t count = std::ssize(tokens);
  int64_t prefill = options.decodeFrom < 0 ? count : options.decodeFrom;
  if (prefill > count)
    fail("--decode-from is ", prefill, " and there are only ", count,
         " tokens");
  Model model(options);
  model.checkFits(count, "the input");

  int64_t vocabSize = model.getInfo().vocabSize;
  OutputFile file(options.logits);
  file.write(getNpyHeader({LLM_F32, 2, {nullptr, {count, vocabSize}}}));
  auto writeRow = [&](const float *logits) {
    file.write(
        {reinterpret_cast<const char *>(logits), vocabSize * sizeof(float)});
  };
  model.append(tokens.first(prefill), prefill, writeRow);
  for (const int32_t &token : tokens.subspan(prefill))
    model.append({&token, 1}, 1, writeRow);
  file.commit();
  model.report(options);
}

void generate(const Options &options) {
  Model model(options);
  const LlmModelInfo &info = model.getInfo();
  std::vector<int32_t> stop = options.stop;
  stop.insert(stop.end(), info.endTokens, info.endTokens + info.endTokenCount);

  int64_t promptLength = std::ssize(options.tokens);
  model.checkFits(promptLength, "the prompt");
  int32_t token = model.append(options.tokens);
  for (int64_t count = 1; count <= options.maxTokens; ++count) {
    if (std::ranges::count(stop, token))
      break;
    // main reports a failed write.
    if (!(std::cout << token << '\n'
                    << std::flush) ||
        count == options.maxTokens)
      break;
    if (promptLength + count > info.maxSeqLen) {
      std::cerr << "llm-run: note: stopped because the context of "
                << info.maxSeqLen << " tokens is full\n";
      break;
    }
    token = model.append({&token, 1});
  }
  model.report(options);
}

void benchmark(const Options &options) {
  Model model(options);
  int64_t decodeEnd = options.decode ? options.depth + options.decode : 0;
  model.checkFits(options.prefill, "--prefill");
  model.checkFits(decodeEnd, "--depth with --decode");

  std::vector<int32_t> ids(std::max(options.prefill, decodeEnd));
  std::minstd_rand random;
  for (int32_t &id : ids)
    id = static_cast<int32_t>(random() % model.getInfo().vocabSize);
  std::span<const int32_t> tokens = ids;

  std::optional<double> prefill, decode;
  if (options.prefill)
    prefill = measureRate(model, tokens.first(options.prefill), /*depth=*/0,
                          /*step=*/options.prefill, /*count=*/1, /*warmUp=*/512,
                          options.repeat);
  if (options.decode)
    decode = measureRate(model, tokens.first(decodeEnd), options.depth,
                         /*step=*/1, options.sequences, /*warmUp=*/8,
                         options.repeat);

  model.report(options);
  if (options.json) {
    auto toJson = [](std::optional<double> rate) {
      return rate ? std::to_string(*rate) : "null";
    };
    std::cout << "{\"prefill_tokens_per_s\": " << toJson(prefill)
              << ", \"decode_tokens_per_s\": " << toJson(decode)
              << ", \"sequences\": " << options.sequences
              << ", \"threads\": " << model.getThreads()
              << ", \"variant\": " << std::quoted(model.getVariant()) << "}\n";
    return;
  }
  std::cout << "threads: " << model.getThreads() << '\n';
  std::cout << "variant: " << model.getVariant() << '\n';
  if (options.sequences > 1)
    std::cout << "sequences in decode: " << options.sequences << '\n';
  if (prefill)
    std::cout << "prefill of " << options.prefill << ": " << *prefill
              << " tokens/s\n";
  if (decode)
    std::cout << "decode of " << options.decode << " after " << options.depth
              << ": " << *decode << " tokens/s\n";
}

} // namespace llm::run
