//===- KernelBuilder.cpp - Loops and memory for schedules -----------------===//

#include "KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;

static int64_t getLanes(Expr value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getNumElements() : kScalar;
}

static SmallVector<Value> toValues(ArrayRef<Expr> exprs) {
  return {exprs.begin(), exprs.end()};
}

static MemRefType getFlatType(Type element) {
  return MemRefType::get(ShapedType::kDynamic, element);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// LLVM packs the lanes of an i1 vector into bits, but not an array's elements.
static bool isVectorLayoutDense(Type element) {
  return element.isIndex() ||
         (element.getIntOrFloatBitWidth() >= 8 &&
          llvm::isPowerOf2_32(element.getIntOrFloatBitWidth()));
}

Expr Pointer::load(int64_t lanes) const {
  ImplicitLocOpBuilder &b = offset.getBuilder();
  if (lanes == kScalar)
    return {b, memref::LoadOp::create(b, buffer, Value(offset))};
  if (!isVectorLayoutDense(getElementType()))
    return gatherLanes(lanes,
                       [&](int64_t lane) { return (*this + lane).load(); });
  auto type = VectorType::get(lanes, getElementType());
  return {b, vector::LoadOp::create(b, type, buffer, Value(offset))};
}

void Pointer::store(Expr value) const {
  ImplicitLocOpBuilder &b = offset.getBuilder();
  Value converted = value.to(getElementType());
  if (getLanes(value) == kScalar)
    memref::StoreOp::create(b, converted, buffer, ValueRange{offset});
  else if (isVectorLayoutDense(getElementType()))
    vector::StoreOp::create(b, converted, buffer, ValueRange{offset});
  else
    for (int64_t lane = 0; lane < getLanes(value); ++lane)
      (*this + lane).store(extractLane(value, lane));
}

Expr Pointer::loadAs(Type element, int64_t lanes) const {
  if (lanes == kScalar)
    return extractLane(loadAs(element, 1), 0);
  return load(lanes * element.getIntOrFloatBitWidth() / 8).bitcast(element);
}

void Pointer::storeBytes(Expr value) const {
  if (getLanes(value) == kScalar)
    value = gatherLanes(1, [&](int64_t) { return value; });
  store(value.bitcast(getElementType()));
}

void Pointer::prefetch() const {
  memref::PrefetchOp::create(offset.getBuilder(), buffer, Value(offset),
                             /*isWrite=*/false, /*localityHint=*/3U,
                             /*isDataCache=*/true);
}

Pointer View::at(ArrayRef<Expr> indices) const {
  Pointer pointer = base;
  for (auto [axis, index] : llvm::enumerate(indices))
    pointer = pointer +
              (axis == 0 && origin ? index - origin : index) * strides[axis];
  return pointer;
}

Pointer KernelBuilder::allocateLocal(Type element, int64_t count) {
  localBytes += count * DataLayout().getTypeSize(element).getFixedValue();
  Value buffer = memref::AllocaOp::create(
      *this, MemRefType::get(count, element), getI64IntegerAttr(64));
  return {memref::CastOp::create(*this, getFlatType(element), buffer),
          index(0)};
}

Pointer KernelBuilder::allocateShared(Type element, Operand count) {
  return {memref::AllocOp::create(*this, getFlatType(element),
                                  ValueRange{index(count)}),
          index(0)};
}

View KernelBuilder::getDenseView(ArrayRef<Expr> sizes,
                                 function_ref<Pointer(Expr)> allocate) {
  Exprs strides(sizes.size());
  Expr count = index(1);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = count;
    count = count * sizes[axis];
  }
  return {allocate(count), Exprs(sizes), strides};
}

void KernelBuilder::bind(Value value, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  Exprs sizes =
      llvm::map_to_vector(llvm::seq(type.getRank()), [&](int64_t axis) {
        return wrap(createOrFold<memref::DimOp>(buffer, axis));
      });
  auto flatten = [&](Expr count) -> Pointer {
    Value flat = memref::ReinterpretCastOp::create(
        *this, getFlatType(type.getElementType()), buffer, getIndexAttr(0),
        ArrayRef<OpFoldResult>{Value(count)},
        ArrayRef<OpFoldResult>{getIndexAttr(1)});
    return {flat, index(0)};
  };
  bind(value, getDenseView(sizes, flatten));
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

KernelBuilder::KernelBuilder(Location loc, Block *body, MachineAttr cpu)
    : ImplicitLocOpBuilder(loc, loc.getContext()), cpu(cpu) {
  setInsertionPointToStart(body);
}

Exprs KernelBuilder::wrapAll(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return wrap(value); });
}

Expr KernelBuilder::index(Operand operand) {
  return operand.expr ? operand.expr
                      : Expr::constant(*this, getIndexType(), operand.number);
}

Expr KernelBuilder::splat(double number, int64_t lanes) {
  Type type = getF32Type();
  return Expr::constant(
      *this, lanes == kScalar ? type : VectorType::get(lanes, type), number);
}

void KernelBuilder::loop(Operand begin, Operand end, Operand step,
                         function_ref<void(Expr)> body) {
  loop(begin, end, step, {}, [&](Expr counter, const Exprs &) {
    body(counter);
    return Exprs();
  });
}

Exprs KernelBuilder::loop(Operand begin, Operand end, Operand step,
                          ArrayRef<Expr> initial,
                          function_ref<Exprs(Expr, Exprs)> body) {

  Exprs bounds{index(begin), index(end), index(step)};
  // The body is built once the loop is in place, since it may look outwards.
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2],
                               toValues(initial),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Exprs next =
      body(wrap(op.getInductionVar()), wrapAll(op.getRegionIterArgs()));
  scf::YieldOp::create(*this, toValues(next));
  return wrapAll(op.getResults());
}

Exprs KernelBuilder::unrolledLoop(Operand begin, Operand end, int64_t step,
                                  ArrayRef<Expr> initial,
                                  function_ref<Exprs(Expr, Exprs)> body) {
  constexpr int64_t kFactor = 4;
  Expr split = end - (index(end) - begin) % (kFactor * step);
  Exprs carried = loop(begin, split, kFactor * step, initial,
                       [&](Expr counter, Exprs values) {
                         for (int64_t i = 0; i < kFactor; ++i)
                           values = body(counter + i * step, values);
                         return values;
                       });
  return loop(split, end, step, carried, body);
}

void KernelBuilder::forRange(Expr begin, Expr end, int64_t size,
                             function_ref<void(Expr, int64_t)> body) {
  bool isWhole = ShapedType::isStatic(size) && size % kLanes == 0;
  Expr split = isWhole ? end : end - end % kLanes;
  loop(begin, split, kLanes, [&](Expr offset) { body(offset, kLanes); });
  if (!isWhole)
    loop(split, end, 1, [&](Expr offset) { body(offset, kScalar); });
}

void KernelBuilder::forVectors(int64_t count, int64_t lanes,
                               function_ref<void(Expr, int64_t)> body) {
  int64_t rest = count % lanes;
  if (count >= lanes)
    loop(0, count - rest, lanes, [&](Expr offset) { body(offset, lanes); });
  if (rest)
    body(index(count - rest), rest);
}

void KernelBuilder::parallel(Operand count, function_ref<void(Expr)> body) {
  Value zero = index(0), end = index(count), one = index(1);
  auto loop = scf::ParallelOp::create(*this, zero, end, one);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body(wrap(loop.getInductionVars().front()));
}

void KernelBuilder::parallel(Operand count, Operand grain,
                             function_ref<void(Expr)> body) {
  parallel(ceilDiv(index(count), grain), [&](Expr task) {
    Expr first = task * grain;
    loop(first, minimum(first + grain, count), 1, body);
  });
}

void KernelBuilder::branch(Expr condition, function_ref<void()> ifTrue,
                           function_ref<void()> ifFalse) {
  auto op = scf::IfOp::create(*this, condition, static_cast<bool>(ifFalse));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  ifTrue();
  if (ifFalse) {
    setInsertionPointToStart(op.elseBlock());
    ifFalse();
  }
}

Exprs KernelBuilder::branch(Expr condition, ArrayRef<Expr> values,
                            function_ref<Exprs()> ifTrue) {
  SmallVector<Value> unchanged = toValues(values);
  auto op = scf::IfOp::create(*this, ValueRange(unchanged).getTypes(),
                              condition, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  scf::YieldOp::create(*this, toValues(ifTrue()));
  setInsertionPointToStart(op.elseBlock());
  scf::YieldOp::create(*this, unchanged);
  return wrapAll(op.getResults());
}

void KernelBuilder::repeatWhile(ArrayRef<Expr> values,
                                function_ref<Expr(const Exprs &)> condition,
                                function_ref<Exprs(const Exprs &)> body) {
  SmallVector<Value> initial = toValues(values);
  auto op = scf::WhileOp::create(*this, ValueRange(initial).getTypes(), initial,
                                 nullptr, nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBeforeBody());
  scf::ConditionOp::create(*this, condition(wrapAll(op.getBeforeArguments())),
                           op.getBeforeArguments());
  setInsertionPointToStart(op.getAfterBody());
  scf::YieldOp::create(*this, toValues(body(wrapAll(op.getAfterArguments()))));
}

void KernelBuilder::callShared(
    StringRef name, ArrayRef<Pointer> pointers, ArrayRef<Expr> indices,
    function_ref<void(KernelBuilder &, ArrayRef<Pointer>, ArrayRef<Expr>)>
        buildBody) {
  SmallVector<Value> operands = toValues(indices);
  for (const Pointer &pointer : pointers)
    operands.append({pointer.buffer, pointer.offset});

  auto module = getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<func::FuncOp>(name);
  if (!callee) {
    callee = func::FuncOp::create(getLoc(), name,
                                  getFunctionType(ValueRange(operands), {}));
    callee.setPrivate();
    module.push_back(callee);
    KernelBuilder b(getLoc(), callee.addEntryBlock(), cpu);
    ValueRange arguments = callee.getArguments();
    Exprs innerIndices;
    SmallVector<Pointer> innerPointers;
    for (Value argument : arguments.take_front(indices.size()))
      innerIndices.push_back(b.wrap(argument));
    for (size_t i = indices.size(); i < arguments.size(); i += 2)
      innerPointers.push_back({arguments[i], b.wrap(arguments[i + 1])});
    buildBody(b, innerPointers, innerIndices);
    func::ReturnOp::create(b);
  }
  func::CallOp::create(*this, callee, operands);
}

//===----------------------------------------------------------------------===//
// Lanes
//===----------------------------------------------------------------------===//

Expr llm::extractLane(Expr vector, int64_t lane) {
  if (getLanes(vector) == kScalar)
    return vector;
  return vector.apply<vector::ExtractOp>(lane);
}

Expr llm::sliceLanes(Expr vector, int64_t first, int64_t count) {
  auto mask = llvm::to_vector(llvm::seq(first, first + count));
  return vector.apply<vector::ShuffleOp>(Value(vector), ArrayRef(mask));
}

Expr llm::padLanes(Expr vector, int64_t lanes) {
  auto mask = llvm::to_vector(llvm::seq(getLanes(vector)));
  mask.resize(lanes, getLanes(vector));
  return vector.apply<vector::ShuffleOp>(Value(vector.like(0)), ArrayRef(mask));
}

Expr llm::gatherLanes(int64_t lanes, function_ref<Expr(int64_t)> getLane) {
  if (lanes == kScalar)
    return getLane(0);
  Exprs elements = llvm::map_to_vector(llvm::seq(lanes), getLane);
  ImplicitLocOpBuilder &b = elements.front().getBuilder();
  auto type = VectorType::get(lanes, elements.front().getType());
  return {b, vector::FromElementsOp::create(b, type, toValues(elements))};
}

Expr llm::countLanes(Expr first, int64_t lanes) {
  return first + gatherLanes(lanes, [&](int64_t i) { return first.like(i); });
}

Expr llm::foldLanes(Expr vector, int64_t lanes,
                    function_ref<Expr(Expr, Expr)> combine) {
  int64_t count = getLanes(vector);
  if (count == lanes)
    return vector;
  auto half =
      static_cast<int64_t>(llvm::bit_ceil<uint64_t>(count / lanes)) / 2 * lanes;
  Expr low = sliceLanes(vector, 0, half);
  Expr high = sliceLanes(vector, half, count - half);
  if (count == 2 * half)
    return foldLanes(combine(low, high), lanes, combine);
  low = foldLanes(low, lanes, combine);
  return combine(low, foldLanes(high, lanes, combine));
}

Expr llm::sumLanes(Expr vector) {
  return extractLane(foldLanes(vector, 1, std::plus<Expr>()), 0);
}

Expr llm::maxLanes(Expr vector) {
  return extractLane(
      foldLanes(vector, 1, [](Expr a, Expr b) { return maximum(a, b); }), 0);
}

Expr llm::selectAmong(Expr index, ArrayRef<Expr> values) {
  Expr chosen = values.front();
  for (size_t i = 1; i < values.size(); ++i)
    chosen = select(equal(index, i), values[i], chosen);
  return chosen;
}

Exprs llm::addOuterProduct(Exprs sums, Expr vector,
                           function_ref<Expr(int64_t)> getScalar) {
  for (auto [row, sum] : llvm::enumerate(sums))
    sum = multiplyAdd(getScalar(static_cast<int64_t>(row)), vector, sum);
  return sums;
}
