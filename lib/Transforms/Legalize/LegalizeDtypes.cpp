//===- LegalizeDtypes.cpp - Emulate the types that a target lacks ---------===//

#include "LLMDialect/Transforms/Passes.h"
#include "Legalize.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::llm {
#define GEN_PASS_DEF_LEGALIZEDTYPESPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

/// How `type` is emulated, or nothing if it cannot be.
static std::string describeEmulation(Type type, const Limits &limits) {
  unsigned width = type.getIntOrFloatBitWidth();
  bool isFloat = isa<FloatType>(type);
  if (width > 16 && (isFloat || (width > 32 && width != 64)))
    return "";
  SmallVector<std::string> parts;
  if (limits.noArithmetic.has(type))
    parts.push_back(isFloat       ? "arithmetic in f32"
                    : width == 64 ? "arithmetic on pairs of i32"
                                  : "arithmetic in i32");
  if (limits.noTruncation.has(type))
    parts.emplace_back(limits.noExtension.has(type) ? "inline conversions"
                                                    : "inline rounding");
  if (limits.noValues.has(type)) {
    type = IntegerType::get(type.getContext(), width);
    parts.push_back("values as i" + std::to_string(width));
  }
  if (limits.inBytes.has(type)) {
    type = IntegerType::get(type.getContext(), 8);
    parts.emplace_back("one element in a byte");
  }
  if (limits.noStorage.has(type))
    parts.emplace_back("memory as i32 words");
  return llvm::join(parts, ", ");
}

/// Folds what the steps have built from constants, and erases what is unused.
static void cleanUp(const Scope &scope) {
  scope.applyPatterns([](Type) { return true; },
                      RewritePatternSet(scope.getContext()));
}

namespace {
struct LegalizeDtypesPass
    : llm::impl::LegalizeDtypesPassBase<LegalizeDtypesPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp root = getOperation();
    // The host must then agree with its kernels on the types that it passes.
    Operation *launch = nullptr;
    SmallVector<Operation *> modules;
    root.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<gpu::LaunchFuncOp, gpu::LaunchOp>(op))
        launch = op;
      // A builtin module with a program is a device's finished code.
      if (isa<gpu::GPUModuleOp>(op) ||
          (isa<ModuleOp>(op) && !onlyGPUModules &&
           !op->hasAttr(LLMDialect::ProgramAttrHelper::getNameStr())))
        modules.push_back(op);
    });

    described.clear();
    for (Operation *module : modules) {
      FailureOr<Limits> limits = getLimits(module, launch != nullptr);
      if (failed(limits) || failed(legalizeScope({module, *limits})))
        return signalPassFailure();
    }
    if (onlyGPUModules && launch && failed(verify(root))) {
      emitError(launch->getLoc(), "the host passes types that its kernels no "
                                  "longer take; drop only-gpu-modules");
      signalPassFailure();
    }
  }

private:
  bool namesLimits() const {
    return !types.empty() || !arithmetic.empty() || !storage.empty();
  }

  FailureOr<Limits> getLimits(Operation *module, bool hasLaunches) {
    if (namesLimits())
      return Limits::fromNames(getOperation().getLoc(), types, arithmetic,
                               storage);
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return failure();
    bool isDevice = isa<gpu::GPUModuleOp>(module);
    if (!isDevice && !hasLaunches)
      return Limits::forCPU(target->getHost());
    if (!target->getGpu())
      return emitError(module->getLoc(),
                       "there is GPU code, but the device is '")
             << target->getDevice()
             << "'; give llm-detect-target a GPU as device=";
    auto program = module->getAttrOfType<ProgramAttr>(
        LLMDialect::ProgramAttrHelper::getNameStr());
    return Limits::forGPU(*target, program && program.getMatrix() != 0);
  }

  /// Adds `line` to `llm.emulated`, from where it reaches the manifest.
  void record(StringAttr line) {
    LLMDialect::EmulatedAttrHelper helper(&getContext());
    SetVector<Attribute> lines;
    if (ArrayAttr old = helper.getAttr(getOperation()))
      lines.insert_range(old);
    lines.insert(line);
    helper.setAttr(getOperation(),
                   ArrayAttr::get(&getContext(), lines.getArrayRef()));
  }

  /// Describes each type once, at its first use.
  void describe(ArrayRef<Operation *> ops, const Limits &limits) {
    auto isNew = [&](Type type) {
      return limits.affects(type) &&
             described.insert({getScalarType(type), limits.isGPU}).second;
    };
    for (Operation *op : ops) {
      while (Type type = findType(op, isNew)) {
        std::string how = describeEmulation(getScalarType(type), limits);
        if (how.empty())
          continue;
        how = " for " + limits.name + ": " + how;
        if (!quiet)
          emitRemark(op->getLoc(), "emulating ") << getScalarType(type) << how;
        // The host of a GPU does little but pass buffers on.
        if (!namesLimits() &&
            (limits.isGPU || !getTarget(getOperation())->getGpu()))
          record(StringAttr::get(&getContext(),
                                 llvm::formatv("{0}", getScalarType(type)) +
                                     Twine(how)));
      }
    }
  }

  LogicalResult legalizeScope(const Scope &scope) {
    SmallVector<Operation *> ops =
        scope.findOps([&](Type type) { return scope.limits.affects(type); });
    if (ops.empty())
      return success();
    describe(ops, scope.limits);
    for (auto step : {exposeArithmetic, emulateFloats, emulateStorage,
                      emulateNarrowIntegers, emulateWideIntegers})
      if (failed(step(scope)))
        return failure();
    cleanUp(scope);
    return verifyLegal(scope);
  }

  DenseSet<std::pair<Type, unsigned>> described;
};
} // namespace
