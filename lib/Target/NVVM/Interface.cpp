//===- Interface.cpp - Arguments and shared memory of a kernel ------------===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kBufferAlignment = 16, kSharedAlignment = 128;
/// The period of the widest swizzle of tensor cores.
static constexpr int64_t kSharedBaseAlignment = 1024;
static constexpr StringLiteral kSharedName = "shared_memory";
/// On the global, whose own type has no size.
static constexpr StringLiteral kSharedBytes = "bytes";

/// Makes the users of `memory` take the memory at `pointer`.
static void bindMemory(ImplicitLocOpBuilder &b,
                       const LLVMTypeConverter &converter, Value memory,
                       Value pointer) {
  auto type = cast<MemRefType>(memory.getType());
  Location loc = b.getLoc();
  auto descriptor =
      MemRefDescriptor::poison(b, loc, converter.convertType(type));
  pointer = b.createOrFold<LLVM::AddrSpaceCastOp>(
      descriptor.getElementPtrType(), pointer);
  descriptor.setAllocatedPtr(b, loc, pointer);
  descriptor.setAlignedPtr(b, loc, pointer);
  descriptor.setConstantOffset(b, loc, 0);
  descriptor.setConstantSize(
      b, loc, 0, type.hasStaticShape() ? type.getNumElements() : INT32_MAX);
  descriptor.setConstantStride(b, loc, 0, 1);
  memory.replaceAllUsesWith(
      UnrealizedConversionCastOp::create(b, type, Value(descriptor))
          .getResult(0));
}

/// Packs all workgroup memory into the launch's, as static memory ends at
/// 48 KiB.
static void bindSharedMemory(ImplicitLocOpBuilder &b,
                             const LLVMTypeConverter &converter,
                             gpu::GPUFuncOp kernel, ModuleOp module) {
  if (kernel.getWorkgroupAttributions().empty())
    return;
  auto top = OpBuilder::atBlockBegin(module.getBody());
  auto global = LLVM::GlobalOp::create(
      top, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
      /*isConstant=*/false, LLVM::Linkage::External, kSharedName, Attribute(),
      kSharedBaseAlignment, kSharedSpace);
  Value base = LLVM::AddressOfOp::create(b, global);
  int64_t bytes = 0;
  for (auto [i, memory] : llvm::enumerate(kernel.getWorkgroupAttributions())) {
    auto asked =
        dyn_cast_if_present<IntegerAttr>(kernel.getWorkgroupAttributionAttr(
            i, LLVM::LLVMDialect::getAlignAttrName()));
    bytes = llvm::alignToPowerOf2(
        bytes, std::max(kSharedAlignment, asked ? asked.getInt() : 0));
    Value offset = LLVM::ConstantOp::create(b, b.getI64Type(), bytes);
    bindMemory(b, converter, memory,
               LLVM::GEPOp::create(b, base.getType(), b.getI8Type(), base,
                                   ValueRange(offset)));
    auto type = cast<MemRefType>(memory.getType());
    bytes += type.getNumElements() *
             static_cast<int64_t>(DataLayout().getTypeSize(
                 converter.convertType(type.getElementType())));
  }
  global->setAttr(kSharedBytes, b.getI64IntegerAttr(bytes));
}

LLVM::LLVMFuncOp llm::createEntryPoint(gpu::GPUFuncOp kernel,
                                       ProgramAttr program,
                                       const LLVMTypeConverter &converter,
                                       ModuleOp module) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), module.getBody());
  size_t buffers = program.getWrites().size();
  SmallVector<Type> types(buffers,
                          b.getType<LLVM::LLVMPointerType>(kGlobalSpace));
  types.append(program.getScalars(), b.getI32Type());
  auto function = LLVM::LLVMFuncOp::create(
      b, kPTXEntryPoint,
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  for (NamedAttribute attr : kernel->getDiscardableAttrs())
    if (attr.getName().strref().starts_with("nvvm."))
      function->setAttr(attr.getName(), attr.getValue());
  function->setAttr("nvvm.kernel", b.getUnitAttr());
  // PTX takes only one of the two.
  if (!function->hasAttr("nvvm.maxntid"))
    function->setAttr("nvvm.reqntid",
                      b.getDenseI32ArrayAttr(
                          {static_cast<int32_t>(program.getThreads()), 1, 1}));

  Block *body = function.addEntryBlock(b);
  b.setInsertionPointToStart(body);
  for (auto [i, argument] : llvm::enumerate(body->getArguments())) {
    if (i >= buffers) {
      kernel.getArgument(i).replaceAllUsesWith(argument);
      continue;
    }
    function.setArgAttr(i, LLVM::LLVMDialect::getAlignAttrName(),
                        b.getI64IntegerAttr(kBufferAlignment));
    bindMemory(b, converter, kernel.getArgument(i), argument);
  }
  bindSharedMemory(b, converter, kernel, module);
  LLVM::ReturnOp::create(b, ValueRange());
  Block &old = kernel.front();
  body->getOperations().splice(body->back().getIterator(), old.getOperations(),
                               old.begin(), old.back().getIterator());
  return function;
}

int64_t llm::getDynamicSharedBytes(ModuleOp module) {
  auto global = module.lookupSymbol<LLVM::GlobalOp>(kSharedName);
  auto bytes =
      global ? global->getAttrOfType<IntegerAttr>(kSharedBytes) : IntegerAttr();
  return bytes ? bytes.getInt() : 0;
}
