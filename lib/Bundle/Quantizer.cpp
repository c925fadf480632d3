//===- Quantizer.cpp - Running llm.quantize while compiling ---------------===//

#include "Quantizer.h"

#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Target/Machine.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;

Quantizer::Quantizer() = default;
Quantizer::~Quantizer() = default;

static constexpr int64_t kRows = PanelLayout::kRows;

static QuantizedType getPanelType(QuantizedType type) {
  return QuantizedType::get(type.getContext(), kRows, type.getColumns(),
                            type.getScheme());
}

Quantizer::Recipe Quantizer::Recipe::quantize(QuantizedType type, Type element,
                                              Type balance) {
  Builder b(type.getContext());
  SmallVector<Type> inputs{
      RankedTensorType::get({kRows, type.getColumns()}, element)};
  if (type.getScheme().getRule() == QuantRule::TensorMax)
    inputs.push_back(RankedTensorType::get(1, b.getF32Type()));
  if (balance)
    inputs.push_back(RankedTensorType::get(type.getColumns(), balance));
  return {b.getFunctionType(inputs, getPanelType(type))};
}

Quantizer::Recipe Quantizer::Recipe::assemble(QuantizedType type,
                                              SmallVector<Type> elements,
                                              int64_t scaleWidth) {
  Builder b(type.getContext());
  QuantizedType panel = getPanelType(type);
  if (isa<FloatType>(elements[0]))
    elements[0] = b.getI8Type();
  SmallVector<Type> inputs;
  for (auto [shape, element] : llvm::zip_equal(
           panel.getOperandShapes(elements[0], {1, scaleWidth}), elements))
    inputs.push_back(RankedTensorType::get(shape, element));
  return {b.getFunctionType(inputs, panel), scaleWidth};
}

static Value buildPanel(TensorBuilder &b, QuantizedType type, ValueRange inputs,
                        int64_t scaleWidth) {
  if (scaleWidth)
    return AssembleOp::create(b, type, inputs[0], inputs[1],
                              inputs.drop_front(2),
                              ArrayRef<int64_t>{1, scaleWidth});
  SchemeAttr scheme = type.getScheme();
  if (scheme.getRule() != QuantRule::TensorMax) {
    Value rows = inputs[0];
    if (inputs.size() > 1)
      rows = multiplyByBalance(b, rows, inputs[1]);
    return QuantizeOp::create(b, type, rows);
  }

  // `llm.quantize` would take the peak of the panel alone.
  Value peak = b.extract(inputs[1], {b.index(0)});
  auto bytes = RankedTensorType::get({kRows, type.getColumns()}, b.getI8Type());
  Value codes = b.generic(
      {{inputs[0], {0, 1}}}, {b.empty(bytes), {0, 1}}, [&](ArrayRef<Expr> x) {
        return computeCode(scheme, x[0].toF32(), b.wrap(peak));
      });
  Value scale = tensor::FromElementsOp::create(
      b, Value(computeScale(scheme, b.wrap(peak))));
  return AssembleOp::create(b, type, codes, scale,
                            ArrayRef<int64_t>{kRows, type.getColumns()});
}

static std::string getFunctionName(size_t index) {
  return "quantize" + std::to_string(index);
}

Error Quantizer::compile() {
  if (entries.empty())
    return Error::success();
  MLIRContext *context = entries.front().first.first.getContext();
  context->loadDialect<func::FuncDialect, linalg::LinalgDialect,
                       math::MathDialect>();
  TensorBuilder builder(NameLoc::get(StringAttr::get(context, "quantizer")),
                        context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getLoc());
  for (auto [index, recipe] : llvm::enumerate(entries.keys())) {
    auto [type, scaleWidth] = recipe;
    builder.setInsertionPointToEnd(module->getBody());
    auto function = func::FuncOp::create(builder, getFunctionName(index), type);
    builder.setInsertionPointToStart(function.addEntryBlock());
    Value panel = buildPanel(builder, cast<QuantizedType>(type.getResult(0)),
                             function.getArguments(), scaleWidth);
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

void Quantizer::run(Recipe recipe, ArrayRef<void *> inputs,
                    MutableArrayRef<char> panel) const {
  SmallVector<LlmBuffer, 2> buffers;
  for (auto [data, type] : llvm::zip(inputs, recipe.signature.getInputs())) {
    buffers.push_back({data, {}});
    llvm::copy(cast<ShapedType>(type).getShape(), buffers.back().shape);
  }
  Services services;
  LlmBuffer output{};
  LlmEntry entry = entries.lookup({recipe.signature, recipe.scaleWidth});
  entry(&services, buffers.data(), &output);
  std::memcpy(panel.data(), output.data, panel.size());
}
