//===- CallFunction.cpp - llm-run's commands for plain functions ----------===//

#include "Commands.h"
#include "Npy.h"
#include "OutputFile.h"

#include <deque>
#include <iomanip>
#include <iostream>
#include <span>

namespace llm::run {
namespace {

struct Inputs {
  Inputs(std::span<const std::string> paths, const LlmSignature &signature) {
    for (const std::string &path : paths) {
      arrays.push_back(readNpy(path, signature.inputs[tensors.size()].dtype));
      tensors.push_back(arrays.back().tensor);
    }
  }

  std::vector<Array> arrays;
  std::vector<LlmTensor> tensors;
};

/// Files for the first outputs of a call. All are written, or none.
class Outputs {
public:
  explicit Outputs(std::span<const std::string> paths) {
    for (const std::string &path : paths) {
      if (path != "/dev/null" && std::ranges::count(paths, path) > 1)
        fail(path, ": given twice as --output");
      files.emplace_back(path);
    }
  }

  void write(std::span<const LlmTensor> tensors) {
    for (size_t index = 0; index < files.size(); ++index) {
      files[index].write(getNpyHeader(tensors[index]));
      files[index].write(getBytes(tensors[index]));
      files[index].finish();
    }
    for (OutputFile &file : files)
      file.commit();
  }

private:
  std::deque<OutputFile> files;
};

/// Calls the function that `words` starts with on the files that follow. With
/// `rounds`, gives the time of its kernels.
double callOnFiles(const LoadedBundle &loaded,
                   std::span<const std::string> words, int rounds) {
  const char *name = words[0].c_str();
  std::span<const std::string> paths = words.subspan(1);
  LlmSignature signature;
  check(llmBundleGetSignature(loaded.bundle.get(), name, &signature));
  if (std::ssize(paths) < signature.inputCount ||
      std::ssize(paths) > signature.inputCount + signature.outputCount)
    fail("'", name, "' has ", signature.inputCount, " input(s) and ",
         signature.outputCount, " output(s), and was given ", paths.size(),
         " file(s)");
  Inputs inputs(paths.first(signature.inputCount), signature);
  Outputs files(paths.subspan(signature.inputCount));
  std::vector<LlmTensor> outputs(signature.outputCount);
  double seconds = 0;
  LlmContext *context = loaded.context.get();
  check(rounds ? llmContextTimeKernels(context, name, inputs.tensors.data(),
                                       signature.inputCount, outputs.data(),
                                       signature.outputCount, rounds, &seconds)
               : llmContextCall(context, name, inputs.tensors.data(),
                                signature.inputCount, outputs.data(),
                                signature.outputCount));
  files.write(outputs);
  return seconds;
}

} // namespace

void callFunction(const Options &options) {
  LoadedBundle loaded(options);
  const char *name = options.function.c_str();
  LlmSignature signature;
  check(llmBundleGetSignature(loaded.bundle.get(), name, &signature));
  if (std::ssize(options.inputs) != signature.inputCount)
    fail("'", name, "' needs ", signature.inputCount, " --input, not ",
         options.inputs.size());
  bool onlyTimes = options.repeat && options.outputs.empty();
  if (!onlyTimes && std::ssize(options.outputs) != signature.outputCount)
    fail("'", name, "' needs ", signature.outputCount, " --output, not ",
         options.outputs.size());

  Inputs inputs(options.inputs, signature);
  Outputs files(options.outputs);
  std::vector<LlmTensor> outputs(signature.outputCount);
  auto call = [&] {
    check(llmContextCall(loaded.context.get(), name, inputs.tensors.data(),
                         signature.inputCount, outputs.data(),
                         std::ssize(outputs)));
  };
  call();
  files.write(outputs);

  if (options.repeat) {
    double seconds = measureSeconds(options.repeat, [] {}, call);
    std::cout << "{\"seconds\": " << seconds << "}\n";
  }
  loaded.report(options);
}

void callFunctions(const Options &options) {
  LoadedBundle loaded(options);
  for (const std::vector<std::string> &words : options.calls)
    callOnFiles(loaded, words, /*rounds=*/0);
  loaded.report(options);
}

void timeKernels(const Options &options) {
  constexpr int defaultRounds = 20;
  LoadedBundle loaded(options);
  int failures = 0;
  for (std::span<const std::string> words : options.timedCalls) {
    std::string seconds = "null";
    try {
      std::ostringstream text;
      text << callOnFiles(loaded, words,
                          options.repeat ? options.repeat : defaultRounds);
      seconds = text.str();
    } catch (const std::runtime_error &error) {
      std::cerr << "llm-run: error: " << words[0] << ": " << error.what()
                << '\n';
      ++failures;
    }
    std::cout << "{\"function\": " << std::quoted(words[0])
              << ", \"seconds\": " << seconds << "}\n"
              << std::flush;
  }
  loaded.report(options);
  if (failures)
    fail(failures, " of ", options.timedCalls.size(), " calls failed");
}

void measureBandwidth(const Options &options) {
  LoadedBundle loaded(options);
  double rate = 0;
  check(llmContextMeasureDeviceBandwidth(loaded.context.get(), &rate));
  std::cout << "{\"bytes_per_s\": " << rate << "}\n";
}

} // namespace llm::run
