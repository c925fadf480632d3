//===- Architectures.cpp - NVIDIA's GPUs, by PTX's names ------------------===//

#include "LLMDialect/Target/Architectures.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Expected;

/// From old to new. Code for a name that ends in `a` runs on no later GPU,
/// and is made only on request, since its schedules have run on none.
static constexpr Architecture kArchitectures[] = {
    {"sm_80", 80, 70, 99},    {"sm_86", 86, 71, 99},  {"sm_87", 87, 74, 99},
    {"sm_89", 89, 81, 99},    {"sm_90", 90, 80, 227}, {"sm_90a", 90, 80, 227},
    {"sm_100", 100, 86, 227}, {"sm_120", 120, 87, 99}};

Expected<const Architecture *> llm::findArchitecture(StringRef name) {
  for (const Architecture &architecture : kArchitectures)
    if (architecture.name == name)
      return &architecture;
  return createStringError(
      "unknown architecture '" + name + "'; the architectures are " +
      llvm::join(
          llvm::map_range(kArchitectures, [](auto &row) { return row.name; }),
          ", "));
}

/// The compute capability of the driver's first GPU.
static std::optional<int> askDriver() {
  constexpr int kMajor = 75, kMinor = 76; // Of CUdevice_attribute.
  auto driver = llvm::sys::DynamicLibrary::getLibrary("libcuda.so.1");
  auto call = [&]<typename... Types>(const char *name, Types... arguments) {
    auto function =
        reinterpret_cast<int (*)(Types...)>(driver.getAddressOfSymbol(name));
    return function && function(arguments...) == 0;
  };
  int device = 0, major = 0, minor = 0;
  if (call("cuInit", 0U) && call("cuDeviceGet", &device, 0) &&
      call("cuDeviceGetAttribute", &major, kMajor, device) &&
      call("cuDeviceGetAttribute", &minor, kMinor, device))
    return 10 * major + minor;
  return std::nullopt;
}

Expected<const Architecture *> llm::detectArchitecture() {
  const Architecture &oldest = kArchitectures[0];
  int capability = askDriver().value_or(oldest.capability);
  for (const Architecture &row : llvm::reverse(kArchitectures))
    if (!row.name.ends_with("a") && row.capability <= capability)
      return &row;
  return createStringError("this machine's GPU is sm_" + Twine(capability) +
                           ", and kernels need " + oldest.name +
                           " or later; name an architecture, as in cuda:" +
                           oldest.name + ", to compile for another machine");
}
