//===- LinkRuntime.cpp - Generated code's side of llm/abi.h ---------------===//

#include "LinkRuntime.h"

#include "LLMDialect/IR/Variants.h"
#include "LLMDialect/Transforms/Marks.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// The fields of `LlmServices`.
enum Service : uint8_t {
  ParallelFor,
  Allocate,
  Release,
  Fail,
  Weights,
  AllocateOnDevice,
  Copy,
  Clear,
  Launch,
  RunningVariant,
  Mark
};

/// Both structures of the interface are arrays of 64-bit words.
class ABIBuilder : public ImplicitLocOpBuilder {
public:
  /// The words of an `LlmBuffer`: its data and then its shape.
  static constexpr int64_t kBufferWords = 9;

  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Type getPointerType() { return getType<LLVM::LLVMPointerType>(); }
  Type getVoidType() { return getType<LLVM::LLVMVoidType>(); }
  Value getWord(int64_t value) {
    return LLVM::ConstantOp::create(*this, getI64Type(), value);
  }

  Value locate(Value base, int64_t word) {
    return LLVM::GEPOp::create(
        *this, getPointerType(), getI64Type(), base,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(word)});
  }
  Value load(Type type, Value base, int64_t word) {
    return LLVM::LoadOp::create(*this, type, locate(base, word));
  }
  void store(Value value, Value base, int64_t word) {
    LLVM::StoreOp::create(*this, value, locate(base, word));
  }
  Value extract(Value aggregate, ArrayRef<int64_t> position) {
    return LLVM::ExtractValueOp::create(*this, aggregate, position);
  }

  LLVM::CallOp callService(Value services, Service service,
                           ValueRange arguments) {
    SmallVector<Value> operands{load(getPointerType(), services, service),
                                services};
    llvm::append_range(operands, arguments);
    auto type = LLVM::LLVMFunctionType::get(
        service == Allocate || service == AllocateOnDevice ? getPointerType()
                                                           : getVoidType(),
        llvm::to_vector(ValueRange(operands).drop_front().getTypes()));
    return LLVM::CallOp::create(*this, type, operands);
  }

  /// Starts a function that returns nothing, and goes into its body.
  LLVM::LLVMFuncOp startFunction(const Twine &name, ArrayRef<Type> inputs,
                                 LLVM::Linkage linkage) {
    auto function = LLVM::LLVMFuncOp::create(
        *this, name.str(), LLVM::LLVMFunctionType::get(getVoidType(), inputs),
        linkage);
    setInsertionPointToStart(function.addEntryBlock(*this));
    setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));
    return function;
  }
};
} // namespace

/// Replaces a call of `llm.tasks` function with `parallelFor`. The arguments
/// after the range travel in a closure on the caller's stack.
static void dispatchTasks(LLVM::CallOp call, LLVM::LLVMFuncOp tasks,
                          Value services, SymbolTable &symbols) {
  ABIBuilder b(call.getLoc(), tasks);
  ValueRange captures = call.getArgOperands().drop_front(2);
  auto closureType = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(captures.getTypes()));
  auto locate = [&](Value closure, size_t field) -> Value {
    return LLVM::GEPOp::create(
        b, b.getPointerType(), closureType, closure,
        ArrayRef<LLVM::GEPArg>{0, static_cast<int32_t>(field)});
  };

  auto task =
      b.startFunction(tasks.getName() + ".run",
                      {b.getPointerType(), b.getI64Type(), b.getI64Type()},
                      LLVM::Linkage::Internal);
  symbols.insert(task);
  SmallVector<Value> arguments{task.getArgument(1), task.getArgument(2)};
  for (auto [i, type] : llvm::enumerate(captures.getTypes()))
    arguments.push_back(
        LLVM::LoadOp::create(b, type, locate(task.getArgument(0), i)));
  // Inlined at once, its code is optimized only once.
  LLVM::CallOp::create(b, tasks, arguments).setAlwaysInline(true);

  b.setInsertionPointToStart(&call->getParentRegion()->front());
  Value closure =
      LLVM::AllocaOp::create(b, b.getPointerType(), closureType, b.getWord(1));
  b.setInsertionPoint(call);
  for (auto [i, capture] : llvm::enumerate(captures))
    LLVM::StoreOp::create(b, capture, locate(closure, i));
  b.callService(
      services, ParallelFor,
      {LLVM::AddressOfOp::create(b, task), closure, call.getArgOperands()[1]});
  call.erase();
}

/// Gives `mark`, which already takes the services, a body that calls the
/// service if there is one. One shared test keeps its callers small.
static void defineMark(LLVM::LLVMFuncOp mark) {
  auto b = ABIBuilder(mark.getLoc(), mark.getContext());
  Block *entry = &mark.front();
  Value services = entry->getArguments().back();
  Block *profiled = b.createBlock(&mark.getBody(), mark.end());
  b.callService(services, Mark, entry->getArguments().drop_back());
  LLVM::ReturnOp::create(b, ValueRange());
  Block *plain = b.createBlock(&mark.getBody(), mark.end());
  LLVM::ReturnOp::create(b, ValueRange());

  b.setInsertionPointToEnd(entry);
  Value isSet = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne,
                                     b.load(b.getI64Type(), services, Mark),
                                     b.getWord(0));
  LLVM::CondBrOp::create(b, isSet, profiled, plain);
}

static LogicalResult linkCall(LLVM::CallOp call, SymbolTable &symbols) {
  if (!call.getCallee())
    return call.emitError("generated code cannot make indirect calls");
  Value services =
      call->getParentOfType<LLVM::LLVMFuncOp>().getArguments().back();
  auto callee = symbols.lookup<LLVM::LLVMFuncOp>(*call.getCallee());
  if (!callee.isExternal()) {
    call.getCalleeOperandsMutable().append(services);
    call.removeArgAttrsAttr();
    if (callee->hasAttr(LLMDialect::TasksAttrHelper::getNameStr()) &&
        matchPattern(call.getArgOperands()[0], m_Zero()))
      dispatchTasks(call, callee, services, symbols);
    return success();
  }

  if (callee.getName() == kVariantFunction) {
    ABIBuilder b(call.getLoc(), call);
    call.getResult().replaceAllUsesWith(
        b.load(b.getI64Type(), services, RunningVariant));
    call.erase();
    return success();
  }

  auto service = llvm::StringSwitch<std::optional<Service>>(callee.getName())
                     .Case(kAllocateFunction, Allocate)
                     .Case(kReleaseFunction, Release)
                     .Case(kFailFunction, Fail)
                     .Case(kAllocateOnDeviceFunction, AllocateOnDevice)
                     .Case(kCopyFunction, Copy)
                     .Case(kClearFunction, Clear)
                     .Case(kLaunchFunction, Launch)
                     .Default(std::nullopt);
  if (!service)
    return emitError(call.getLoc(), "'")
           << callee.getName()
           << "' has no body, and generated code links with no library";
  ABIBuilder b(call.getLoc(), call);
  call->replaceAllUsesWith(
      b.callService(services, *service, call.getArgOperands()));
  call.erase();
  return success();
}

/// A size of the dense memref that the `LlmBuffer` at `buffer` describes.
static Value loadSize(ABIBuilder &b, MemRefType type, Value buffer,
                      int64_t axis) {
  return type.isDynamicDim(axis) ? b.load(b.getI64Type(), buffer, 1 + axis)
                                 : b.getWord(type.getDimSize(axis));
}

static Value loadField(ABIBuilder &b, MemRefType type, Value buffer,
                       BufferField field) {
  if (field.kind == BufferField::Offset)
    return b.getWord(0);
  if (field.kind == BufferField::Size)
    return loadSize(b, type, buffer, field.axis);
  Value stride = b.getWord(1);
  for (int64_t axis = field.axis + 1; axis < type.getRank(); ++axis)
    stride = LLVM::MulOp::create(b, stride, loadSize(b, type, buffer, axis));
  return stride;
}

/// Loads the address of a weight where it is used. As arguments, hundreds of
/// them would be live at once, which is slow to compile.
static void loadAtUses(BlockArgument address, int64_t weight) {
  Value services = address.getOwner()->getArguments().back();
  for (OpOperand &use : llvm::make_early_inc_range(address.getUses())) {
    ABIBuilder b(use.getOwner()->getLoc(), use.getOwner());
    Type pointer = b.getPointerType();
    use.set(b.load(pointer, b.load(pointer, services, Weights), weight));
  }
}

static void copyBuffer(ABIBuilder &b, MemRefType type, Value input,
                       Value output) {
  b.store(b.load(b.getPointerType(), input, 0), output, 0);
  for (int64_t axis = 0; axis < type.getRank(); ++axis)
    b.store(loadSize(b, type, input, axis), output, 1 + axis);
}

static void storeResult(ABIBuilder &b, Type type, Value result, Value services,
                        Value output) {
  // The fields of a memref descriptor.
  constexpr int64_t kData = 1, kSizes = 3;
  if (auto memref = dyn_cast<MemRefType>(type)) {
    b.store(b.extract(result, kData), output, 0);
    for (int64_t axis = 0; axis < memref.getRank(); ++axis)
      b.store(b.extract(result, {kSizes, axis}), output, 1 + axis);
    return;
  }
  Value data = b.callService(services, Allocate, b.getWord(8)).getResult();
  b.store(result, data, 0);
  b.store(data, output, 0);
}

static void addEntryPoint(const EntryPoint &entry, LLVM::LLVMFuncOp body) {
  ABIBuilder b(body.getLoc(), body);
  Type pointer = b.getPointerType();
  auto wrapper =
      b.startFunction("llm_entry_" + entry.symbol.getValue(),
                      {pointer, pointer, pointer}, LLVM::Linkage::External);
  for (StringRef name : {LLMDialect::EntryAttrHelper::getNameStr(),
                         LLMDialect::ModelAttrHelper::getNameStr()})
    if (Attribute attr = body->removeAttr(name))
      wrapper->setAttr(name, attr);
  Value services = wrapper.getArgument(0);

  SmallVector<Value> arguments, buffers;
  int64_t inputs = 0;
  Value weights = b.load(pointer, services, Weights);
  for (auto [type, weight] :
       llvm::zip_equal(entry.type.getInputs(), entry.weights)) {
    Value buffer = buffers.emplace_back(
        weight ? b.locate(weights, *weight)
               : b.locate(wrapper.getArgument(1),
                          inputs++ * ABIBuilder::kBufferWords));
    Value data = b.load(pointer, buffer, 0);
    BlockArgument parameter = body.getArgument(arguments.size());
    auto memref = dyn_cast<MemRefType>(type);
    arguments.push_back(memref ? data : b.load(parameter.getType(), data, 0));
    if (!memref)
      continue;
    if (weight && entry.isOutermost)
      loadAtUses(parameter, *weight);
    for (BufferField field : getPassedFields(memref))
      arguments.push_back(loadField(b, memref, buffer, field));
  }
  arguments.push_back(services);
  auto call = LLVM::CallOp::create(b, body, arguments);

  int64_t returned = 0;
  bool isSingle = llvm::count(entry.sameAs, std::nullopt) == 1;
  for (auto [i, type, same] :
       llvm::enumerate(entry.type.getResults(), entry.sameAs)) {
    Value output = b.locate(wrapper.getArgument(2),
                            static_cast<int64_t>(i) * ABIBuilder::kBufferWords);
    if (same)
      copyBuffer(b, cast<MemRefType>(type), buffers[*same], output);
    else
      storeResult(b, type,
                  isSingle ? call.getResult()
                           : b.extract(call.getResult(), returned++),
                  services, output);
  }
}

LogicalResult llm::linkRuntime(ModuleOp module, ArrayRef<EntryPoint> entries) {
  SymbolTable symbols(module);
  Type pointer = LLVM::LLVMPointerType::get(module.getContext());
  auto functions = llvm::to_vector(module.getOps<LLVM::LLVMFuncOp>());
  auto mark = symbols.lookup<LLVM::LLVMFuncOp>(kMarkFunction);
  if (mark && !mark.isExternal())
    return mark.emitOpError("has a name that is reserved");
  if (mark) {
    OpBuilder b(mark);
    mark.addEntryBlock(b);
  }
  SmallVector<LLVM::CallOp> calls;
  for (LLVM::LLVMFuncOp function : functions) {
    if (function.isExternal())
      continue;
    function.walk([&](LLVM::CallOp call) { calls.push_back(call); });
    function.removeArgAttrsAttr();
    function.front().addArgument(pointer, function.getLoc());
    function.setFunctionType(LLVM::LLVMFunctionType::get(
        function.getFunctionType().getReturnType(),
        llvm::to_vector(function.front().getArgumentTypes())));
    function.setLinkage(LLVM::Linkage::Internal);
    // Inlining kernels would make compile time grow with a model's depth.
    if (!function->hasAttr(LLMDialect::TasksAttrHelper::getNameStr()) &&
        !function->hasAttr(LLMDialect::EntryAttrHelper::getNameStr()))
      function.setNoInline(!function.getAlwaysInline());
  }
  if (mark)
    defineMark(mark);
  for (LLVM::CallOp call : calls)
    if (failed(linkCall(call, symbols)))
      return failure();
  for (const EntryPoint &entry : entries) {
    auto body = symbols.lookup<LLVM::LLVMFuncOp>(entry.symbol);
    addEntryPoint(entry, body);
  }

  for (LLVM::LLVMFuncOp function : functions) {
    if (function.isExternal()) {
      function.erase();
      continue;
    }
    // A user's function may be called `memcpy`, or like an entry point.
    std::string name = ("function." + function.getName()).str();
    if (!function.getName().contains('.') &&
        failed(symbols.rename(function, name)))
      return function.emitOpError("cannot be renamed to ") << name;
  }
  return success();
}
