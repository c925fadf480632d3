//===- CallFunction.cpp - llm-run --function and --bandwidth --------------===//

#include "Commands.h"
#include "Npy.h"
#include "OutputFile.h"

#include <deque>
#include <iostream>

namespace llm::run {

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

  std::vector<Array> arrays;
  std::vector<LlmTensor> inputs, outputs(signature.outputCount);
  for (const std::string &path : options.inputs) {
    arrays.push_back(readNpy(path, signature.inputs[inputs.size()].dtype));
    inputs.push_back(arrays.back().tensor);
  }
  std::deque<OutputFile> files;
  for (const std::string &path : options.outputs) {
    if (path != "/dev/null" && std::ranges::count(options.outputs, path) > 1)
      fail(path, ": given twice as --output");
    files.emplace_back(path);
  }

  auto call = [&] {
    check(llmContextCall(loaded.context.get(), name, inputs.data(),
                         std::ssize(inputs), outputs.data(),
                         std::ssize(outputs)));
  };
  call();
  for (size_t index = 0; index < files.size(); ++index) {
    files[index].write(getNpyHeader(outputs[index]));
    files[index].write(getBytes(outputs[index]));
    files[index].finish();
  }
  for (OutputFile &file : files)
    file.commit();

  if (options.repeat) {
    double seconds = measureSeconds(options.repeat, [] {}, call);
    std::cout << "{\"seconds\": " << seconds << "}\n";
  }
  loaded.report(options);
}

void measureBandwidth(const Options &options) {
  LoadedBundle loaded(options);
  double rate = 0;
  check(llmContextMeasureDeviceBandwidth(loaded.context.get(), &rate));
  std::cout << "{\"bytes_per_s\": " << rate << "}\n";
}

} // namespace llm::run
