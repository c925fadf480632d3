//===- Patterns.cpp - Where upstream's conversion does not serve ----------===//

#include "Conversion.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::llm;
using spirv::MemorySemantics;
using spirv::Scope;

/// More than that of any of upstream's patterns.
static constexpr unsigned kBenefit = 3;

namespace {
/// Builds what replaces one op.
struct Emitter : ImplicitLocOpBuilder {
  Emitter(Operation *op, ConversionPatternRewriter &rewriter,
          const TypeConverter &converter, ProgramInterface &interface)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), converter(converter),
        interface(interface) {}

  spirv::ConstantOp getWord(int32_t number) {
    return spirv::ConstantOp::create(*this, getI32Type(),
                                     getI32IntegerAttr(number));
  }
  Value getPointer(Value memref, ValueRange indices, int64_t lanes = 1) {
    return indices.size() == 1 ? interface.getPointer(*this, getLoc(), memref,
                                                      indices[0], lanes)
                               : Value();
  }
  /// The lowest bit of `byte`.
  Operation *toBool(Value byte) {
    Value word = spirv::SConvertOp::create(*this, getI32Type(), byte);
    Value one = getWord(1);
    return spirv::IEqualOp::create(
        *this, spirv::BitwiseAndOp::create(*this, word, one), one);
  }
  Value load(Value pointer) {
    return spirv::LoadOp::create(*this, pointer, interface.getAccess(pointer));
  }

  const TypeConverter &converter;
  ProgramInterface &interface;
};
} // namespace

// Each `emit` gives the op that takes the place of its argument, or null.

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static Operation *emit(Emitter &b, memref::LoadOp op,
                       memref::LoadOp::Adaptor adaptor) {
  Value pointer = b.getPointer(op.getMemref(), adaptor.getIndices());
  if (!pointer)
    return nullptr;
  Value value = b.load(pointer);
  return op.getType().isInteger(1) ? b.toBool(value) : value.getDefiningOp();
}

static Operation *emit(Emitter &b, memref::StoreOp op,
                       memref::StoreOp::Adaptor adaptor) {
  Value pointer = b.getPointer(op.getMemref(), adaptor.getIndices());
  if (!pointer)
    return nullptr;
  Value value = adaptor.getValue();
  if (value.getType().isInteger(1)) {
    Value one = b.getWord(1);
    Value word = spirv::SelectOp::create(b, value, one, b.getWord(0));
    value = spirv::SConvertOp::create(b, b.getI8Type(), word);
  }
  return spirv::StoreOp::create(b, pointer, value,
                                b.interface.getAccess(pointer), IntegerAttr());
}

static Operation *emit(Emitter &b, vector::LoadOp op,
                       vector::LoadOp::Adaptor adaptor) {
  VectorType type = op.getVectorType();
  if (type.getShape() != ArrayRef<int64_t>{4} ||
      type.getElementTypeBitWidth() != 32 || op.getAlignment().value_or(0) < 16)
    return nullptr;
  Value pointer = b.getPointer(op.getBase(), adaptor.getIndices(), 4);
  return pointer ? b.load(pointer).getDefiningOp() : nullptr;
}

static Operation *emit(Emitter &b, memref::AtomicRMWOp op,
                       memref::AtomicRMWOp::Adaptor adaptor) {
  Value pointer = b.getPointer(op.getMemref(), adaptor.getIndices());
  if (!pointer || !op.getType().isInteger(32))
    return nullptr;
  Scope scope =
      b.interface.hasVulkanMemoryModel() ? Scope::QueueFamily : Scope::Device;
  auto create = [&]<typename OpTy>(OpTy) -> Operation * {
    return OpTy::create(b, op.getType(), pointer, scope, MemorySemantics::None,
                        adaptor.getValue());
  };
  switch (op.getKind()) {
  case arith::AtomicRMWKind::addi:
    return create(spirv::AtomicIAddOp());
  case arith::AtomicRMWKind::andi:
    return create(spirv::AtomicAndOp());
  case arith::AtomicRMWKind::ori:
    return create(spirv::AtomicOrOp());
  case arith::AtomicRMWKind::xori:
    return create(spirv::AtomicXorOp());
  default:
    return nullptr;
  }
}

static Operation *emit(Emitter &b, gpu::BarrierOp, gpu::BarrierOp::Adaptor) {
  auto semantics =
      MemorySemantics::WorkgroupMemory | MemorySemantics::AcquireRelease;
  if (b.interface.hasVulkanMemoryModel())
    semantics = semantics | MemorySemantics::MakeAvailable |
                MemorySemantics::MakeVisible;
  return spirv::ControlBarrierOp::create(b, Scope::Workgroup, Scope::Workgroup,
                                         semantics);
}

//===----------------------------------------------------------------------===//
// Subgroups
//===----------------------------------------------------------------------===//

/// Upstream's pattern needs the size of a subgroup, which only the device
/// knows.
static Operation *emit(Emitter &b, gpu::ShuffleOp op,
                       gpu::ShuffleOp::Adaptor adaptor) {
  if (op.getMode() != gpu::ShuffleMode::XOR || !op.getValid().use_empty())
    return nullptr;
  return spirv::GroupNonUniformShuffleXorOp::create(
      b, Scope::Subgroup, adaptor.getValue(), adaptor.getOffset());
}

template <typename OpTy>
static std::pair<spirv::ConstantOp, spirv::CooperativeMatrixLayoutKHR>
getStrideAndLayout(Emitter &b, OpTy op) {
  return {b.getWord(op.getLeadDimension().getSExtValue()),
          op.getTranspose().value_or(false)
              ? spirv::CooperativeMatrixLayoutKHR::ColumnMajor
              : spirv::CooperativeMatrixLayoutKHR::RowMajor};
}

static Operation *emit(Emitter &b, gpu::SubgroupMmaLoadMatrixOp op,
                       gpu::SubgroupMmaLoadMatrixOp::Adaptor adaptor) {
  Value pointer = b.getPointer(op.getSrcMemref(), adaptor.getIndices());
  Type type = b.converter.convertType(op.getType());
  if (!pointer || !type)
    return nullptr;
  auto [stride, layout] = getStrideAndLayout(b, op);
  auto load = spirv::KHRCooperativeMatrixLoadOp::create(b, type, pointer,
                                                        stride, layout);
  load.setMemoryOperandAttr(b.interface.getAccess(pointer));
  return load;
}

static Operation *emit(Emitter &b, gpu::SubgroupMmaStoreMatrixOp op,
                       gpu::SubgroupMmaStoreMatrixOp::Adaptor adaptor) {
  Value pointer = b.getPointer(op.getDstMemref(), adaptor.getIndices());
  if (!pointer)
    return nullptr;
  auto [stride, layout] = getStrideAndLayout(b, op);
  auto store = spirv::KHRCooperativeMatrixStoreOp::create(
      b, pointer, adaptor.getSrc(), stride, layout);
  store.setMemoryOperandAttr(b.interface.getAccess(pointer));
  return store;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// A driver may fuse and reorder whatever is not marked.
template <typename Target, typename OpTy>
static Operation *emitFloatOp(Emitter &b, OpTy op, ValueRange operands) {
  Operation *result = Target::create(b, operands[0], operands[1]);
  if (!bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::contract))
    result->setAttr("no_contraction", b.getUnitAttr());
  return result;
}

static Operation *emit(Emitter &b, arith::AddFOp op,
                       arith::AddFOp::Adaptor adaptor) {
  return emitFloatOp<spirv::FAddOp>(b, op, adaptor.getOperands());
}

static Operation *emit(Emitter &b, arith::SubFOp op,
                       arith::SubFOp::Adaptor adaptor) {
  return emitFloatOp<spirv::FSubOp>(b, op, adaptor.getOperands());
}

static Operation *emit(Emitter &b, arith::MulFOp op,
                       arith::MulFOp::Adaptor adaptor) {
  return emitFloatOp<spirv::FMulOp>(b, op, adaptor.getOperands());
}

static Operation *emit(Emitter &b, arith::DivFOp op,
                       arith::DivFOp::Adaptor adaptor) {
  return emitFloatOp<spirv::FDivOp>(b, op, adaptor.getOperands());
}

/// A device may be able to store a narrow type that can have no constants.
static Operation *emit(Emitter &b, arith::ConstantOp op,
                       arith::ConstantOp::Adaptor) {
  Type type = op.getType();
  if (type.isInteger(8) || type.isInteger(16))
    return spirv::SConvertOp::create(
        b, type,
        b.getWord(
            static_cast<int32_t>(cast<IntegerAttr>(op.getValue()).getInt())));
  if (!type.isF16())
    return nullptr;
  float number = cast<FloatAttr>(op.getValue()).getValue().convertToFloat();
  return spirv::FConvertOp::create(
      b, type,
      spirv::ConstantOp::create(b, b.getF32Type(), b.getF32FloatAttr(number)));
}

/// Upstream's pattern would compute on the byte.
static Operation *emit(Emitter &b, arith::TruncIOp op,
                       arith::TruncIOp::Adaptor adaptor) {
  if (!op.getType().isInteger(1) || !op.getIn().getType().isInteger(8))
    return nullptr;
  return b.toBool(adaptor.getIn());
}

/// Vulkan defines the quotients of negative numbers, but not their remainders.
static Operation *emit(Emitter &b, arith::RemSIOp,
                       arith::RemSIOp::Adaptor adaptor) {
  Value lhs = adaptor.getLhs(), rhs = adaptor.getRhs();
  Value quotient = spirv::SDivOp::create(b, lhs, rhs);
  return spirv::ISubOp::create(b, lhs, spirv::IMulOp::create(b, quotient, rhs));
}

static Operation *emit(Emitter &b, math::CtPopOp,
                       math::CtPopOp::Adaptor adaptor) {
  return spirv::BitCountOp::create(b, adaptor.getOperand());
}

/// Before SPIR-V 1.4, vectors are selected only by vectors.
static Operation *emit(Emitter &b, arith::SelectOp,
                       arith::SelectOp::Adaptor adaptor) {
  Value condition = adaptor.getCondition();
  auto type = dyn_cast<VectorType>(adaptor.getTrueValue().getType());
  if (type && !isa<VectorType>(condition.getType()))
    condition = spirv::CompositeConstructOp::create(
        b, type.clone(b.getI1Type()),
        SmallVector<Value>(type.getNumElements(), condition));
  return spirv::SelectOp::create(b, condition, adaptor.getTrueValue(),
                                 adaptor.getFalseValue());
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

namespace {
/// Upstream's pattern leaves the results of a loop that never runs undefined.
/// Carried values live in variables, as the serializer loses the results of a
/// nested `spirv.mlir.loop`.
struct ConvertFor : OpConversionPattern<scf::ForOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(scf::ForOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto variables =
        llvm::map_to_vector(adaptor.getInitArgs(), [&](Value value) -> Value {
          constexpr auto kStorage = spirv::StorageClass::Function;
          return spirv::VariableOp::create(
              b, spirv::PointerType::get(value.getType(), kStorage), kStorage,
              /*initializer=*/nullptr);
        });
    auto store = [&](ValueRange values) {
      for (auto [variable, value] : llvm::zip_equal(variables, values))
        spirv::StoreOp::create(b, variable, value);
    };
    auto load = [&] {
      return llvm::map_to_vector(variables, [&](Value variable) -> Value {
        return spirv::LoadOp::create(b, variable);
      });
    };
    store(adaptor.getInitArgs());
    auto loop = spirv::LoopOp::create(b, spirv::LoopControl::None);
    SmallVector<Value> results = load();

    Region &region = loop.getBody();
    Value first = adaptor.getLowerBound(), end = adaptor.getUpperBound();
    Block *entry = b.createBlock(&region);
    Block *header =
        b.createBlock(&region, region.end(), first.getType(), b.getLoc());
    Block *latch = b.createBlock(&region, region.end());
    Value index = header->getArgument(0);
    Value next = spirv::IAddOp::create(b, index, adaptor.getStep());
    spirv::BranchOp::create(b, header, next);
    Block *merge = b.createBlock(&region, region.end());
    spirv::MergeOp::create(b);
    b.setInsertionPointToEnd(entry);
    spirv::BranchOp::create(b, header, first);

    b.setInsertionPointToStart(op.getBody());
    TypeConverter::SignatureConversion signature(1 + variables.size());
    signature.remapInput(0, index);
    for (auto [i, value] : llvm::enumerate(load()))
      signature.remapInput(1 + i, value);
    Block *body = rewriter.applySignatureConversion(op.getBody(), signature,
                                                    typeConverter);
    rewriter.inlineRegionBefore(op.getRegion(), latch);

    b.setInsertionPointToEnd(header);
    Value goesOn = op.getUnsignedCmp()
                       ? Value(spirv::ULessThanOp::create(b, index, end))
                       : Value(spirv::SLessThanOp::create(b, index, end));
    spirv::BranchConditionalOp::create(b, goesOn, body, ValueRange(), merge,
                                       ValueRange());

    Operation *yield = body->getTerminator();
    SmallVector<Value> yielded;
    if (failed(rewriter.getRemappedValues(yield->getOperands(), yielded)))
      return failure();
    b.setInsertionPointToEnd(body);
    store(yielded);
    spirv::BranchOp::create(b, latch);
    rewriter.eraseOp(yield);
    rewriter.replaceOp(op, results);
    return success();
  }
};

template <typename OpTy>
struct Convert : OpConversionPattern<OpTy> {
  Convert(const TypeConverter &converter, MLIRContext *context,
          ProgramInterface &interface)
      : OpConversionPattern<OpTy>(converter, context, kBenefit),
        interface(interface) {}

  LogicalResult
  matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op, rewriter, *this->getTypeConverter(), interface);
    Operation *replacement = emit(b, op, adaptor);
    if (!replacement)
      return failure();
    // A replacement may lack last results that have no uses.
    SmallVector<Value> results = replacement->getResults();
    results.resize(op->getNumResults());
    rewriter.replaceOp(op, results);
    return success();
  }

  ProgramInterface &interface;
};
} // namespace

void llm::populateProgramPatterns(const TypeConverter &converter,
                                  ProgramInterface &interface,
                                  RewritePatternSet &patterns) {
  patterns.add<ConvertFor>(converter, patterns.getContext(), kBenefit);
  patterns.add<Convert<arith::AddFOp>, Convert<arith::ConstantOp>,
               Convert<arith::DivFOp>, Convert<arith::MulFOp>,
               Convert<arith::RemSIOp>, Convert<arith::SelectOp>,
               Convert<arith::SubFOp>, Convert<arith::TruncIOp>,
               Convert<gpu::BarrierOp>, Convert<gpu::ShuffleOp>,
               Convert<gpu::SubgroupMmaLoadMatrixOp>,
               Convert<gpu::SubgroupMmaStoreMatrixOp>, Convert<math::CtPopOp>,
               Convert<memref::AtomicRMWOp>, Convert<memref::LoadOp>,
               Convert<memref::StoreOp>, Convert<vector::LoadOp>>(
      converter, patterns.getContext(), interface);
}
