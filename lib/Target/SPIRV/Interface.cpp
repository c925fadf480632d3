//===- Interface.cpp - Bindings, push constants and workgroup memory ------===//

#include "Conversion.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;
using spirv::StorageClass;

static Value createWord(OpBuilder &b, Location loc, int64_t number) {
  return spirv::ConstantOp::create(
      b, loc, b.getI32Type(),
      b.getI32IntegerAttr(static_cast<int32_t>(number)));
}

/// `divisor` is a power of two.
static Value divide(OpBuilder &b, Value value, int64_t divisor) {
  if (divisor == 1)
    return value;
  Value shift = createWord(b, value.getLoc(), llvm::Log2_64(divisor));
  return spirv::ShiftRightLogicalOp::create(b, value.getLoc(), value, shift);
}

static unsigned getBytes(Type type) {
  return *cast<spirv::SPIRVType>(type).getSizeInBytes();
}

ProgramInterface::ProgramInterface(gpu::GPUFuncOp kernel, ProgramAttr program,
                                   GPUAttr gpu, spirv::ModuleOp module)
    : kernel(kernel), program(program), gpu(gpu), module(module) {
  Location loc = kernel.getLoc();
  auto b = OpBuilder::atBlockEnd(module.getBody());
  function = spirv::FuncOp::create(b, loc, "main", b.getFunctionType({}, {}));
  Block *body = function.addEntryBlock();
  body->getOperations().splice(body->end(), kernel.front().getOperations());

  SmallVector<Type> words(getConstantWords(program), b.getI32Type());
  auto offsets = llvm::map_to_vector(llvm::seq<uint32_t>(words.size()),
                                     [](uint32_t word) { return 4 * word; });
  constants = addVariable("constants", spirv::StructType::get(words, offsets),
                          StorageClass::PushConstant);

  b.setInsertionPointToStart(body);
  for (BlockArgument scalar : kernel.getArguments().slice(
           program.getWrites().size(), program.getScalars()))
    scalar.replaceAllUsesWith(loadConstant(b, 1 + scalar.getArgNumber()));
  Value first =
      arith::IndexCastOp::create(b, loc, b.getIndexType(), loadConstant(b, 0));
  function.walk([&](gpu::BlockIdOp id) {
    if (id.getDimension() != gpu::Dimension::x)
      return;
    b.setInsertionPointAfter(id);
    auto sum = arith::AddIOp::create(b, id.getLoc(), id, first);
    id.getResult().replaceAllUsesExcept(sum, sum);
  });
}

spirv::GlobalVariableOp ProgramInterface::addVariable(const Twine &name,
                                                      Type type,
                                                      StorageClass storage) {
  OpBuilder b(function);
  return spirv::GlobalVariableOp::create(b, function.getLoc(),
                                         spirv::PointerType::get(type, storage),
                                         name.str(), FlatSymbolRefAttr());
}

Value ProgramInterface::loadConstant(OpBuilder &b, int64_t word) {
  Location loc = function.getLoc();
  Value block = spirv::AddressOfOp::create(b, loc, constants);
  Value pointer =
      spirv::AccessChainOp::create(b, loc, block, createWord(b, loc, word));
  return spirv::LoadOp::create(b, loc, pointer);
}

Type ProgramInterface::getStoredType(MemRefType memref) {
  Type element = memref.getElementType();
  if (element.isInteger(1))
    return IntegerType::get(memref.getContext(), 8);
  return isa<spirv::ScalarType>(element) && !element.isBF16() ? element
                                                              : Type();
}

ProgramInterface::View ProgramInterface::createBufferView(BlockArgument buffer,
                                                          Type element) {
  unsigned number = buffer.getArgNumber(), bytes = getBytes(element);
  Type array = spirv::RuntimeArrayType::get(element, /*stride=*/bytes);
  spirv::GlobalVariableOp variable = addVariable(
      "buffer" + Twine(number) + (isa<VectorType>(element) ? "_wide" : ""),
      spirv::StructType::get(array, /*offsetInfo=*/0u),
      StorageClass::StorageBuffer);
  variable.setDescriptorSet(0);
  variable.setBinding(getBinding(gpu, number));

  auto b = OpBuilder::atBlockBegin(&function.front());
  if (!program.getWrites()[number])
    variable->setAttr("non_writable", b.getUnitAttr());
  return {variable, divide(b, loadConstant(b, 1 + number), bytes)};
}

ProgramInterface::View ProgramInterface::createSharedView(BlockArgument memory,
                                                          Type element) {
  int64_t size = cast<MemRefType>(memory.getType()).getNumElements();
  unsigned number = memory.getArgNumber() - kernel.getNumArguments();
  return {
      addVariable("shared" + Twine(number),
                  spirv::ArrayType::get(element, std::max<int64_t>(size, 1)),
                  StorageClass::Workgroup),
      Value()};
}

Value ProgramInterface::getPointer(OpBuilder &b, Location loc, Value memref,
                                   Value index, int64_t lanes) {
  auto argument = dyn_cast<BlockArgument>(memref);
  if (!argument || argument.getOwner() != &kernel.front())
    return {};
  bool isBuffer = argument.getArgNumber() < kernel.getNumArguments();
  // Variables in workgroup memory cannot overlap.
  if (!isBuffer && lanes > 1)
    return {};
  Type element = getStoredType(cast<MemRefType>(memref.getType()));
  if (lanes > 1)
    element = VectorType::get(lanes, element);
  View &view = views[{memref, element}];
  if (!view.variable)
    view = isBuffer ? createBufferView(argument, element)
                    : createSharedView(argument, element);

  Value base = spirv::AddressOfOp::create(b, loc, view.variable);
  if (!isBuffer)
    return spirv::AccessChainOp::create(b, loc, base, index);
  Value member = createWord(b, loc, 0);
  index = spirv::IAddOp::create(b, loc, view.start, divide(b, index, lanes));
  return spirv::AccessChainOp::create(b, loc, base, ValueRange{member, index});
}

spirv::MemoryAccessAttr ProgramInterface::getAccess(Value pointer) const {
  auto type = cast<spirv::PointerType>(pointer.getType());
  if (!hasVulkanMemoryModel() ||
      type.getStorageClass() != StorageClass::Workgroup)
    return {};
  return spirv::MemoryAccessAttr::get(type.getContext(),
                                      spirv::MemoryAccess::NonPrivatePointer);
}

void ProgramInterface::finish() {
  auto b = OpBuilder::atBlockEnd(module.getBody());
  // A store through one view of a buffer must be seen through its others.
  for (auto &[key, view] : views)
    if (view.start && !view.variable->hasAttr("non_writable") &&
        llvm::count(llvm::make_first_range(llvm::make_first_range(views)),
                    key.first) > 1)
      view.variable->setAttr("aliased", b.getUnitAttr());

  SmallVector<Attribute> inputs;
  for (auto variable : module.getOps<spirv::GlobalVariableOp>())
    if (variable.storageClass() == StorageClass::Input)
      inputs.push_back(SymbolRefAttr::get(variable));
  Location loc = function.getLoc();
  spirv::EntryPointOp::create(b, loc, spirv::ExecutionModel::GLCompute,
                              function, inputs);
  auto threads = static_cast<int32_t>(program.getThreads());
  spirv::ExecutionModeOp::create(b, loc, function,
                                 spirv::ExecutionMode::LocalSize,
                                 ArrayRef<int32_t>{threads, 1, 1});
}

int64_t llm::getSharedBytes(spirv::ModuleOp module) {
  int64_t bytes = 0;
  for (auto variable : module.getOps<spirv::GlobalVariableOp>()) {
    auto pointer = cast<spirv::PointerType>(variable.getType());
    auto array = dyn_cast<spirv::ArrayType>(pointer.getPointeeType());
    if (!array || pointer.getStorageClass() != StorageClass::Workgroup)
      continue;
    int64_t size = array.getNumElements();
    bytes += llvm::alignToPowerOf2(size * getBytes(array.getElementType()), 4);
  }
  return bytes;
}
