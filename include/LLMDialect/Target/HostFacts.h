//===- HostFacts.h - What is known of the build host ------------*- C++ -*-===//

#ifndef LLMDIALECT_TARGET_HOSTFACTS_H
#define LLMDIALECT_TARGET_HOSTFACTS_H

#include <optional>
#include <string>
#include <vector>

namespace mlir::llm {

/// All that target detection learns from the system. The process alone decides
/// what the build host is; the hardware beneath it only earns a remark.
struct HostFacts {
  static HostFacts probe();

  /// What to tell the user of a process that is slower than it need be.
  std::optional<std::string> getRemark() const;

  std::string processTriple;
  /// The chip's architecture, as a triple names it.
  std::string hardware;
  /// Whether Rosetta runs the process.
  bool isTranslated = false;
  /// The CPU as the process sees it, by LLVM's names. Features have signs.
  std::string cpu;
  std::vector<std::string> features;
};

} // namespace mlir::llm

#endif // LLMDIALECT_TARGET_HOSTFACTS_H
