//===- Session.cpp - Sequences over the model function --------------------===//

#include "Session.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <utility>

namespace llm::runtime {

constexpr int64_t defaultChunkTokens = 512;
/// A chunk ends early rather than produce more logits than this.
constexpr int64_t maxChunkLogits = (int64_t{16} << 20) / sizeof(float);

static int64_t resolveOption(const char *name, int64_t value,
                             int64_t defaultValue) {
  if (value < 0 || value > INT32_MAX)
    fail(LLM_INVALID_ARGUMENT, name, " must be from 1 to ", INT32_MAX,
         " tokens, not ", value);
  return value ? value : defaultValue;
}

Session::Session(Context &context, LlmSessionOptions options)
    : context(context), model(context.getBundle().getModel()),
      function(context.getBundle().getModelFunction()),
      cacheTokens(
          resolveOption("the cache", options.cacheTokens, model.maxSeqLen)),
      chunkTokens(
          resolveOption("a chunk", options.chunkTokens, defaultChunkTokens)),
      cache(std::span(function.inputs)
                .subspan(Model::FirstCacheIn,
                         function.outputs.size() - Model::FirstCacheOut),
            divideCeil(cacheTokens, model.pageSize), context.getDevice()),
      inputs(function.inputs), outputs(function.outputs) {}

//===----------------------------------------------------------------------===//
// Sequences
//===----------------------------------------------------------------------===//

void Session::checkSequence(LlmSequence sequence) const {
  if (sequence < 0 || sequence >= std::ssize(sequences) ||
      !sequences[sequence].isLive)
    fail(LLM_INVALID_ARGUMENT, "there is no sequence ", sequence);
}

LlmSequence Session::create() {
  auto slot = std::ranges::find(sequences, false, &Sequence::isLive);
  if (slot == sequences.end())
    slot = sequences.emplace(slot);
  slot->isLive = true;
  return static_cast<LlmSequence>(slot - sequences.begin());
}

LlmSequence Session::fork(LlmSequence parent) {
  checkSequence(parent);
  LlmSequence child = create();
  sequences[child] = sequences[parent];
  for (int32_t page : sequences[child].pages)
    cache.share(page);
  return child;
}

int64_t Session::getLength(LlmSequence sequence) const {
  checkSequence(sequence);
  return sequences[sequence].length;
}

void Session::truncate(LlmSequence sequence, int64_t length) {
  int64_t current = getLength(sequence);
  if (length < 0 || length > current)
    fail(LLM_INVALID_ARGUMENT, "cannot roll a sequence of ", current,
         " tokens back to ", length);
  Sequence &target = sequences[sequence];
  target.length = length;
  target.tokens.resize(length);
  if (length < target.cached)
    dropCacheAfter(target, length);
}

void Session::dropCacheAfter(Sequence &sequence, int64_t count) {
  sequence.cached = model.isRecurrent ? count - count % model.pageSize : count;
  std::vector<int32_t> &pages = sequence.pages;
  while (std::ssize(pages) > divideCeil(sequence.cached, model.pageSize)) {
    cache.release(pages.back());
    pages.pop_back();
  }
}

void Session::destroy(LlmSequence sequence) {
  truncate(sequence, 0);
  sequences[sequence].isLive = false;
}

//===----------------------------------------------------------------------===//
// Making room for tokens
//===----------------------------------------------------------------------===//

void Session::checkTokens(std::span<const LlmAppend> appends) const {
  for (const LlmAppend &append : appends) {
    checkSequence(append.sequence);
    if (std::ranges::count(appends, append.sequence, &LlmAppend::sequence) > 1)
      fail(LLM_INVALID_ARGUMENT, "sequence ", append.sequence,
           " occurs twice in one batch");
    if (append.logitCount < 0 || append.logitCount > append.tokenCount)
      fail(LLM_INVALID_ARGUMENT, "cannot give the logits of ",
           append.logitCount, " out of ", append.tokenCount, " tokens");
    for (int64_t index = 0; index < append.tokenCount; ++index)
      if (append.tokens[index] < 0 || append.tokens[index] >= model.vocabSize)
        fail(LLM_INVALID_ARGUMENT, "token id ", append.tokens[index],
             " is outside the vocabulary, whose ids are 0 to ",
             model.vocabSize - 1);
    int64_t length = sequences[append.sequence].length + append.tokenCount;
    if (length > model.maxSeqLen)
      fail(LLM_CACHE_FULL, "a sequence of ", length,
           " tokens is over the bundle's max_seq_len of ", model.maxSeqLen);
    if (length > cacheTokens)
      fail(LLM_CACHE_FULL, "the cache is full: it holds ", cacheTokens,
           " tokens and a sequence needs ", length);
  }
}

void Session::dropStaleCache(const LlmAppend &append) {
  Sequence &sequence = sequences[append.sequence];
  bool isLong = model.shortContext > 0 &&
                sequence.length + append.tokenCount > model.shortContext;
  if (std::exchange(sequence.isLong, isLong) != isLong)
    dropCacheAfter(sequence, 0);
}

bool Session::continuesPage(const LlmAppend &append) const {
  return append.tokenCount > 0 &&
         sequences[append.sequence].cached % model.pageSize != 0;
}

int64_t Session::countNewPages(std::span<const LlmAppend> appends) const {
  int64_t needed = 0;
  for (size_t index = 0; index < appends.size(); ++index) {
    const Sequence &sequence = sequences[appends[index].sequence];
    if (appends[index].tokenCount == 0)
      continue;
    int64_t length = sequence.length + appends[index].tokenCount;
    needed += divideCeil(length, model.pageSize) - std::ssize(sequence.pages);
    if (!continuesPage(appends[index]))
      continue;

    // A shared page is copied, except by the last owner that is left with it.
    int32_t page = sequence.pages.back();
    int64_t owners = cache.getOwnerCount(page);
    for (const LlmAppend &earlier : appends.first(index))
      owners -= continuesPage(earlier) &&
                sequences[earlier.sequence].pages.back() == page;
    needed += owners > 1;
  }
  if (needed > cache.getFreePageCount())
    fail(LLM_CACHE_FULL, "the cache is full: the batch needs ", needed,
         " more page(s) of ", model.pageSize, " tokens, and ",
         cache.getFreePageCount(), " of ", cache.getPageCount(), " are free");
  return needed;
}

void Session::extend(const LlmAppend &append) {
  if (append.tokenCount == 0)
    return;
  Sequence &sequence = sequences[append.sequence];
  sequence.tokens.insert(sequence.tokens.end(), append.tokens,
                         append.tokens + append.tokenCount);
  if (continuesPage(append))
    sequence.pages.back() = cache.makePrivate(sequence.pages.back());
  while (std::ssize(sequence.pages) * model.pageSize <
         std::ssize(sequence.tokens))
    sequence.pages.push_back(cache.acquire());
}

template <typename Fill>
void Session::lengthen(std::span<const LlmAppend> appends, Fill fill) {
  checkTokens(appends);
  for (const LlmAppend &append : appends)
    dropStaleCache(append);
  cache.reserve(countNewPages(appends));
  try {
    for (const LlmAppend &append : appends)
      extend(append);
    fill();
  } catch (...) {
    // A recurrent model may have overwritten the state in its last page.
    for (const LlmAppend &append : appends) {
      Sequence &sequence = sequences[append.sequence];
      sequence.tokens.resize(sequence.length);
      dropCacheAfter(sequence, sequence.cached);
    }
    throw;
  }
  for (const LlmAppend &append : appends) {
    Sequence &sequence = sequences[append.sequence];
    if (append.tokenCount > 0)
      sequence.cached = sequence.length += append.tokenCount;
  }
  cache.collapseUsedMemory();
}

void Session::pad(LlmSequence sequence, int64_t length) {
  int64_t current = getLength(sequence);
  if (current == 0 || length < current || length > model.maxSeqLen)
    fail(LLM_INVALID_ARGUMENT, "cannot pad a sequence of ", current,
         " tokens to ", length);
  std::vector<int32_t> zeros(length - current);
  LlmAppend padding{sequence, zeros.data(), std::ssize(zeros), 0};
  lengthen({&padding, 1}, [&] {
    const std::vector<int32_t> &pages = sequences[sequence].pages;
    for (int64_t index = divideCeil(current, model.pageSize);
         index < std::ssize(pages); ++index)
      cache.copyPage(pages[index], pages.front());
  });
}

//===----------------------------------------------------------------------===//
// Calling the model
//===----------------------------------------------------------------------===//

void Session::Chunk::clear() {
  for (std::vector<int32_t> *list :
       {&tokens, &positions, &rows, &lengths, &wanted, &members})
    list->clear();
  origins.clear();
}

template <typename Flush>
void Session::forEachChunk(std::span<const LlmAppend> appends, bool wantsLogits,
                           Flush flush) {
  chunk.clear();
  for (int64_t index = 0; index < std::ssize(appends); ++index) {
    const LlmAppend &append = appends[index];
    const Sequence &sequence = sequences[append.sequence];
    int64_t end = append.tokenCount > 0 ? std::ssize(sequence.tokens) : 0;
    for (int64_t position = sequence.cached; position < end; ++position) {
      if (position == sequence.cached || chunk.members.empty())
        chunk.members.push_back(append.sequence);
      if (wantsLogits && position >= end - append.logitCount) {
        chunk.wanted.push_back(static_cast<int32_t>(chunk.tokens.size()));
        chunk.origins.push_back({index, position - sequence.length});
      }
      chunk.tokens.push_back(sequence.tokens[position]);
      chunk.positions.push_back(static_cast<int32_t>(position));
      chunk.lengths.push_back(static_cast<int32_t>(end));
      chunk.rows.push_back(static_cast<int32_t>(chunk.members.size() - 1));
      if (std::ssize(chunk.tokens) == chunkTokens ||
          std::ssize(chunk.wanted) * model.vocabSize >= maxChunkLogits) {
        flush();
        chunk.clear();
      }
    }
  }
  if (!chunk.tokens.empty())
    flush();
}

void Session::append(std::span<const LlmAppend> appends,
                     LlmLogitsCallback callback, void *user) {
  auto flush = [&] {
    const float *logits = nullptr;
    runChunk([&] { logits = fetchLogits(); });
    for (int64_t row = 0; row < std::ssize(chunk.origins); ++row)
      callback(user, chunk.origins[row].append, chunk.origins[row].token,
               logits + row * model.vocabSize);
  };
  lengthen(appends, [&] { forEachChunk(appends, callback != nullptr, flush); });
}

void Session::sample(std::span<const LlmAppend> appends, Sampler &sampler,
                     int32_t *tokens) {
  auto flush = [&] {
    const int32_t *chosen = nullptr;
    const float *logits = nullptr;
    auto choose = [&] {
      chosen = sampleOnDevice(sampler);
      logits = chosen ? nullptr : fetchLogits();
    };
    runChunk(std::ref(choose));
    auto size = static_cast<size_t>(model.vocabSize);
    for (size_t row = 0; row < chunk.wanted.size(); ++row)
      *tokens++ =
          chosen ? chosen[row] : sampler.sample({logits + row * size, size});
  };
  lengthen(appends, [&] { forEachChunk(appends, true, flush); });
}

const float *Session::fetchLogits() {
  const void *logits = outputs[Model::Logits].buffer.data;
  if (Device::isAddress(logits))
    logits =
        context.download(logits, std::ssize(chunk.wanted) * model.vocabSize *
                                     int64_t{sizeof(float)});
  return static_cast<const float *>(logits);
}

const int32_t *Session::sampleOnDevice(Sampler &sampler) {
  const Function *program = context.getBundle().getSampler();
  const LlmTensor &logits = outputs[Model::Logits];
  if (!program || !Device::isAddress(logits.buffer.data))
    return nullptr;
  LlmTensor result{};
  context.run(*program, sampler.getDeviceInputs(logits), {&result, 1});
  std::span tokens(static_cast<const int32_t *>(result.buffer.data),
                   result.buffer.shape[0]);
  auto isToken = [&](int32_t id) { return id >= 0 && id < model.vocabSize; };
  return tokens.size() == chunk.wanted.size() &&
                 std::ranges::all_of(tokens, isToken)
             ? tokens.data()
             : nullptr;
}

void Session::runChunk(const std::function<void()> &then) {
  // The table is no wider than this chunk needs, as kernels may size their work
  // by it.
  int64_t width = std::ranges::max(chunk.positions) / model.pageSize + 1;
  pageTable.assign(chunk.members.size() * width, 0);
  for (int64_t row = 0; row < std::ssize(chunk.members); ++row) {
    const std::vector<int32_t> &pages = sequences[chunk.members[row]].pages;
    std::copy_n(pages.begin(), std::min(width, std::ssize(pages)),
                pageTable.begin() + row * width);
  }

  auto asBuffer = [](std::vector<int32_t> &list) {
    return LlmBuffer{list.data(), {std::ssize(list)}};
  };
  inputs[Model::Tokens].buffer = asBuffer(chunk.tokens);
  inputs[Model::Positions].buffer = asBuffer(chunk.positions);
  inputs[Model::Sequences].buffer = asBuffer(chunk.rows);
  inputs[Model::Wanted].buffer = asBuffer(chunk.wanted);
  if (model.shortContext > 0)
    inputs.back().buffer = asBuffer(chunk.lengths);
  inputs[Model::PageTable].buffer = {pageTable.data(),
                                     {std::ssize(chunk.members), width}};
  std::span<const LlmTensor> caches = cache.getTensors();
  std::ranges::copy(caches, inputs.begin() + Model::FirstCacheIn);
  context.call(function, inputs, outputs, [&] {
    checkOutputs();
    then();
  });
}

void Session::checkOutputs() const {
  std::span<const LlmTensor> caches = cache.getTensors();
  for (size_t layer = 0; layer < caches.size(); ++layer)
    if (outputs[Model::FirstCacheOut + layer].buffer.data !=
        caches[layer].buffer.data)
      fail(LLM_BAD_BUNDLE, "'", function.name, "' did not update cache ", layer,
           " in place");
  const LlmTensor &logits = outputs[Model::Logits];
  LlmTensor expected{
      LLM_F32, 2, {nullptr, {std::ssize(chunk.wanted), model.vocabSize}}};
  if (!hasType(logits, expected))
    fail(LLM_BAD_BUNDLE, "'", function.name, "' gave logits of ",
         describe(logits), " instead of ", describe(expected));
}

} // namespace llm::runtime
