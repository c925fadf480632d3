//===- llm-run.cpp - Runs a compiled bundle -------------------------------===//

#include "Commands.h"
#include "Tokens.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <random>

using namespace llm::run;

using Command = void (*)(const Options &);

static CLI::Range atLeast(int min) { return {min, INT32_MAX}; }

static CLI::Option *addFunctionOptions(CLI::App &app, Options &options) {
  app.option_defaults()->group("Calling a function");
  CLI::Option *mode =
      app.add_option("--function", options.function, "The function to call");
  app.add_option("--input", options.inputs, "A .npy file for each input")
      ->allow_extra_args(false)
      ->needs(mode);
  app.add_option("--output", options.outputs, "A .npy file for each output")
      ->allow_extra_args(false)
      ->needs(mode);
  return mode;
}

static CLI::Option *addLogitsOptions(CLI::App &app, Options &options) {
  app.option_defaults()->group("Computing logits");
  CLI::Option *mode = app.add_option("--logits", options.logits,
                                     "The .npy file for every token's logits");
  app.add_option("--decode-from", options.decodeFrom,
                 "Prefill this many tokens and decode the others one by one")
      ->check(atLeast(0))
      ->needs(mode);
  return mode;
}

static CLI::Option *addGenerateOptions(CLI::App &app, Options &options) {
  app.option_defaults()->group("Generating");
  CLI::Option *mode =
      app.add_flag("--generate")
          ->description("Continue the tokens, printing an id a line");
  auto add = [&](const char *name, auto &value, const char *description) {
    return app.add_option(name, value, description)->needs(mode);
  };
  LlmSamplerOptions &sampling = options.sampling;
  sampling.topP = 1;
  sampling.seed = std::random_device()();
  add("--max-tokens", options.maxTokens, "Stop after this many tokens")
      ->check(atLeast(0));
  add("--temperature", sampling.temperature, "0, the default, is greedy");
  add("--top-k", sampling.topK, "Keep this many tokens; 0 keeps all");
  add("--top-p", sampling.topP, "Keep tokens up to this total probability");
  add("--seed", sampling.seed, "Makes sampling repeatable");
  add("--vocab-limit", sampling.vocabLimit, "Choose only ids below this")
      ->check(atLeast(1));
  app.add_option_function<std::string>(
         "--stop",
         [&](const std::string &ids) {
           options.stop = parseTokens(ids, "--stop");
         },
         "Ids that end the output, besides the model's end tokens")
      ->needs(mode);
  return mode;
}

static CLI::Option *addBenchmarkOptions(CLI::App &app, Options &options) {
  app.option_defaults()->group("Benchmarking");
  CLI::Option *mode =
      app.add_flag("--benchmark")->description("Measure tokens a second");
  auto add = [&](const char *name, int64_t &value, const char *description) {
    app.add_option(name, value, description)
        ->capture_default_str()
        ->check(atLeast(0))
        ->needs(mode);
  };
  add("--prefill", options.prefill, "Tokens to prefill; 0 skips prefill");
  add("--decode", options.decode, "Tokens to decode; 0 skips decode");
  add("--depth", options.depth, "Tokens in the cache before decode starts");
  app.add_option("--sequences", options.sequences,
                 "Sequences to decode together; the rate counts them all")
      ->capture_default_str()
      ->check(CLI::Range(1, 4096))
      ->needs(mode);
  app.add_flag("--json", options.json, "Print one JSON object")->needs(mode);
  return mode;
}

static void addDeviceOptions(CLI::App &app, Options &options) {
  app.option_defaults()->group("Running on a GPU");
  LlmBundleOptions &bundle = options.bundleOptions;
  app.add_option("--gpu", options.gpu,
                 "A device's index, or a part of its name");
  app.add_option("--gpu-memory", bundle.gpuMemoryBytes,
                 "The most device memory to use, as in 6GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_flag("--no-matrices", bundle.noMatrices,
               "Do without cooperative matrices");
  app.add_option("--device-report", options.deviceReport,
                 "A JSON file for what ran on which device");
}

static void listDevices(const Options &) {
  const char *json = nullptr;
  check(llmListDevices(&json));
  std::cout << json << '\n';
}

static Command parseCommandLine(CLI::App &app, int argc, char **argv,
                                Options &options) {
  CLI::Option *bundle =
      app.add_option("bundle", options.bundle, "The bundle's folder");
  CLI::Option *listing = app.add_flag("--list-devices")
                             ->description("Print this machine's GPUs as JSON")
                             ->excludes(bundle);
  app.add_option("--threads", options.contextOptions.threads,
                 "The default is the cores that the process may use")
      ->check(atLeast(1));
  app.add_flag("--random-weights", options.bundleOptions.randomWeights,
               "Make up the weights, as a --no-weights bundle needs");
  CLI::Option *chunk =
      app.add_option("--chunk", options.sessionOptions.chunkTokens,
                     "The most tokens in one call of the model (512)")
          ->check(atLeast(1));
  CLI::Option *repeat = app.add_option("--repeat", options.repeat,
                                       "Report the median of this many timings")
                            ->check(CLI::Range(1, 10000000));
  std::string ids, idsPath, tracePath;
  CLI::Option *profile =
      app.add_option("--profile", tracePath,
                     "Print each kernel's time, GB/s and GMAC/s, and write a "
                     "Chrome trace if a file is named")
          ->expected(0, 1);
  CLI::Option *tokens =
      app.add_option("--tokens", ids, "Token ids, as in 5,17,2");
  CLI::Option *tokensFile =
      app.add_option("--tokens-file", idsPath,
                     "A file of token ids, or - for standard input")
          ->excludes(tokens);

  addDeviceOptions(app, options);
  CLI::Option *bandwidth =
      app.add_flag("--bandwidth")
          ->description("Measure the speed of copies on the bundle's GPU");
  CLI::Option *kernels =
      app.add_option("--time-kernels", options.timedCalls,
                     "A function to time on the GPU, a .npy file for each of "
                     "its inputs, and any for its first outputs; repeatable");
  CLI::Option *function = addFunctionOptions(app, options);
  CLI::Option *calls =
      app.add_option("--call", options.calls,
                     "A function, a .npy file for each of its inputs, and any "
                     "for its first outputs; repeatable");
  CLI::Option *logits = addLogitsOptions(app, options);
  CLI::Option *generating = addGenerateOptions(app, options);
  CLI::Option *timing = addBenchmarkOptions(app, options);
  function->excludes(logits, generating, timing, tokens, tokensFile, chunk);
  timing->excludes(logits, generating, tokens, tokensFile);
  bandwidth->excludes(function, logits, generating, timing, profile);
  kernels->excludes(function, logits, generating, timing, bandwidth, tokens,
                    tokensFile, chunk, profile);
  calls->excludes(function, logits, generating, timing, bandwidth, kernels,
                  tokens, tokensFile, chunk, repeat, profile);
  logits->excludes(generating, repeat);
  generating->excludes(repeat);
  app.parse(argc, argv);

  if (*listing)
    return listDevices;
  if (!*bundle)
    throw CLI::RequiredError("bundle");
  if (!options.gpu.empty())
    options.bundleOptions.gpu = options.gpu.c_str();
  if (*profile)
    options.profile = tracePath;
  if (*function)
    return callFunction;
  if (*bandwidth)
    return measureBandwidth;
  if (*calls)
    return callFunctions;
  if (*kernels)
    return timeKernels;
  if (*timing)
    return benchmark;
  if (!*logits && !*generating)
    throw CLI::RequiredError(
        "One of --function, --logits, --generate and --benchmark");
  if (!*tokens && !*tokensFile)
    throw CLI::RequiredError("--tokens or --tokens-file");
  options.tokens = *tokens ? parseTokens(ids, "--tokens") : readTokens(idsPath);
  if (options.tokens.empty())
    fail(*tokens ? "--tokens" : "--tokens-file", " holds no token id");
  // To the runtime 0 means no limit; here it is the smallest nucleus.
  if (options.sampling.topP == 0)
    options.sampling.topP = std::numeric_limits<float>::min();
  return *logits ? writeLogits : generate;
}

int main(int argc, char **argv) try {
  CLI::App app("Runs a compiled bundle.", "llm-run");
  Options options;
  try {
    parseCommandLine(app, argc, argv, options)(options);
  } catch (const CLI::ParseError &error) {
    return app.exit(error);
  }
  if (!std::cout.flush())
    fail("cannot write to standard output");
  return 0;
} catch (const std::exception &error) {
  std::cerr << "llm-run: error: " << error.what() << '\n';
  return 1;
}
