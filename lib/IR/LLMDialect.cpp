//===- LLMDialect.cpp - The llm dialect -----------------------------------===//

#include "LLMDialect/IR/LLMDialect.h"

#include "Detail.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::llm;

#include "LLMDialect/IR/LLMDialect.cpp.inc"

namespace {
struct LLMInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void LLMDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "LLMDialect/IR/LLMOps.cpp.inc"
      >();
  addInterfaces<LLMInlinerInterface>();
  llm::detail::addBytecodeInterface(*this);
}

template <typename Element>
static bool isListOf(Attribute attr) {
  auto list = dyn_cast<ArrayAttr>(attr);
  return list && llvm::all_of(list, llvm::IsaPred<Element>);
}

LogicalResult LLMDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  Attribute value = attribute.getValue();
  auto require = [&](bool holds, StringRef expected) -> LogicalResult {
    if (holds)
      return success();
    return op->emitError("'") << name.getValue() << "' must be " << expected;
  };
  bool onModule = isa<ModuleOp>(op);
  bool onFunction = isa<FunctionOpInterface>(op);

  if (name == TargetAttrHelper::getNameStr())
    return require(onModule && isa<TargetAttr>(value),
                   "a #llm.target on a module");
  if (name == WeightsAttrHelper::getNameStr())
    return require(onModule && isListOf<StoredWeightAttr>(value),
                   "an array of #llm.stored_weight on a module");
  if (name == SitesAttrHelper::getNameStr())
    return require(onModule && isListOf<SiteAttr>(value),
                   "an array of #llm.site on a module");
  if (name == EmulatedAttrHelper::getNameStr())
    return require(onModule && isListOf<StringAttr>(value),
                   "an array of strings on a module");
  if (name == ModelAttrHelper::getNameStr())
    return require(onFunction && isa<ModelAttr>(value),
                   "a #llm.model on a function");
  if (name == EntryAttrHelper::getNameStr())
    return require(onFunction && isa<EntryAttr>(value),
                   "a #llm.entry on a function");
  if (name == KernelAttrHelper::getNameStr() ||
      name == TasksAttrHelper::getNameStr())
    return require(onFunction && isa<UnitAttr>(value),
                   "a unit attribute on a function");
  if (name == ProgramAttrHelper::getNameStr())
    return require(op->hasTrait<OpTrait::SymbolTable>() &&
                       isa<ProgramAttr>(value),
                   "a #llm.program on a module");
  if (name == OnDeviceAttrHelper::getNameStr())
    return require(isa<UnitAttr>(value), "a unit attribute");
  if (name == TilesAttrHelper::getNameStr())
    return require(isa<DenseI64ArrayAttr>(value), "an array<i64>");
  if (name == ProductTypeAttrHelper::getNameStr()) {
    auto type = dyn_cast<TypeAttr>(value);
    return require(
        isa<QuantizedMatmulOp, AttentionOp>(op) && type &&
            isa<Float16Type, Float8E4M3FNType>(type.getValue()),
        "f16 or f8E4M3FN on an llm.quantized_matmul or an llm.attention");
  }
  if (name == KeepFloatAttrHelper::getNameStr())
    return require(isa<EmbeddingOp>(op) && isa<UnitAttr>(value),
                   "a unit attribute on an llm.embedding");
  return op->emitError("the llm dialect has no op attribute '")
         << name.getValue() << "'";
}

FailureOr<TargetAttr> mlir::llm::getTarget(Operation *module) {
  if (auto target = module->getAttrOfType<TargetAttr>(
          LLMDialect::TargetAttrHelper::getNameStr()))
    return target;
  return emitError(module->getLoc(),
                   "the module has no target; run llm-detect-target first");
}
