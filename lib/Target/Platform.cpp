//===- Platform.cpp - Named targets and their triples ---------------------===//

#include "LLMDialect/Target/Platform.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/VersionTuple.h"

using namespace mlir;
using llvm::Triple;
using llvm::VersionTuple;

/// None depends on the build host, so that neither does a bundle.
static constexpr std::pair<StringLiteral, StringLiteral> kPresets[] = {
    {"android", "aarch64-linux-android"},
    {"iphone", "arm64-apple-ios"},
    {"iphone-simulator", "arm64-apple-ios-simulator"},
    {"macos", "arm64-apple-macosx"}};

/// The first systems that tell the runtime which Arm features the CPU has.
static constexpr VersionTuple kDefaultIOS(15), kDefaultMacOS(12);

SmallVector<StringRef> llm::getTargetNames() {
  SmallVector<StringRef> names = {"host"};
  llvm::append_range(names, llvm::make_first_range(kPresets));
  return names;
}

Triple llm::getCanonicalTriple(StringRef target) {
  for (auto [name, triple] : kPresets)
    if (target == name)
      target = triple;
  Triple triple(Triple::normalize(target));
  bool isMac = triple.isMacOSX();
  if (!isMac && triple.getOS() != Triple::IOS)
    return triple;

  VersionTuple version = triple.getOSVersion();
  if (version.getMajor() == 0)
    version = isMac ? kDefaultMacOS : kDefaultIOS;
  else if (triple.getOS() == Triple::Darwin)
    triple.getMacOSXVersion(version);
  triple.setVendor(Triple::Apple);
  if (triple.getArchName() == "aarch64")
    triple.setArchName("arm64");
  // No iPhone has an x86 CPU.
  if (!isMac && triple.isX86() && !triple.hasEnvironment())
    triple.setEnvironment(Triple::Simulator);
  version = std::max(version, triple.getMinimumSupportedOSVersion());
  version = VersionTuple(version.getMajor(), version.getMinor().value_or(0),
                         version.getSubminor().value_or(0));
  triple.setOSName((isMac ? "macosx" : "ios") + version.getAsString());
  return triple;
}

std::optional<StringRef> llm::getPlatformCPU(const Triple &triple) {
  if (triple.isTargetMachineMac())
    return triple.isX86() ? "penryn" : "apple-m1";
  if (triple.isAndroid() && triple.isX86())
    return "x86-64-v2";
  return std::nullopt;
}

bool llm::isSamePlatform(const Triple &a, const Triple &b) {
  return a.getArch() == b.getArch() && a.getOS() == b.getOS() &&
         a.isAndroid() == b.isAndroid();
}
