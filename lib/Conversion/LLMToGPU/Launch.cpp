//===- Launch.cpp - The host's side of a launch ---------------------------===//

#include "Launch.h"

#include "LLMDialect/Numerics/PanelLayout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

/// A window must start at a multiple of this many bytes.
static constexpr int64_t kBufferAlignment = 16;
/// What a driver may add in front of a buffer to align its binding.
static constexpr int64_t kBindingSlack = 256;

View llm::allocateTemporary(KernelBuilder &b, Type element,
                            ArrayRef<Expr> sizes) {
  return b.getDenseView(
      sizes, [&](Expr count) { return b.allocateShared(element, count); });
}

size_t Launch::add(const View &view, Extent extent, bool writes,
                   Expr elements) {
  buffers.push_back({view, extent, writes, nullptr, elements});
  return buffers.size() - 1;
}

void Launch::add(Value tensor, Extent extent, bool writes) {
  for (Buffer &buffer : buffers) {
    if (buffer.tensor != tensor)
      continue;
    if (buffer.extent != extent)
      buffer.extent = Extent::Whole;
    buffer.writes |= writes;
    return;
  }
  KernelBuilder &b = host.b;
  View view = b.getView(tensor);
  if (auto type = dyn_cast<QuantizedType>(tensor.getType())) {
    PanelLayout layout(type);
    view.sizes = {b.index(layout.getPanels()), b.index(layout.getPanelBytes())};
    view.strides = {view.sizes[1], b.index(1)};
  }
  buffers.push_back({view, extent, writes, tensor});
}

void Launch::addOperands(linalg::GenericOp op) {
  for (Value result : op.getResults())
    write(result, Extent::Rows);
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (!op.payloadUsesValueFromOperand(&operand) || !host.b.isBound(value) ||
        value.getDefiningOp<QuantizedMatmulOp>())
      continue;
    ArrayRef<AffineExpr> axes =
        op.getMatchingIndexingMap(&operand).getResults();
    read(value, !axes.empty() && axes[0].isFunctionOfDim(0) ? Extent::Rows
                                                            : Extent::Whole);
  }
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (isa<TensorType>(use->get().getType()))
      read(use->get());
  });
}

/// The most rows that every buffer of that extent can bind at once.
Expr Launch::getWindowSize(Extent extent) {
  auto count = static_cast<int64_t>(buffers.size());
  int64_t bindings = host.gpu.getMaxBuffers();
  int64_t unshared = count <= bindings ? count : bindings - 1;
  Expr size = host.b.index(INT32_MAX);
  int64_t multiple = extent == Extent::Rows ? rowMultiple : 1;
  for (auto [i, buffer] : llvm::enumerate(buffers)) {
    if (buffer.extent != extent)
      continue;
    // Half of a shared binding is left to the buffers that are passed whole.
    int64_t budget = host.gpu.getMaxBufferBytes() - kBindingSlack;
    if (static_cast<int64_t>(i) >= unshared)
      budget /= 2 * (count - unshared);
    Expr rowBytes = buffer.view.strides[0] *
                    DataLayout()
                        .getTypeSize(buffer.view.base.getElementType())
                        .getFixedValue();
    size = minimum(size, budget / maximum(rowBytes, 1));
    int64_t known = getConstantIntValue(Value(rowBytes)).value_or(1);
    multiple = std::max(multiple,
                        kBufferAlignment / std::gcd(known, kBufferAlignment));
  }
  // If even this is too much, the runtime says so.
  return maximum(size / multiple, 1) * multiple;
}

Expr Launch::getTableSize() {
  for (Buffer &buffer : buffers)
    if (buffer.extent == Extent::Table)
      return buffer.view.sizes[0];
  return host.b.index(1);
}

Expr Launch::countTableWindows() {
  Expr size = getTableSize();
  return ceilDiv(size, getWindowSize(Extent::Table));
}

void Launch::run(Expr::Operand numRows,
                 function_ref<Expr(Expr, Expr)> countGroups, Body body) {
  KernelBuilder &b = host.b;
  auto forWindows = [&](Expr size, Extent extent,
                        function_ref<void(Window, Expr)> inner) {
    Expr step = getWindowSize(extent);
    b.loop(0, ceilDiv(size, step), 1, [&](Expr number) {
      Expr first = number * step;
      inner({first, minimum(size - first, step)}, number);
    });
  };
  forWindows(b.index(numRows), Extent::Rows, [&](Window rowWindow, Expr) {
    forWindows(getTableSize(), Extent::Table,
               [&](Window tableWindow, Expr number) {
                 rows = rowWindow;
                 table = tableWindow;
                 tableWindowNumber = number;
                 buildPrograms(body);
                 emitLaunch(countGroups(rows.count, table.count));
               });
  });
}

void Launch::runThreads(Expr::Operand numRows, Expr::Operand numItems,
                        function_ref<void(ProgramBuilder &, Expr, Expr)> body) {
  Expr items = host.b.index(numItems);
  run(
      numRows, [&](Expr rows, Expr) { return ceilDiv(rows * items, threads); },
      [&](ProgramBuilder &p) {
        Window window = p.getRows();
        Expr perRow = p.import(items);
        Expr first = p.getGroup() * threads;
        Expr item = first + p.getThread();
        p.branch(item < window.count * perRow, [&] {
          Expr row = window.first + item / perRow;
          body(p, row, item % perRow);
        });
      });
}

void Launch::buildPrograms(Body body) {
  KernelBuilder &b = host.b;
  alternatives.emplace_back(0, body);
  SmallVector<Type> types;
  SmallVector<bool> writes;
  for (Buffer &buffer : buffers) {
    // The device's `index` is narrower than the one in memory.
    Type element = buffer.view.base.getElementType();
    if (buffer.tensor && isa<QuantizedType>(buffer.tensor.getType()))
      element = b.getI32Type();
    else if (element.isIndex())
      element = b.getI64Type();
    types.push_back(MemRefType::get(ShapedType::kDynamic, element));
    writes.push_back(buffer.writes);
  }

  auto root = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  SmallVector<std::unique_ptr<ProgramBuilder>> programs;
  for (auto &[matrix, build] : alternatives) {
    auto at = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), root.getBody());
    std::string symbol = name + "." + std::to_string(host.programs);
    if (matrix)
      symbol += ".matrix" + std::to_string(matrix);
    at.setInsertionPointToStart(gpu::GPUModuleOp::create(at, symbol).getBody());
    auto function =
        gpu::GPUFuncOp::create(at, "main", b.getFunctionType(types, {}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                      b.getUnitAttr());
    function.setKnownBlockSize(
        ArrayRef<int32_t>{static_cast<int32_t>(threads), 1, 1});
    ProgramBuilder &p = *programs.emplace_back(
        std::make_unique<ProgramBuilder>(*this, function));
    build(p);
    gpu::ReturnOp::create(p);
  }
  // Alternatives take the same arguments, whichever they use.
  for (auto [p, alternative] : llvm::zip_equal(programs, alternatives)) {
    p->declareScalars();
    p->function->getParentOp()->setAttr(
        LLMDialect::ProgramAttrHelper::getNameStr(),
        b.getAttr<ProgramAttr>(
            host.programs, threads, b.getDenseBoolArrayAttr(writes),
            static_cast<int64_t>(scalars.size()), alternative.first));
  }
}

void Launch::emitLaunch(Expr groups) {
  KernelBuilder &b = host.b;
  SmallVector<Value> ranges;
  for (auto &[view, extent, writes, tensor, elements] : buffers) {
    Pointer start = view.base;
    Expr count =
        view.sizes.empty() ? b.index(1) : view.sizes[0] * view.strides[0];
    if (extent == Extent::Address) {
      count = minimum(count, 1);
    } else if (extent != Extent::Whole) {
      Window window = extent == Extent::Rows ? rows : table;
      start = view.at(window.first);
      count = window.count * view.strides[0];
    }
    if (elements)
      count = minimum(count, elements - start.offset);
    ranges.push_back(
        memref::SubViewOp::create(b, start.buffer, ValueRange{start.offset},
                                  ValueRange{count}, ValueRange{b.index(1)}));
  }
  LaunchOp::create(b, host.programs++, groups, ranges, scalars);
}
