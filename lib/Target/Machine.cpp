//===- Machine.cpp - CPUs, by LLVM's names --------------------------------===//

#include "LLMDialect/Target/Machine.h"

#include "LLMDialect/Target/Backend.h"
#include "LLMDialect/Target/Platform.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::Triple;

namespace {
/// What every CPU of an architecture has, by its platforms' conventions.
struct Baseline {
  Triple::ArchType arch;
  StringLiteral cpu, features;
  /// What some kernels also get variants for, unless a CPU is named.
  StringLiteral optional = "";
};

constexpr Baseline kBaselines[] = {
    {Triple::x86_64, "x86-64", "+64bit,+sse2"},
    {Triple::aarch64, "generic", "+neon", "dotprod,i8mm"},
    {Triple::riscv64, "generic-rv64", "+64bit,+i,+m,+a,+f,+d,+c"}};

/// LLVM's knowledge of one triple.
struct Backend {
  static Expected<Backend> get(StringRef name);

  Error checkCPU(StringRef cpu);
  bool knowsFeature(StringRef name) const {
    return llvm::any_of(info->getAllProcessorFeatures(),
                        [&](auto &feature) { return name == feature.Key; });
  }
  /// The instruction sets that `cpu` has after the signed `changes`, with all
  /// that they imply and without tuning flags.
  SmallVector<StringRef> resolveFeatures(StringRef cpu, StringRef changes);
  std::string getHostChanges(const HostFacts &host) const;

  Triple triple;
  const Baseline *baseline;
  const llvm::Target *target;
  std::unique_ptr<llvm::MCSubtargetInfo> info;
};
} // namespace

Expected<Backend> Backend::get(StringRef name) {
  initializeBackends();
  Triple triple = getCanonicalTriple(name);
  if (triple.getArch() == Triple::UnknownArch)
    return createStringError("unknown target '" + name + "'; expected " +
                             llvm::join(getTargetNames(), ", ") +
                             " or an LLVM triple such as aarch64-linux-gnu");
  if (!triple.isArch64Bit() || !triple.isLittleEndian() || triple.isX32() ||
      triple.getEnvironment() == Triple::GNUILP32)
    return createStringError("target '" + name +
                             "' is not 64-bit and little-endian");
  if (triple.isArm64e())
    return createStringError("target '" + name +
                             "' needs signed pointers; use arm64");
  const Baseline *baseline = llvm::find_if(
      kBaselines, [&](auto &row) { return row.arch == triple.getArch(); });
  if (baseline == std::end(kBaselines))
    return createStringError(
        "target '" + name + "' is not supported; the architectures are " +
        llvm::join(llvm::map_range(kBaselines,
                                   [](auto &row) {
                                     return Triple::getArchTypeName(row.arch);
                                   }),
                   ", "));

  std::string message;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, message);
  if (!target)
    return createStringError("target '" + name + "': " + message);
  return Backend{triple, baseline, target,
                 std::unique_ptr<llvm::MCSubtargetInfo>(
                     target->createMCSubtargetInfo(triple, baseline->cpu, ""))};
}

Error Backend::checkCPU(StringRef cpu) {
  if (!info->isCPUStringValid(cpu))
    return createStringError("unknown CPU '" + cpu + "' for target '" +
                             triple.str() + "'");
  if (knowsFeature("64bit") &&
      !llvm::is_contained(resolveFeatures(cpu, ""), "64bit"))
    return createStringError("CPU '" + cpu +
                             "' cannot run the 64-bit code of target '" +
                             triple.str() + "'");
  return Error::success();
}

SmallVector<StringRef> Backend::resolveFeatures(StringRef cpu,
                                                StringRef changes) {
  if (triple.isAArch64())
    cpu = llvm::AArch64::resolveCPUAlias(cpu);
  info->setDefaultFeatures(cpu, /*TuneCPU=*/"", changes);
  return llvm::map_to_vector(
      info->getEnabledProcessorFeatures(),
      [](auto &feature) { return StringRef(feature.Key); });
}

/// A hypervisor may hide features that the CPU's name implies. Removals come
/// last so that nothing brings them back.
std::string Backend::getHostChanges(const HostFacts &host) const {
  std::string added, removed;
  for (StringRef feature : host.features)
    if (knowsFeature(feature.substr(1)))
      (feature.starts_with("+") ? added : removed) += ("," + feature).str();
  return added + removed;
}

Expected<MachineAttr> llm::resolveMachine(MLIRContext *context,
                                          StringRef target, StringRef cpu,
                                          const HostFacts &host) {
  Triple process = getCanonicalTriple(host.processTriple);
  bool isHost = target == "host";
  Expected<Backend> backend = Backend::get(isHost ? process.str() : target);
  if (!backend)
    return backend.takeError();
  const Triple &triple = backend->triple;

  StringRef optional =
      cpu.empty() && !isHost ? StringRef(backend->baseline->optional) : "";
  std::string changes(backend->baseline->features);
  if (cpu == "native" || (cpu.empty() && isHost)) {
    if (!isSamePlatform(triple, process))
      return createStringError("CPU 'native' means this " + process.str() +
                               " machine, but the target is '" + target +
                               "' (" + triple.str() + ")");
    cpu = host.cpu;
    changes += backend->getHostChanges(host);
    // An emulator may give the model number of a CPU that cannot be the real
    // one.
    if (llvm::errorToBool(backend->checkCPU(cpu)))
      cpu = "";
  }
  if (cpu.empty())
    cpu = getPlatformCPU(triple).value_or(backend->baseline->cpu);
  if (Error error = backend->checkCPU(cpu))
    return error;
  SmallVector<StringRef> enabled = backend->resolveFeatures(cpu, changes);
  std::string features = "+" + llvm::join(enabled, ",+");
  for (StringRef name : llvm::split(optional, ','))
    if (!name.empty() && !llvm::is_contained(enabled, name))
      features += (",?" + name).str();
  return MachineAttr::get(context, triple.str(), cpu, features);
}

SmallVector<StringRef> llm::getFeatureNames(MachineAttr machine) {
  SmallVector<StringRef> names;
  for (StringRef feature : llvm::split(machine.getFeatures(), ','))
    if (feature.consume_front("+"))
      names.push_back(feature);
  return names;
}

Expected<std::unique_ptr<llvm::TargetMachine>>
llm::createTargetMachine(MachineAttr machine) {
  Expected<Backend> backend = Backend::get(machine.getTriple());
  if (!backend)
    return backend.takeError();
  if (Error error = backend->checkCPU(machine.getCpu()))
    return error;

  std::string changes;
  for (StringRef implied : backend->resolveFeatures(machine.getCpu(), ""))
    if (!machine.hasFeature(implied))
      changes += ("-" + implied + ",").str();
  for (StringRef name : getFeatureNames(machine)) {
    if (!backend->knowsFeature(name))
      return createStringError("unknown CPU feature '" + name +
                               "' for target '" + machine.getTriple() + "'");
    changes += ("+" + name + ",").str();
  }
  changes += backend->baseline->features;
  // Phones with this erratum of the Cortex-A53 are still in use.
  if (backend->triple.isAndroid() && backend->triple.isAArch64())
    changes += ",+fix-cortex-a53-835769";

  llvm::TargetOptions options;
  // Fuse only where the IR allows it: quantizers must round every product.
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return std::unique_ptr<llvm::TargetMachine>(
      backend->target->createTargetMachine(backend->triple, machine.getCpu(),
                                           changes, options,
                                           llvm::Reloc::PIC_));
}
