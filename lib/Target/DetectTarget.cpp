//===- DetectTarget.cpp - Record the machines of a compilation ------------===//

#include "LLMDialect/Target/Device.h"
#include "LLMDialect/Target/Machine.h"
#include "LLMDialect/Target/Passes.h"

namespace mlir::llm {
#define GEN_PASS_DEF_DETECTTARGETPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;

namespace {
struct DetectTarget : llm::impl::DetectTargetPassBase<DetectTarget> {
  using Base::Base;

  HostFacts getFacts() const {
    if (assumeProcess.empty())
      return HostFacts::probe();
    return {assumeProcess,
            assumeHardware,
            assumeTranslated,
            assumeCPU,
            {assumeFeatures.begin(), assumeFeatures.end()}};
  }

  llvm::Expected<TargetAttr> detect(const HostFacts &facts) {
    llvm::Expected<GPUAttr> gpu = resolveDevice(&getContext(), device);
    if (!gpu)
      return gpu.takeError();
    llvm::Expected<MachineAttr> build =
        resolveMachine(&getContext(), "host", "native", facts);
    if (!build)
      return build.takeError();
    llvm::Expected<MachineAttr> host =
        resolveMachine(&getContext(), target, cpu, facts);
    if (!host)
      return host.takeError();
    return TargetAttr::get(&getContext(), *build, *host, device, *gpu);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    LLMDialect::TargetAttrHelper helper(&getContext());
    if (keepExisting && helper.isAttrPresent(module))
      return;
    HostFacts facts = getFacts();
    if (std::optional<std::string> remark = facts.getRemark())
      emitRemark(module.getLoc(), *remark);
    llvm::Expected<TargetAttr> detected = detect(facts);
    if (!detected) {
      emitError(module.getLoc(), toString(detected.takeError()));
      return signalPassFailure();
    }
    helper.setAttr(module, *detected);
  }
};
} // namespace
