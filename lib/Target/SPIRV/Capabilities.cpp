//===- Capabilities.cpp - What a SPIR-V module needs of a device ----------===//
//
// Upstream's deduction takes every narrow value for narrow arithmetic, which a
// device that can only load, store and convert such values would refuse.
//
//===----------------------------------------------------------------------===//

#include "Conversion.h"
#include "mlir/Dialect/SPIRV/IR/TargetAndABI.h"

#include <set>

using namespace mlir;
using namespace mlir::llm;
using spirv::Capability;
using spirv::Extension;

namespace {
struct Need {
  Capability capability;
  /// Empty if every device has the capability.
  StringLiteral feature;
  std::optional<Extension> extension = std::nullopt;
};

constexpr Need kNeeds[] = {{Capability::Shader, ""},
                           {Capability::Float16, "f16"},
                           {Capability::Int8, "i8"},
                           {Capability::Int16, "i16"},
                           {Capability::Int64, "i64"},
                           {Capability::StorageBuffer8BitAccess, "storage8",
                            Extension::SPV_KHR_8bit_storage},
                           {Capability::StorageBuffer16BitAccess, "storage16"},
                           {Capability::GroupNonUniform, "subgroups"},
                           {Capability::GroupNonUniformArithmetic, "subgroups"},
                           {Capability::GroupNonUniformShuffle, "subgroups"},
                           {Capability::CooperativeMatrixKHR, "matrices",
                            Extension::SPV_KHR_cooperative_matrix},
                           {Capability::VulkanMemoryModel, "matrices",
                            Extension::SPV_KHR_vulkan_memory_model}};

constexpr spirv::Version kVersion = spirv::Version::V_1_3;

/// Any one of these will do.
using Choice = SmallVector<Capability, 4>;
} // namespace

static void addArithmeticNeeds(Type type, SmallVectorImpl<Choice> &choices) {
  if (auto pointer = dyn_cast<spirv::PointerType>(type)) {
    if (pointer.getStorageClass() != spirv::StorageClass::StorageBuffer)
      addArithmeticNeeds(pointer.getPointeeType(), choices);
    return;
  }
  SmallVector<ArrayRef<Capability>> found;
  cast<spirv::SPIRVType>(type).getCapabilities(found);
  for (ArrayRef<Capability> choice : found)
    choices.emplace_back(choice);
}

/// The bits of a narrow scalar that a buffer can hold, or 0.
static unsigned getNarrowWidth(Type type) {
  unsigned width = type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 0;
  return width == 8 || width == 16 ? width : 0;
}

static SmallVector<Choice> getNeeds(Operation *op) {
  SmallVector<Choice> choices;
  if (auto query = dyn_cast<spirv::QueryCapabilityInterface>(op))
    for (ArrayRef<Capability> choice : query.getCapabilities())
      choices.emplace_back(choice);
  if (auto variable = dyn_cast<spirv::GlobalVariableOp>(op);
      variable && variable.getBuiltIn().value_or("").contains("Subgroup"))
    choices.push_back({Capability::GroupNonUniform});

  if (auto chain = dyn_cast<spirv::AccessChainOp>(op)) {
    auto pointer = cast<spirv::PointerType>(chain.getType());
    unsigned width = getNarrowWidth(pointer.getPointeeType());
    if (width &&
        pointer.getStorageClass() == spirv::StorageClass::StorageBuffer)
      choices.push_back({width == 8 ? Capability::StorageBuffer8BitAccess
                                    : Capability::StorageBuffer16BitAccess});
  }

  bool onlyMoves = isa<spirv::LoadOp, spirv::StoreOp, spirv::FConvertOp,
                       spirv::SConvertOp, spirv::UConvertOp>(op);
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes())))
    if (!onlyMoves || !getNarrowWidth(type))
      addArithmeticNeeds(type, choices);
  return choices;
}

namespace {
class Deduction {
public:
  explicit Deduction(TargetAttr target) : target(target) {}

  /// Takes the first of `choice` that Vulkan devices may have.
  LogicalResult require(Operation *op, ArrayRef<Capability> choice) {
    const Need *need = llvm::find_if(kNeeds, [&](const Need &row) {
      return llvm::is_contained(choice, row.capability);
    });
    bool isKnown = need != std::end(kNeeds);
    if (isKnown &&
        (need->feature.empty() || target.getGpu().hasFeature(need->feature))) {
      needs.insert(need);
      return success();
    }
    InFlightDiagnostic error = op->emitOpError("needs ");
    if (isKnown)
      error << "the feature '" << need->feature << "'";
    else
      error << "the capability " << stringifyCapability(choice.front());
    return error << ", which device '" << target.getDevice() << "' lacks";
  }

  /// A narrow type that is only converted must still be declared, which either
  /// its storage or its arithmetic allows.
  LogicalResult requireDeclared(Operation *op, Type type) {
    Capability storage = getNarrowWidth(type) == 8
                             ? Capability::StorageBuffer8BitAccess
                             : Capability::StorageBuffer16BitAccess;
    SmallVector<Choice> arithmetic;
    addArithmeticNeeds(type, arithmetic);
    if (llvm::any_of(needs, [&](const Need *need) {
          return need->capability == storage;
        }))
      return success();
    return require(op, arithmetic.front());
  }

  spirv::VerCapExtAttr getTriple() const {
    SmallVector<Capability> capabilities;
    SmallVector<Extension> extensions;
    for (const Need *need : needs) {
      capabilities.push_back(need->capability);
      if (need->extension)
        extensions.push_back(*need->extension);
    }
    return spirv::VerCapExtAttr::get(kVersion, capabilities, extensions,
                                     target.getContext());
  }

private:
  TargetAttr target;
  std::set<const Need *> needs{kNeeds};
};
} // namespace

LogicalResult llm::declareCapabilities(spirv::ModuleOp module,
                                       TargetAttr target) {
  Deduction deduction(target);
  SmallVector<Value> narrowValues;
  WalkResult walk = module.walk([&](Operation *op) {
    for (const Choice &choice : getNeeds(op))
      // Shader implies Matrix.
      if (!llvm::is_contained(choice, Capability::Matrix) &&
          failed(deduction.require(op, choice)))
        return WalkResult::interrupt();
    for (Value result : op->getResults())
      if (getNarrowWidth(result.getType()))
        narrowValues.push_back(result);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted() || llvm::any_of(narrowValues, [&](Value value) {
        return failed(
            deduction.requireDeclared(value.getDefiningOp(), value.getType()));
      }))
    return failure();
  module.setVceTripleAttr(deduction.getTriple());
  return success();
}

spirv::TargetEnvAttr llm::getWidestTargetEnv(MLIRContext *context) {
  // Without Float64, upstream would compute f64 in f32 and say nothing.
  SmallVector<Capability> capabilities{Capability::Float64};
  for (const Need &need : kNeeds)
    capabilities.push_back(need.capability);
  return spirv::TargetEnvAttr::get(
      spirv::VerCapExtAttr::get(kVersion, capabilities, {}, context),
      spirv::getDefaultResourceLimits(context), spirv::ClientAPI::Vulkan);
}

SmallVector<StringRef> llm::getDeclaredFeatures(spirv::ModuleOp module) {
  llvm::SmallSetVector<StringRef, 8> features;
  for (const Need &need : kNeeds)
    if (!need.feature.empty() &&
        llvm::is_contained(module.getVceTripleAttr().getCapabilities(),
                           need.capability))
      features.insert(need.feature);
  return SmallVector<StringRef>(features.getArrayRef());
}
