//===- CPUFeatures.h - What this CPU can execute ----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_CPUFEATURES_H
#define LLM_RUNTIME_CPUFEATURES_H

#include <string>
#include <vector>

namespace llm::runtime {

/// The architecture of this process, as a triple names it.
const char *getProcessArchitecture();

/// By LLVM's names, the optional instruction sets that LLVM may choose for
/// generated code and that this CPU lacks or the system has not enabled.
std::vector<std::string> findAbsentFeatures();

/// Whether `findAbsentFeatures` would report the absence of `name`.
bool isKnownFeature(const std::string &name);

} // namespace llm::runtime

#endif // LLM_RUNTIME_CPUFEATURES_H
