//===- Bundle.h - Loaded code and weights -----------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_BUNDLE_H
#define LLM_RUNTIME_BUNDLE_H

#include "Device/Device.h"
#include "Manifest.h"
#include "Weights.h"

#include <memory>
#include <string_view>

namespace llm::runtime {

class Bundle {
public:
  /// Without `linked` code, loads the folder's library.
  Bundle(std::string folder, LlmBundleOptions options,
         const LlmCode *linked = nullptr);

  /// These two fail if the bundle has no such thing.
  const Function &getFunction(std::string_view name) const;
  const Model &getModel() const;
  const std::vector<Site> &getSites() const;

  const Function &getModelFunction() const {
    return manifest.functions[getModel().function];
  }
  /// Null if the model has none.
  const Function *getSampler() const {
    std::optional<size_t> index = getModel().sampler;
    return index ? &manifest.functions[*index] : nullptr;
  }
  const void *const *getWeights() const { return weights.addresses.data(); }
  /// Null if the CPU runs everything.
  Device *getDevice() const { return device.get(); }
  /// The variant of the code that runs on this CPU.
  int64_t getVariant() const { return variant; }
  const std::string &getVariantName() const {
    return manifest.target.variants[variant].name;
  }

private:
  struct CloseLibrary {
    void operator()(void *handle) const;
  };

  const LlmCode &loadLibrary();
  void findEntries(const LlmCode &code);

  std::string folder;
  Manifest manifest;
  std::unique_ptr<Device> device;
  int64_t variant = 0;
  Weights weights;
  std::unique_ptr<void, CloseLibrary> library;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_BUNDLE_H
