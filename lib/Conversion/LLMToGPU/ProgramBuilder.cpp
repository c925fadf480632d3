//===- ProgramBuilder.cpp - The device's side of a launch -----------------===//

#include "Launch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;

ProgramBuilder::ProgramBuilder(Launch &launch, gpu::GPUFuncOp function)
    : KernelBuilder(function.getLoc(), &function.front(),
                    launch.host.b.getCPU()),
      launch(launch), function(function) {
  for (auto [i, buffer] : llvm::enumerate(launch.buffers)) {
    View view{
        {function.getArgument(i), index(0)}, /*sizes=*/{}, /*strides=*/{}};
    for (Expr stride : buffer.view.strides)
      view.strides.push_back(import(stride));
    if (buffer.tensor && isa<QuantizedType>(buffer.tensor.getType()))
      view.strides[0] = view.strides[0] / 4;
    if (buffer.extent == Extent::Rows || buffer.extent == Extent::Table)
      view.origin =
          (buffer.extent == Extent::Rows ? getRows() : getTable()).first;
    buffers.push_back(view);
    if (buffer.tensor)
      bind(buffer.tensor, view);
  }
}

void ProgramBuilder::declareScalars() {
  SmallVector<Type> types(function.getArgumentTypes());
  while (types.size() < launch.buffers.size() + launch.scalars.size()) {
    function.front().insertArgument(types.size(), getI32Type(), getLoc());
    types.push_back(getI32Type());
  }
  function.setFunctionType(getFunctionType(types, {}));
}

Expr ProgramBuilder::import(Value scalar) {
  if (TypedAttr constant; matchPattern(scalar, m_Constant(&constant)))
    return wrap(arith::ConstantOp::create(*this, constant));

  // A scalar travels as the words of its bits.
  Type type = scalar.getType(), i32 = getI32Type();
  unsigned width = type.isIndex() ? 32 : type.getIntOrFloatBitWidth();
  Type bitsType = getIntegerType(width);
  auto [entry, isNew] = launch.imported.try_emplace(scalar);
  for (unsigned low = 0; isNew && low < width; low += 32) {
    Expr value = launch.host.b.wrap(scalar);
    Expr bits = value.isFloat() ? value.bitcast(bitsType) : value.to(bitsType);
    entry->second.push_back(launch.scalars.size());
    launch.scalars.push_back((bits >> low).to(i32));
  }
  declareScalars();

  auto getWord = [&](size_t word) {
    return wrap(
        function.getArgument(launch.buffers.size() + entry->second[word]));
  };
  Expr bits =
      width <= 32 ? getWord(0).to(bitsType) : getWord(0).zeroExtend(bitsType);
  for (size_t word = 1; word < entry->second.size(); ++word)
    bits = bits | (getWord(word).zeroExtend(bitsType) << 32 * word);
  return isa<FloatType>(type) ? bits.bitcast(type) : bits.to(type);
}

Window ProgramBuilder::getRows() {
  return {import(launch.rows.first), import(launch.rows.count)};
}

Window ProgramBuilder::getTable() {
  return {import(launch.table.first), import(launch.table.count)};
}

Expr ProgramBuilder::getTableWindowNumber() {
  return import(launch.tableWindowNumber);
}

bool ProgramBuilder::hasSubgroups() const {
  return launch.host.gpu.hasFeature("subgroups");
}

Expr ProgramBuilder::getGroup() {
  return wrap(gpu::BlockIdOp::create(*this, gpu::Dimension::x));
}

Expr ProgramBuilder::getThread() {
  return wrap(gpu::ThreadIdOp::create(*this, gpu::Dimension::x));
}

template <typename OpTy>
static Expr query(KernelBuilder &b) {
  return b.wrap(
      OpTy::create(b, b.getIndexType(), /*upper_bound=*/IntegerAttr()));
}

Expr ProgramBuilder::getSubgroup() { return query<gpu::SubgroupIdOp>(*this); }
Expr ProgramBuilder::countSubgroups() {
  return query<gpu::NumSubgroupsOp>(*this);
}

Expr ProgramBuilder::getSummingThread() {
  // No API promises that subgroups are runs of consecutive threads.
  if (!hasSubgroups())
    return getThread();
  Expr size = query<gpu::SubgroupSizeOp>(*this);
  Expr first = getSubgroup() * size;
  return first + query<gpu::LaneIdOp>(*this);
}

void ProgramBuilder::barrier() { gpu::BarrierOp::create(*this); }

Pointer ProgramBuilder::allocateInGroup(Type element, int64_t count) {
  auto space = getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  auto type =
      MemRefType::get(count, element, MemRefLayoutAttrInterface(), space);
  return {function.addWorkgroupAttribution(type, getLoc()), index(0)};
}

std::function<Expr(Expr, Expr)>
ProgramBuilder::sumOverGroup(ArrayRef<Expr> values, int64_t period) {
  constexpr int64_t kMinSubgroup = 4;
  auto count = static_cast<int64_t>(values.size());
  int64_t maxParts = kThreads / (hasSubgroups() ? kMinSubgroup : period);
  Pointer partial = allocateInGroup(getF32Type(), maxParts * period * count);
  auto locate = [=](Expr part, Expr thread, Expr::Operand value) {
    return partial + (part * period + thread % period) * count + value;
  };

  Exprs sums(values);
  Expr thread = getSummingThread();
  Expr parts = index(maxParts), part = thread / period, writes = thread >= 0;
  if (hasSubgroups()) {
    parts = countSubgroups();
    part = getSubgroup();
    writes = query<gpu::LaneIdOp>(*this) < period;
    Expr size = query<gpu::SubgroupSizeOp>(*this).to(getI32Type());
    for (int64_t stride = period; period > 1 && stride < kThreads;
         stride *= 2) {
      for (Expr &sum : sums) {
        Expr offset = size.like(stride);
        auto other = gpu::ShuffleOp::create(*this, sum, offset & (size - 1),
                                            size, gpu::ShuffleMode::XOR);
        sum = sum + select(offset < size, wrap(other.getShuffleResult()), 0);
      }
    }
    if (period == 1)
      for (Expr &sum : sums)
        sum = wrap(gpu::SubgroupReduceOp::create(*this, sum,
                                                 gpu::AllReduceOperation::ADD,
                                                 /*uniform=*/true));
  }
  branch(writes, [&] {
    for (auto [i, sum] : llvm::enumerate(sums))
      locate(part, thread, i).store(sum);
  });
  barrier();

  return [this, parts, locate](Expr thread, Expr value) {
    return loop(0, parts, 1, splat(0, kScalar),
                [&](Expr part, Exprs sum) -> Exprs {
                  return {sum[0] + locate(part, thread, value).load()};
                })[0];
  };
}
