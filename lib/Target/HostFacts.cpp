//===- HostFacts.cpp - What is known of the build host --------------------===//

#include "LLMDialect/Target/HostFacts.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

using namespace mlir::llm;

static bool isUnderRosetta() {
  int translated = 0;
#ifdef __APPLE__
  size_t size = sizeof(translated);
  sysctlbyname("sysctl.proc_translated", &translated, &size, nullptr, 0);
#endif
  return translated != 0;
}

HostFacts HostFacts::probe() {
  HostFacts facts;
  facts.processTriple = llvm::sys::getProcessTriple();
  facts.isTranslated = isUnderRosetta();
  facts.hardware = facts.isTranslated
                       ? "arm64"
                       : llvm::Triple(facts.processTriple).getArchName().str();
  facts.cpu = llvm::sys::getHostCPUName();
  for (auto &[name, present] : llvm::sys::getHostCPUFeatures())
    facts.features.push_back(((present ? "+" : "-") + name).str());
  return facts;
}

std::optional<std::string> HostFacts::getRemark() const {
  if (!isTranslated)
    return std::nullopt;
  return llvm::formatv("this {0} process runs under Rosetta on {1} hardware, "
                       "so 'host' means {0}; a native {1} build of the "
                       "compiler would be faster",
                       llvm::Triple(processTriple).getArchName(), hardware);
}
