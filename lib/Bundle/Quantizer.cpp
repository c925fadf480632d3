//===- Quantizer.cpp - Running llm.quantize while compiling ---------------===//

#include "Quantizer.h"

#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Target/Machine.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;

Quantizer::Quantizer() = default;
Quantizer::~Quantizer() = default;

/// The type of the function that makes one panel of `type`.
static FunctionType getSignature(Type element, QuantizedType type) {
  MLIRContext *context = type.getContext();
  int64_t rows = PanelLayout::kRows, columns = type.getColumns();
  Type input = RankedTensorType::get({rows, columns}, element);
  Type output = QuantizedType::get(context, rows, columns, type.getScheme());
  return FunctionType::get(context, input, output);
}

static std::string getFunctionName(size_t index) {
  return "quantize" + std::to_string(index);
}

void Quantizer::request(Type element, QuantizedType type) {
  entries.try_emplace(getSignature(element, type));
}

LlmEntry Quantizer::lookup(Type element, QuantizedType type) const {
  return entries.lookup(getSignature(element, type));
}

Error Quantizer::compile() {
  if (entries.empty())
    return Error::success();
  MLIRContext *context = entries.front().first.getContext();
  context->loadDialect<func::FuncDialect>();
  ImplicitLocOpBuilder builder(
      NameLoc::get(StringAttr::get(context, "quantizer")), context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getLoc());
  for (auto [index, type] : llvm::enumerate(entries.keys())) {
    builder.setInsertionPointToEnd(module->getBody());
    auto function = func::FuncOp::create(builder, getFunctionName(index), type);
    builder.setInsertionPointToStart(function.addEntryBlock());
    Value panel =
        QuantizeOp::create(builder, type.getResult(0), function.getArgument(0));
    func::ReturnOp::create(builder, panel);
  }

  // This process runs the code, whatever the bundle's `llm.target` says.
  MachineAttr process;
  if (Error error = getProcessMachine(context).moveInto(process))
    return error;
  LLMDialect::TargetAttrHelper(context).setAttr(
      *module, TargetAttr::get(context, process, process, "cpu", GPUAttr()));
  PassManager passes(context);
  buildLowerToCPUPipeline(passes);
  if (failed(passes.run(*module)))
    return llvm::createStringError("cannot compile the weights' quantizer");
  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  if (Error error = emitObject(*module, stream))
    return error;

  if (Error error = llvm::orc::LLJITBuilder().create().moveInto(jit))
    return error;
  if (Error error =
          jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return error;
  for (auto [index, entry] : llvm::enumerate(entries.values())) {
    auto address = jit->lookup("llm_entry_" + getFunctionName(index));
    if (!address)
      return address.takeError();
    entry = address->toPtr<LlmEntry>();
  }
  return Error::success();
}

namespace {
/// The runtime of one call, which stays on the calling thread.
struct Services : LlmServices {
  Services() : LlmServices() {
    parallelFor = [](const LlmServices *, LlmTask task, void *closure,
                     int64_t count) {
      if (count > 0)
        task(closure, 0, count);
    };
    allocate = [](const LlmServices *self, int64_t bytes) {
      return static_cast<const Services *>(self)->arena.Allocate(bytes, 64);
    };
    release = [](const LlmServices *, void *) {};
    // A quantizer has static sizes and no indices, so it has no check to fail.
    fail = [](const LlmServices *, const char *message) {
      llvm::reportFatalInternalError(message);
    };
  }

  mutable llvm::BumpPtrAllocator arena;
};
} // namespace

void Quantizer::run(LlmEntry entry, char *rows, int64_t columns,
                    MutableArrayRef<char> panel) {
  Services services;
  LlmBuffer input{rows, {PanelLayout::kRows, columns}}, output{};
  entry(&services, &input, &output);
  std::memcpy(panel.data(), output.data, panel.size());
}
