//===- Host.cpp - The machine that runs the bundle ------------------------===//

#include "Host.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <climits>
#include <cpuinfo.h>
#include <fstream>
#include <sched.h>
#include <thread>

namespace llm::runtime {
namespace {

struct Feature {
  const char *name;
  bool (*isPresent)();
};

#if defined(__x86_64__)
constexpr const char *hostArchitecture = "x86_64";
const std::initializer_list<Feature> knownFeatures = {
    {"sse3", cpuinfo_has_x86_sse3},
    {"ssse3", cpuinfo_has_x86_ssse3},
    {"sse4.1", cpuinfo_has_x86_sse4_1},
    {"sse4.2", cpuinfo_has_x86_sse4_2},
    {"sse4a", cpuinfo_has_x86_sse4a},
    {"popcnt", cpuinfo_has_x86_popcnt},
    {"lzcnt", cpuinfo_has_x86_lzcnt},
    {"movbe", cpuinfo_has_x86_movbe},
    {"bmi", cpuinfo_has_x86_bmi},
    {"bmi2", cpuinfo_has_x86_bmi2},
    {"adx", cpuinfo_has_x86_adx},
    {"tbm", cpuinfo_has_x86_tbm},
    {"xop", cpuinfo_has_x86_xop},
    {"gfni", cpuinfo_has_x86_gfni},
    {"f16c", cpuinfo_has_x86_f16c},
    {"fma", cpuinfo_has_x86_fma3},
    {"fma4", cpuinfo_has_x86_fma4},
    {"avx", cpuinfo_has_x86_avx},
    {"avx2", cpuinfo_has_x86_avx2},
    {"avx512f", cpuinfo_has_x86_avx512f},
    {"avx512bf16", cpuinfo_has_x86_avx512bf16},
    {"avx512bitalg", cpuinfo_has_x86_avx512bitalg},
    {"avx512bw", cpuinfo_has_x86_avx512bw},
    {"avx512cd", cpuinfo_has_x86_avx512cd},
    {"avx512dq", cpuinfo_has_x86_avx512dq},
    {"avx512ifma", cpuinfo_has_x86_avx512ifma},
    {"avx512vbmi", cpuinfo_has_x86_avx512vbmi},
    {"avx512vbmi2", cpuinfo_has_x86_avx512vbmi2},
    {"avx512vl", cpuinfo_has_x86_avx512vl},
    {"avx512vnni", cpuinfo_has_x86_avx512vnni},
    {"avx512vpopcntdq", cpuinfo_has_x86_avx512vpopcntdq},
};
#elif defined(__aarch64__)
constexpr const char *hostArchitecture = "aarch64";
const std::initializer_list<Feature> knownFeatures = {
    {"rdm", cpuinfo_has_arm_neon_rdm},
    {"dotprod", cpuinfo_has_arm_neon_dot},
    {"fullfp16", cpuinfo_has_arm_neon_fp16_arith},
    {"bf16", cpuinfo_has_arm_bf16},
    {"sve", cpuinfo_has_arm_sve},
    {"sve2", cpuinfo_has_arm_sve2},
};
#elif defined(__riscv) && __riscv_xlen == 64
constexpr const char *hostArchitecture = "riscv64";
const std::initializer_list<Feature> knownFeatures = {};
#else
#error "The runtime supports x86_64, aarch64 and riscv64"
#endif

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
  Host host;
  host.architecture = hostArchitecture;
#ifdef __APPLE__
  host.isApple = true;
#endif
  if (cpuinfo_initialize())
    for (const Feature &feature : knownFeatures)
      if (!feature.isPresent())
        host.absentFeatures.emplace_back(feature.name);
  return host;
}

void Host::checkRuns(const Target &target, const std::string &bundle) const {
  const char *fix = "; compile it for this machine with `llmc compile MODEL "
                    "--target host --cpu native`";
  bool isForApple = target.triple.find("-apple-") != std::string::npos;
  if (getArchitecture(target.triple) != architecture || isForApple != isApple)
    fail(LLM_BAD_BUNDLE, bundle, ": the bundle is for ", target.triple,
         " and this process is ", architecture,
         isApple ? " on an Apple system" : " on Linux", fix);

  std::string missing;
  for (const std::string &feature : target.features)
    if (std::ranges::count(absentFeatures, feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    fail(LLM_BAD_BUNDLE, bundle, ": the bundle is for the CPU '", target.cpu,
         "' and needs ", missing, ", which this ", architecture, " CPU lacks",
         fix);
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
