//===- RuntimeReaders.cpp - Fuzzes the readers of bundles and arrays ------===//

#include "Readers.h"

#include "Error.h"
#include "Npy.h"
#include "Weights.h"

using namespace llm::runtime;

/// Any other exception is a finding.
template <typename Expected, typename Action>
static fuzz::Refusal catchRefusal(Action action) {
  try {
    action();
    return std::nullopt;
  } catch (const Expected &error) {
    return error.what();
  }
}

fuzz::Refusal fuzz::readManifest(const std::string &path, std::string_view) {
  return catchRefusal<Error>([&] {
    Manifest manifest = Manifest::read(path.substr(0, path.rfind('/')));
    require(!manifest.model ||
                manifest.model->function < manifest.functions.size(),
            "a model has its function");
  });
}

fuzz::Refusal fuzz::readBundleWeights(const std::string &path,
                                      std::string_view bytes) {
  const std::vector<Weight> wanted = {{"a", 64, LLM_F32}, {"b", 128, LLM_I8}};
  return catchRefusal<Error>([&] {
    Weights weights = Weights::load(path, wanted, nullptr);
    for (size_t index = 0; index < wanted.size(); ++index) {
      int64_t offset = static_cast<const char *>(weights.addresses[index]) -
                       weights.memory.data();
      require(offset > 0 && offset % 64 == 0 &&
                  offset + wanted[index].bytes <= std::ssize(bytes),
              "a weight is aligned and inside the file");
    }
  });
}

fuzz::Refusal fuzz::readNpy(const std::string &path, std::string_view bytes) {
  Refusal refusal;
  for (LlmDType dtype : {LLM_F32, LLM_BF16, LLM_I64, LLM_F8E5M2}) {
    refusal = catchRefusal<std::runtime_error>([&] {
      llm::run::Array array = llm::run::readNpy(path, dtype);
      require(llm::run::getBytes(array.tensor).size() < bytes.size(),
              "an array comes from its file");
    });
    if (!refusal || refusal->find("the function takes") == std::string::npos)
      break;
  }
  return refusal;
}
