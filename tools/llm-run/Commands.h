//===- Commands.h - The things that llm-run does ----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_COMMANDS_H
#define LLM_RUNTIME_COMMANDS_H

#include "OutputFile.h"
#include "Profile.h"
#include "Support.h"

#include <string>
#include <vector>

namespace llm::run {

/// The command line; llm-run.cpp describes each option.
struct Options {
  std::string bundle, gpu, deviceReport;
  LlmBundleOptions bundleOptions{};
  LlmContextOptions contextOptions{};
  LlmSessionOptions sessionOptions{};
  /// The path of the trace, or empty for the table alone.
  std::optional<std::string> profile;
  /// 0 if not given.
  int repeat = 0;

  std::string function;
  std::vector<std::string> inputs, outputs;
  /// Each is a function and its files.
  std::vector<std::vector<std::string>> calls, timedCalls;

  std::vector<int32_t> tokens;
  std::string logits;
  /// -1 if not given.
  int64_t decodeFrom = -1;

  int64_t maxTokens = INT64_MAX;
  LlmSamplerOptions sampling{};
  std::vector<int32_t> stop;

  int64_t prefill = 512, decode = 64, depth = 0, sequences = 1;
  bool json = false;
};

struct LoadedBundle {
  explicit LoadedBundle(const Options &options)
      : bundle(create(llmBundleLoad, llmBundleDestroy, options.bundle.c_str(),
                      options.bundleOptions)),
        context(create(llmContextCreate, llmContextDestroy, bundle.get(),
                       options.contextOptions)) {
    if (options.profile)
      profile = std::make_unique<Profile>(context.get(), *options.profile);
  }

  /// Writes what --profile and --device-report ask for.
  void report(const Options &options) const {
    if (profile)
      profile->finish();
    if (options.deviceReport.empty())
      return;
    const char *json = nullptr;
    check(llmContextGetDeviceReport(context.get(), &json));
    OutputFile file(options.deviceReport);
    file.write(std::string(json) + '\n');
    file.commit();
  }

  Owner<LlmBundle> bundle;
  Owner<LlmContext> context;
  std::unique_ptr<Profile> profile;
};

void callFunction(const Options &options);
void callFunctions(const Options &options);
void timeKernels(const Options &options);
void writeLogits(const Options &options);
void generate(const Options &options);
void benchmark(const Options &options);
void measureBandwidth(const Options &options);

} // namespace llm::run

#endif // LLM_RUNTIME_COMMANDS_H
