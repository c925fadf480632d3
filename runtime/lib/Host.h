//===- Host.h - The machine that runs the bundle ----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_HOST_H
#define LLM_RUNTIME_HOST_H

#include "Manifest.h"

#include <string>
#include <vector>

namespace llm::runtime {

enum class Platform { Android, Linux, IOSSimulator, IOS, MacOS };

struct Host {
  static Host detect();

  /// Fails, naming both sides, unless code for `target` runs here.
  void checkRuns(const Target &target, const std::string &bundle) const;
  /// The position of the last variant that is known to run here.
  int64_t chooseVariant(const Target &target) const;

  std::string architecture;
  Platform platform;
  /// By LLVM's names.
  std::vector<std::string> absentFeatures;
};

/// The cores that affinity and the CPU quota of cgroups leave this process.
int countUsableCores();

/// The smallest CPU quota, in whole cores, of the cgroups (version 1 or 2) that
/// `membership` lists and of their parents, or INT_MAX.
int readCgroupQuota(const std::string &membership, const std::string &mount);

} // namespace llm::runtime

#endif // LLM_RUNTIME_HOST_H
