//===- Host.cpp - The machine that runs the bundle ------------------------===//

#include "Host.h"

#include "CPUFeatures.h"
#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <sched.h>
#include <thread>
#ifdef __APPLE__
#include <TargetConditionals.h>
#endif

namespace llm::runtime {
namespace {

struct PlatformInfo {
  const char *name;
  /// A part of its triples that those of the platforms before it lack.
  const char *mark;
  /// What compiles for it on Arm, and what follows any other architecture.
  const char *preset, *tripleEnd;
};

/// In the order of Platform.
constexpr auto platforms = std::to_array<PlatformInfo>({
    {"Android", "-android", "android", "-linux-android"},
    {"Linux", "-linux", nullptr, nullptr},
    {"the iOS simulator", "-simulator", "iphone-simulator",
     "-apple-ios-simulator"},
    {"iOS", "-ios", "iphone", "-apple-ios"},
    {"macOS", "-macos", nullptr, nullptr},
});

#if defined(__ANDROID__)
constexpr Platform processPlatform = Platform::Android;
#elif !defined(__APPLE__)
constexpr Platform processPlatform = Platform::Linux;
#elif TARGET_OS_SIMULATOR
constexpr Platform processPlatform = Platform::IOSSimulator;
#elif TARGET_OS_IPHONE
constexpr Platform processPlatform = Platform::IOS;
#else
constexpr Platform processPlatform = Platform::MacOS;
#endif

bool runsOn(const std::string &triple, Platform platform) {
  auto found = std::ranges::find_if(platforms, [&](const PlatformInfo &info) {
    return triple.find(info.mark) != std::string::npos;
  });
  auto wanted = static_cast<Platform>(found - platforms.begin());
  // Generated code uses no C library. The reverse is unsafe, as Linux code may
  // overwrite the register that Android reserves.
  return wanted == platform ||
         (wanted == Platform::Android && platform == Platform::Linux);
}

std::string getArchitecture(const std::string &triple) {
  std::string name = triple.substr(0, triple.find('-'));
  if (name == "arm64")
    return "aarch64";
  return name == "amd64" ? "x86_64" : name;
}

int readQuotaOf(const std::string &group) {
  // Without a quota the files say "max" (version 2) or -1 (version 1).
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return INT_MAX;
  return static_cast<int>(
      std::min<int64_t>(divideCeil(quota, period), INT_MAX));
}

} // namespace

Host Host::detect() {
  return {getProcessArchitecture(), processPlatform, findAbsentFeatures()};
}

void Host::checkRuns(const Target &target, const std::string &bundle) const {
  const PlatformInfo &info = platforms[static_cast<size_t>(platform)];
  // The compiler does not run on a phone.
  std::string option = !info.preset ? "host --cpu native"
                       : architecture == "aarch64"
                           ? info.preset
                           : architecture + info.tripleEnd;
  std::string fix =
      "; compile it for this machine with `llmc compile MODEL --target " +
      option + "`";
  if (getArchitecture(target.triple) != architecture ||
      !runsOn(target.triple, platform))
    fail(LLM_BAD_BUNDLE, bundle, ": the bundle is for ", target.triple,
         " and this process is ", architecture, " on ", info.name, fix);

  std::string missing;
  for (const std::string &feature : target.features)
    if (std::ranges::count(absentFeatures, feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    fail(LLM_BAD_BUNDLE, bundle, ": the bundle is for the CPU '", target.cpu,
         "' and needs ", missing, ", which this ", architecture, " CPU lacks",
         fix);
}

int64_t Host::chooseVariant(const Target &target) const {
  auto isPresent = [&](const std::string &name) {
    return isKnownFeature(name) && !std::ranges::count(absentFeatures, name);
  };
  int64_t chosen = std::ssize(target.variants) - 1;
  while (!std::ranges::all_of(target.variants[chosen].features, isPresent))
    --chosen;
  return chosen;
}

int readCgroupQuota(const std::string &membership, const std::string &mount) {
  int cores = INT_MAX;
  std::ifstream lines(membership);
  std::string id, controllers, path;
  while (std::getline(lines, id, ':') &&
         std::getline(lines, controllers, ':') && std::getline(lines, path)) {
    bool isVersion2 = controllers.empty();
    if (!isVersion2 &&
        concat(',', controllers, ',').find(",cpu,") == std::string::npos)
      continue;
    std::string root = isVersion2 ? mount : mount + "/cpu";
    path += '/';
    for (size_t end = path.find('/'); end != std::string::npos;
         end = path.find('/', end + 1))
      cores = std::min(cores, readQuotaOf(root + path.substr(0, end)));
  }
  return cores;
}

int countUsableCores() {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
  cores =
      std::min(cores, readCgroupQuota("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
  return std::max(cores, 1);
}

} // namespace llm::runtime
