//===- Device.cpp - What runs the kernels, by name ------------------------===//

#include "LLMDialect/Target/Device.h"

#include "LLMDialect/Target/Architectures.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

namespace {
struct Limits {
  int64_t threads, sharedBytes, buffers, bufferBytes, constantBytes;
};

struct Preset {
  StringLiteral name, api, features;
  Limits limits;
  /// On CUDA it sets the shared bytes, and the driver is asked if it is empty.
  StringLiteral architecture = "";
};

struct LimitName {
  StringLiteral name;
  int64_t Limits::*member;
};

constexpr int64_t kKiB = 1024, kMiB = 1024 * kKiB;

/// Kernels address buffers with signed 32-bit integers.
constexpr int64_t kLargestLimit = int64_t{1} << 31;

constexpr StringLiteral kCUDAFeatures =
    "f16,i8,i16,i64,storage8,storage16,subgroups";
constexpr Limits kCUDALimits = {1024, 0, 512, kLargestLimit, 4 * kKiB};

/// A name comes after the names that it starts with.
constexpr Preset kPresets[] = {
    {"vulkan",
     "vulkan",
     "f16,i8,i16,i64,storage8,storage16,subgroups,matrices",
     {256, 32 * kKiB, 16, 128 * kMiB, 128}},
    {"vulkan:baseline", "vulkan", "", {128, 16 * kKiB, 4, 128 * kMiB, 128}},
    // The constants take one of Metal's 31 buffers.
    {"metal",
     "metal",
     "f16,i8,i16,i64,storage8,storage16,subgroups",
     {256, 32 * kKiB, 30, 128 * kMiB, 128}},
    {"opencl",
     "opencl",
     "i8,i16,storage8,storage16",
     {128, 16 * kKiB, 48, 128 * kMiB, 1024}},
    {"cuda", "cuda", kCUDAFeatures, kCUDALimits},
    {"nvidia/nvidia-h100", "cuda", kCUDAFeatures, kCUDALimits, "sm_90"}};

constexpr StringLiteral kFeatures[] = {"f16",       "i8",       "i16",
                                       "i64",       "storage8", "storage16",
                                       "subgroups", "matrices"};

constexpr LimitName kLimitNames[] = {
    {"max-threads", &Limits::threads},
    {"max-shared-bytes", &Limits::sharedBytes},
    {"max-buffers", &Limits::buffers},
    {"max-buffer-bytes", &Limits::bufferBytes},
    {"max-constant-bytes", &Limits::constantBytes}};
} // namespace

static Error changeFeature(std::set<StringRef> &features, StringRef suffix) {
  StringRef name = suffix.drop_front();
  if (!llvm::is_contained(kFeatures, name))
    return createStringError("unknown feature '" + name +
                             "'; the features are " +
                             llvm::join(ArrayRef(kFeatures), ", "));
  if (suffix.front() == '+')
    features.insert(name);
  else
    features.erase(name);
  return Error::success();
}

static Error changeLimit(Limits &limits, StringRef suffix) {
  auto [name, text] = suffix.split('=');
  const LimitName *limit =
      llvm::find_if(kLimitNames, [&](auto &row) { return row.name == name; });
  if (limit == std::end(kLimitNames))
    return createStringError(
        "unknown suffix '" + suffix +
        "'; expected +FEATURE, -FEATURE or LIMIT=NUMBER, where the limits "
        "are " +
        llvm::join(
            llvm::map_range(kLimitNames, [](auto &row) { return row.name; }),
            ", "));
  int64_t &value = limits.*limit->member;
  if (text.getAsInteger(10, value) || value < 1 || value > kLargestLimit)
    return createStringError(name + " must be a number from 1 to " +
                             Twine(kLargestLimit) + ", not '" + text + "'");
  return Error::success();
}

/// Takes the suffix that names an architecture off `suffixes`.
static Expected<const Architecture *> takeArchitecture(const Preset &preset,
                                                       StringRef &suffixes) {
  if (!preset.architecture.empty())
    return findArchitecture(preset.architecture);
  if (!suffixes.starts_with(":sm"))
    return detectArchitecture();
  StringRef name = suffixes.drop_front().split(':').first;
  suffixes = suffixes.drop_front(1 + name.size());
  return findArchitecture(name);
}

static Expected<GPUAttr>
applySuffixes(MLIRContext *context, const Preset &preset, StringRef suffixes) {
  auto initial = llvm::split(preset.features, ',');
  std::set<StringRef> features(initial.begin(), initial.end());
  Limits limits = preset.limits;
  const Architecture *architecture = nullptr;
  if (preset.api == "cuda") {
    if (suffixes.contains(":+") || suffixes.contains(":-"))
      return createStringError("a CUDA device has its architecture's features");
    if (Error error = takeArchitecture(preset, suffixes).moveInto(architecture))
      return error;
    limits.sharedBytes = architecture->sharedKiB * kKiB;
  }
  for (StringRef suffix : llvm::drop_begin(llvm::split(suffixes, ':')))
    if (Error error = suffix.starts_with("+") || suffix.starts_with("-")
                          ? changeFeature(features, suffix)
                          : changeLimit(limits, suffix))
      return error;

  // Matrices are made of f16 and spread over a subgroup.
  if (!features.contains("f16") || !features.contains("subgroups")) {
    if (suffixes.contains("+matrices"))
      return createStringError("matrices need f16 and subgroups");
    features.erase("matrices");
  }
  if (features.contains("matrices") && preset.api != "vulkan")
    return createStringError("only Vulkan devices have matrices");
  if (preset.api == "opencl" &&
      (features.contains("f16") || features.contains("subgroups")))
    return createStringError("OpenCL C 1.2 has neither f16 nor subgroups");
  auto ordered = llvm::filter_to_vector(
      kFeatures, [&](StringRef name) { return features.contains(name); });
  if (architecture)
    ordered.push_back(architecture->name);
  return GPUAttr::get(context, preset.api, llvm::join(ordered, ","),
                      limits.threads, limits.sharedBytes, limits.buffers,
                      limits.bufferBytes, limits.constantBytes);
}

SmallVector<StringRef> llm::getDeviceNames() {
  SmallVector<StringRef> names{"cpu"};
  for (const Preset &preset : kPresets)
    names.push_back(preset.name);
  return names;
}

Expected<GPUAttr> llm::resolveDevice(MLIRContext *context, StringRef device) {
  if (device == "cpu")
    return GPUAttr();
  for (const Preset &preset : llvm::reverse(kPresets)) {
    StringRef suffixes = device;
    if (!suffixes.consume_front(preset.name) ||
        (!suffixes.empty() && suffixes.front() != ':'))
      continue;
    Expected<GPUAttr> gpu = applySuffixes(context, preset, suffixes);
    if (!gpu)
      return createStringError("device '" + device +
                               "': " + toString(gpu.takeError()));
    return gpu;
  }
  return createStringError("unknown device '" + device + "'; the devices are " +
                           llvm::join(getDeviceNames(), ", "));
}
