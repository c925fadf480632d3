//===- SessionScript.cpp - Drives a session through the C API -------------===//
//
//   llm-session-script BUNDLE CACHE_TOKENS CHUNK_TOKENS GPU_BYTES CONTEXTS
//
// Each context runs the commands of standard input on a thread of its own, and
// prints a line of JSON for each: its value, or the error as a string.
//
//===----------------------------------------------------------------------===//

#include "llm/runtime.h"

#include <cstdlib>
#include <deque>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <sstream>
#include <thread>
#include <vector>

namespace {

void require(LlmStatus status) {
  if (status == LLM_OK)
    return;
  std::cerr << llmGetLastError() << '\n';
  std::_Exit(1);
}

LlmStatus sample(LlmSession *session, const std::vector<LlmAppend> &batch,
                 std::ostream &value) {
  std::vector<int32_t> tokens;
  for (const LlmAppend &append : batch)
    tokens.resize(tokens.size() + append.logitCount);
  LlmSampler *sampler = nullptr;
  require(llmSamplerCreate({1, 40, 0.9F, 1, 0}, &sampler));
  LlmStatus status = llmSessionSample(session, batch.data(), std::ssize(batch),
                                      sampler, tokens.data());
  llmSamplerDestroy(sampler);
  for (size_t index = 0; index < tokens.size(); ++index)
    value << (index ? ',' : '[') << tokens[index];
  value << ']';
  return status;
}

/// Takes `SEQUENCE COUNT IDS...` for each sequence, and gives all the logits,
/// or a token from each row of them.
LlmStatus append(LlmSession *session, int64_t vocabSize, bool samples,
                 std::istream &words, std::ostream &value) {
  std::deque<std::vector<int32_t>> tokens;
  std::vector<LlmAppend> batch;
  for (int32_t sequence = 0, count = 0; words >> sequence >> count;) {
    for (int32_t &token : tokens.emplace_back(count))
      words >> token;
    batch.push_back({sequence, tokens.back().data(), count, count});
  }
  if (samples)
    return sample(session, batch, value);
  const char *separator = "";
  auto print = [&](const float *logits) {
    for (int64_t index = 0; index < vocabSize; ++index, separator = ",")
      value << separator << logits[index];
  };
  value << '[';
  LlmStatus status = llmSessionAppend(
      session, batch.data(), std::ssize(batch),
      [](void *user, int64_t, int64_t, const float *logits) {
        (*static_cast<decltype(print) *>(user))(logits);
      },
      &print);
  value << ']';
  return status;
}

LlmStatus execute(LlmContext *context, LlmSession *session, int64_t vocabSize,
                  std::istream &words, std::ostream &value) {
  std::string command;
  words >> command;
  if (command == "append" || command == "sample")
    return append(session, vocabSize, command == "sample", words, value);
  if (command == "interrupt") {
    // Ends the call that reaches the given number of chances to, and no other.
    static thread_local int64_t chances;
    words >> chances;
    llmContextSetInterrupt(
        context, [](void *) { return --chances == 0; }, nullptr);
    value << chances;
    return LLM_OK;
  }
  if (command == "report") {
    const char *json = nullptr;
    require(llmContextGetDeviceReport(context, &json));
    value << json;
    return LLM_OK;
  }

  LlmSequence sequence = 0;
  int64_t length = 0;
  words >> sequence >> length;
  LlmStatus status = LLM_OK;
  if (command == "create")
    status = llmSequenceCreate(session, &sequence);
  else if (command == "fork")
    status = llmSequenceFork(session, sequence, &sequence);
  else if (command == "truncate")
    status = llmSequenceTruncate(session, sequence, length);
  else if (command == "destroy")
    status = llmSequenceDestroy(session, sequence);
  else
    status = llmSequenceGetLength(session, sequence, &length);
  value << (command == "length" ? length : sequence);
  return status;
}

std::string runScript(const LlmBundle *bundle, LlmSessionOptions options,
                      const std::string &script) {
  LlmModelInfo info{};
  LlmContext *context = nullptr;
  LlmSession *session = nullptr;
  require(llmBundleGetModelInfo(bundle, &info));
  require(llmContextCreate(bundle, {.threads = 1}, &context));
  require(llmSessionCreate(context, options, &session));
  std::istringstream lines(script);
  std::ostringstream output;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::ostringstream value;
    if (execute(context, session, info.vocabSize, words, value) == LLM_OK)
      output << value.str() << '\n';
    else
      output << std::quoted(llmGetLastError()) << '\n';
  }
  llmSessionDestroy(session);
  llmContextDestroy(context);
  return output.str();
}

} // namespace

int main(int argc, char **argv) try {
  std::vector<std::string> arguments(argv, argv + argc);
  LlmSessionOptions options{std::stoll(arguments.at(2)),
                            std::stoll(arguments.at(3))};
  LlmBundleOptions bundleOptions{};
  bundleOptions.gpuMemoryBytes = std::stoll(arguments.at(4));
  std::vector<std::string> outputs(std::stoul(arguments.at(5)));
  std::string script(std::istreambuf_iterator<char>(std::cin), {});

  LlmBundle *bundle = nullptr;
  require(llmBundleLoad(argv[1], bundleOptions, &bundle));
  std::vector<std::thread> threads;
  threads.reserve(outputs.size());
  for (std::string &output : outputs)
    threads.emplace_back([&] { output = runScript(bundle, options, script); });
  for (std::thread &thread : threads)
    thread.join();
  llmBundleDestroy(bundle);
  for (const std::string &output : outputs)
    std::cout << output;
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
