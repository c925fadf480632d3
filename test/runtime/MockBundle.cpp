//===- MockBundle.cpp - A bundle around MockModel.c -----------------------===//

#include "MockBundle.h"

#include "Host.h"

#include <array>
#include <fstream>
#include <random>

namespace fs = std::filesystem;

constexpr const char *manifest = R"({
  "format_version": 1,
  "target": {"triple": "TRIPLE", "cpu": "generic", "features": []},
  "device": {"kind": "cpu"},
  "code": "mockCode",
  "library": "model.so",
  "weights_file": "weights.safetensors",
  "weights": [{"name": "w", "bytes": 64, "shape": [4], "dtype": "f32"}],
  "functions": [
    {"name": "scale", "symbol": "scale",
     "inputs": [{"dtype": "f32", "shape": [-1, 4]}],
     "outputs": [{"dtype": "f32", "shape": [-1, 4]}]},
    {"name": "grab", "symbol": "grab",
     "inputs": [{"dtype": "i64", "shape": []}],
     "outputs": [{"dtype": "i8", "shape": [-1]}]},
    {"name": "forward", "symbol": "forward",
     "inputs": [{"dtype": "i32", "shape": [-1]},
                {"dtype": "i32", "shape": [-1]},
                {"dtype": "i32", "shape": [-1]},
                {"dtype": "i32", "shape": [-1, -1]},
                {"dtype": "i32", "shape": [-1]},
                {"dtype": "i32", "shape": [-1, 4], "mutable": true},
                {"dtype": "i32", "shape": [-1, 4], "mutable": true}],
     "outputs": [{"dtype": "f32", "shape": [-1, 16]},
                 {"dtype": "i32", "shape": [-1, 4]},
                 {"dtype": "i32", "shape": [-1, 4]}]}],
  "model": {"function": "forward", "vocab_size": 16, "max_seq_len": 30,
            "page_size": 4, "end_tokens": [2]}
})";

static std::string makeWeightsFile() {
  std::string header =
      R"({"w": {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}})";
  header.resize(120, ' ');
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  std::array<float, 16> values = {1, 2, 3, 4};
  return length + header +
         std::string(reinterpret_cast<char *>(values.data()), sizeof(values));
}

MockBundle::MockBundle()
    : folder(fs::temp_directory_path() /
             ("llm-bundle-" + std::to_string(std::random_device()()))) {
  fs::create_directory(folder);
  fs::copy_file(MOCK_LIBRARY, folder / "model.so");
  write("weights.safetensors", makeWeightsFile());
  write("manifest.json", manifest);
  auto host = llm::runtime::Host::detect();
  edit("manifest.json", "TRIPLE",
       host.architecture + (host.platform == llm::runtime::Platform::MacOS
                                ? "-apple-macosx"
                                : "-pc-linux-gnu"));
}

MockBundle::~MockBundle() {
  llmContextDestroy(context);
  llmBundleDestroy(bundle);
  fs::remove_all(folder);
}

void MockBundle::write(const std::string &file,
                       const std::string &content) const {
  fs::create_directories((folder / file).parent_path());
  std::ofstream(folder / file, std::ios::binary) << content;
}

void MockBundle::edit(const std::string &file, const std::string &from,
                      const std::string &to) const {
  std::ifstream stream(folder / file, std::ios::binary);
  std::string content(std::istreambuf_iterator<char>(stream), {});
  write(file, content.replace(content.find(from), from.size(), to));
}

LlmStatus MockBundle::load(LlmBundleOptions options) {
  LlmStatus status = llmBundleLoad(folder.c_str(), options, &bundle);
  return status ? status : llmContextCreate(bundle, {.threads = 2}, &context);
}

testing::AssertionResult failsWith(LlmStatus status, LlmStatus expected,
                                   const std::string &text) {
  std::string message = status == LLM_OK ? "" : llmGetLastError();
  if (status == expected && message.find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << message;
}
