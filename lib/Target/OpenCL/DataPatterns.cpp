//===- DataPatterns.cpp - Lanes, memory and threads in OpenCL C -----------===//

#include "Patterns.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::opencl;
using Operands = ArrayRef<Value>;

//===----------------------------------------------------------------------===//
// Lanes
//===----------------------------------------------------------------------===//

/// Some lanes of `held`, which is a scalar or a vector of `type`.
static Values split(SourceBuilder &b, Value held, Type type,
                    ArrayRef<int64_t> lanes) {
  if (getLanes(type) == 1)
    return Values(lanes.size(), held);
  // EmitC names a member only of a variable.
  Value variable = b.create<emitc::VariableOp>(
      emitc::LValueType::get(held.getType()),
      emitc::OpaqueAttr::get(type.getContext(), ""));
  b.create<emitc::AssignOp>(variable, held);
  SourceBuilder scalars = b.withLanes(1);
  Type element = scalars.getType(getScalarName(held.getType()));
  return llvm::map_to_vector<2>(lanes, [&](int64_t lane) {
    // A negative lane is poison.
    std::string name = "s" + llvm::utohexstr(std::max<int64_t>(lane, 0));
    Value value = b.create<emitc::LoadOp>(
        element, b.create<emitc::MemberOp>(emitc::LValueType::get(element),
                                           name, variable));
    return getBits(type) == 1 ? scalars.wrap(value, type) : value;
  });
}

static Values split(SourceBuilder &b, Value held, Type type) {
  return split(b, held, type, llvm::to_vector(llvm::seq(getLanes(type))));
}

static Value join(SourceBuilder &b, Type type, ValueRange elements) {
  if (getBits(type) != 1)
    return b.combine(getHeldType(type), elements);
  Values numbers = llvm::map_to_vector<2>(
      elements, [&](Value bit) { return b.withLanes(1).convert(bit, "uint"); });
  return b.wrap(b.combine(b.getType("uint"), numbers), type);
}

static Value isLane(SourceBuilder &b, Value index, uint64_t lane) {
  return b.withLanes(1).compare(emitc::CmpPredicate::eq, index, b.number(lane));
}

static Value lowerExtract(SourceBuilder &b, vector::ExtractOp op, Operands x) {
  Type type = op.getSourceVectorType();
  if (op.getStaticPosition().empty())
    return x[0];
  if (!op.hasDynamicPosition())
    return split(b, x[0], type, op.getStaticPosition())[0];
  Values lanes = split(b, x[0], type);
  Value result = lanes[0];
  for (size_t lane = 1; lane < lanes.size(); ++lane)
    result = b.select(isLane(b, x[1], lane), lanes[lane], result);
  return result;
}

static Value lowerInsert(SourceBuilder &b, vector::InsertOp op, Operands x) {
  if (op.getStaticPosition().empty())
    return x[0];
  Values lanes = split(b, x[1], op.getType());
  for (auto [i, lane] : llvm::enumerate(lanes))
    if (op.hasDynamicPosition())
      lane = b.select(isLane(b, x[2], i), x[0], lane);
    else if (std::cmp_equal(i, op.getStaticPosition()[0]))
      lane = x[0];
  return join(b, op.getType(), lanes);
}

static Value lowerShuffle(SourceBuilder &b, vector::ShuffleOp op, Operands x) {
  Values lanes = split(b, x[0], op.getV1().getType());
  lanes.append(split(b, x[1], op.getV2().getType()));
  return join(b, op.getType(),
              llvm::map_to_vector(op.getMask(), [&](int64_t lane) {
                return lanes[std::max<int64_t>(lane, 0)];
              }));
}

static void addLanes(Lowerings &lowerings) {
  lowerings.add<vector::ExtractOp>(lowerExtract);
  lowerings.add<vector::InsertOp>(lowerInsert);
  lowerings.add<vector::ShuffleOp>(lowerShuffle);
  lowerings.add<vector::BroadcastOp>([](SourceBuilder &b, auto op, Operands x) {
    return getLanes(op.getSourceType()) == 1 ? join(b, op.getType(), x) : x[0];
  });
  lowerings.add<vector::FromElementsOp>(
      [](SourceBuilder &b, auto op, Operands x) {
        return join(b, op.getType(), x);
      });
  lowerings.add<vector::ToElementsOp>(
      [](SourceBuilder &b, auto op, Operands x) {
        return split(b, x[0], op.getSource().getType());
      });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static Value getElement(SourceBuilder &b, Type type, Value pointer,
                        Value index) {
  return b.create<emitc::SubscriptOp>(emitc::LValueType::get(type), pointer,
                                      ValueRange{index});
}

static Value load(SourceBuilder &b, Type type, Value pointer, Value index,
                  uint64_t alignment = 0) {
  StringRef scalar = getStoredName(type);
  Type stored = b.getType(scalar);
  int64_t lanes = b.getLanes();
  Value value;
  if (lanes > 1) {
    pointer = b.apply<emitc::AddOp>(pointer, index);
    index = b.number(0);
    // `vload` promises a driver only the alignment of an element.
    StringRef name = cast<emitc::OpaqueType>(pointer.getType()).getValue();
    if (name.starts_with("__global") && llvm::isPowerOf2_64(lanes) &&
        std::cmp_greater_equal(alignment, lanes * getStoredBytes(scalar)))
      pointer = b.create<emitc::CastOp>(
          getPointerType(type.getContext(), "__global const", scalar, lanes),
          pointer);
    else
      value = b.call("vload" + Twine(lanes), stored, {index, pointer});
  }
  if (!value)
    value =
        b.create<emitc::LoadOp>(stored, getElement(b, stored, pointer, index));
  return isF32(type) ? value : b.wrap(value, type);
}

/// `x` is the value, the pointer and the index.
static Values store(SourceBuilder &b, Operation *op, Operands x) {
  Type type = op->getOperand(0).getType();
  Value value = isF32(type)
                    ? x[0]
                    : b.convert(b.toUnsigned(x[0], type), getStoredName(type));
  if (b.getLanes() == 1) {
    b.create<emitc::AssignOp>(getElement(b, value.getType(), x[1], x[2]),
                              value);
    return {};
  }
  Value pointer = b.apply<emitc::AddOp>(x[1], x[2]);
  b.create<emitc::CallOpaqueOp>(TypeRange(),
                                "vstore" + std::to_string(b.getLanes()),
                                ValueRange{value, b.number(0), pointer});
  return {};
}

/// The legalizer stores part of a word with these two.
static std::optional<Values> lowerAtomic(SourceBuilder &b,
                                         memref::AtomicRMWOp op, Operands x) {
  bool isAnd = op.getKind() == arith::AtomicRMWKind::andi;
  if (!op.getType().isInteger(32) ||
      (!isAnd && op.getKind() != arith::AtomicRMWKind::ori))
    return std::nullopt;
  return Values{b.call(isAnd ? "atomic_and" : "atomic_or", x[0].getType(),
                       {b.apply<emitc::AddOp>(x[1], x[2]), x[0]})};
}

static void addMemory(Lowerings &lowerings) {
  lowerings.add<memref::LoadOp>([](SourceBuilder &b, auto op, Operands x) {
    return load(b, op.getType(), x[0], x[1]);
  });
  lowerings.add<vector::LoadOp>([](SourceBuilder &b, auto op, Operands x) {
    return load(b, op.getType(), x[0], x[1], op.getAlignment().value_or(0));
  });
  lowerings.add<memref::StoreOp>(store);
  lowerings.add<vector::StoreOp>(store);
  lowerings.add<memref::AtomicRMWOp>(lowerAtomic);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

template <typename OpTy>
static void addQuery(Lowerings &lowerings, StringRef function) {
  lowerings.add<OpTy>([=](SourceBuilder &b, OpTy op, Operands) {
    return b.call(function, b.getType("uint"),
                  b.number(static_cast<uint64_t>(op.getDimension())));
  });
}

void opencl::addDataLowerings(Lowerings &lowerings, bool sharesBuffers) {
  addLanes(lowerings);
  addMemory(lowerings);
  addQuery<gpu::ThreadIdOp>(lowerings, "get_local_id");
  addQuery<gpu::BlockIdOp>(lowerings, "get_group_id");
  lowerings.add<gpu::BarrierOp>([=](SourceBuilder &b, auto, Operands) {
    Value fences = b.literal(
        "uint", sharesBuffers ? "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
                              : "CLK_LOCAL_MEM_FENCE");
    b.create<emitc::CallOpaqueOp>(TypeRange(), "barrier", fences);
    return Values();
  });
  lowerings.add<gpu::ReturnOp>([](SourceBuilder &b, auto, Operands) {
    b.create<emitc::ReturnOp>(Value());
    return Values();
  });
}
