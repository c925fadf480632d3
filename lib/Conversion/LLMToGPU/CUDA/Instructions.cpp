//===- Instructions.cpp - NVIDIA's instructions, on Exprs -----------------===//

#include "Instructions.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::cuda;

Chip::Chip(Host host)
    : multiprocessors(host.options.multiprocessors),
      sharedBytes(host.gpu.getMaxSharedBytes()),
      hasFloat8(host.gpu.getComputeCapability() >= 89),
      hasDependentLaunch(host.gpu.getComputeCapability() >= 90),
      hasWarpgroups(host.gpu.getArchitecture() == "sm_90a") {
  // Those of an H100 and of an A100.
  if (multiprocessors == 0)
    multiprocessors = host.gpu.getComputeCapability() >= 90 ? 132 : 108;
}

static Expr getWord(ImplicitLocOpBuilder &b, Expr::Operand number) {
  if (number.expr)
    return number.expr.to(b.getI32Type());
  return Expr::constant(
      b, b.getI32Type(),
      static_cast<int32_t>(static_cast<int64_t>(number.number)));
}

static Expr shuffle(Expr value, int64_t offset, gpu::ShuffleMode mode) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  Expr sent = value.isFloat() ? value : getWord(b, value);
  auto op = gpu::ShuffleOp::create(b, sent, offset, kWarp, mode);
  return Expr(b, op.getShuffleResult()).to(value.getType());
}

Lanes::Lanes(ProgramBuilder &p)
    : thread(p.getThread()), warp(makeUniform(thread / kWarp)),
      lane(thread % kWarp), quad(lane / 4), member(lane % 4) {}

static unsigned getBytes(Type type) {
  return DataLayout().getTypeSize(type).getFixedValue();
}

Exprs cuda::emitPTX(ImplicitLocOpBuilder &b, const Twine &text,
                    ArrayRef<Expr> updated, ArrayRef<Expr> inputs,
                    bool readsUpdated, bool hasEffects) {
  auto getClass = [](Expr value) -> std::string {
    return value.isFloat() ? "f" : value.getType().isInteger(64) ? "l" : "r";
  };
  SmallVector<std::string> constraints;
  SmallVector<Type> types;
  SmallVector<Value> operands(inputs.begin(), inputs.end());
  for (Expr value : updated) {
    constraints.push_back("=" + getClass(value));
    types.push_back(value.getType());
  }
  llvm::append_range(constraints, llvm::map_range(inputs, getClass));
  for (size_t i = 0; readsUpdated && i < updated.size(); ++i) {
    constraints.push_back(std::to_string(i));
    operands.push_back(updated[i]);
  }
  if (hasEffects)
    constraints.push_back("~{memory}");

  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(
      b, TypeRange(types), operands, text.str(), llvm::join(constraints, ","),
      hasEffects, /*is_align_stack=*/false, LLVM::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  Exprs results;
  for (int64_t i = 0; i < std::ssize(updated); ++i)
    results.emplace_back(
        b, updated.size() == 1
               ? op.getRes()
               : LLVM::ExtractValueOp::create(b, op.getRes(), i).getRes());
  return results;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value cuda::toPointer(Expr address) {
  ImplicitLocOpBuilder &b = address.getBuilder();
  bool isShared = address.getType().isIndex();
  auto space =
      isShared ? NVVM::NVVMMemorySpace::Shared : NVVM::NVVMMemorySpace::Global;
  return LLVM::IntToPtrOp::create(
      b, b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space)),
      isShared ? getWord(b, address) : address, /*dereferenceable=*/nullptr);
}

Expr cuda::getAddress(Pointer pointer) {
  ImplicitLocOpBuilder &b = pointer.offset.getBuilder();
  bool isShared = static_cast<bool>(
      cast<MemRefType>(pointer.buffer.getType()).getMemorySpace());
  Expr start(b, AddressOp::create(b, b.getIntegerType(isShared ? 32 : 64),
                                  pointer.buffer));
  return advance(isShared ? start.toIndex() : start, pointer.offset,
                 getBytes(pointer.getElementType()));
}

Expr cuda::allocateBytes(ProgramBuilder &p, int64_t bytes) {
  return getAddress(
      p.allocateInGroup(p.getI32Type(), llvm::divideCeilSigned(bytes, 4)));
}

Expr cuda::advance(Expr address, Expr::Operand count, int64_t stride) {
  Expr wide =
      count.expr ? count.expr.to(address.getType()) : address.like(count);
  return address + wide * stride;
}

Expr cuda::load(Expr address, Type element, int64_t lanes) {
  // Types that the device lacks are legalized in `arith`, and not in `llvm`.
  ImplicitLocOpBuilder &b = address.getBuilder();
  Type type = b.getIntegerType(element.getIntOrFloatBitWidth());
  if (lanes != kScalar)
    type = VectorType::get(lanes, type);
  return Expr(b,
              LLVM::LoadOp::create(b, type, toPointer(address), getBytes(type)))
      .bitcast(element);
}

void cuda::store(Expr address, Expr value) {
  LLVM::StoreOp::create(address.getBuilder(), value, toPointer(address),
                        getBytes(value.getType()));
}

void cuda::alignVectors(ProgramBuilder &p) {
  auto align = [](auto op) {
    op.setAlignment(std::min<int64_t>(getBytes(op.getVectorType()), kChunk));
  };
  p.getBlock()->walk([&](vector::LoadOp op) { align(op); });
  p.getBlock()->walk([&](vector::StoreOp op) { align(op); });
}

void cuda::prefetch(Expr address) {
  ImplicitLocOpBuilder &b = address.getBuilder();
  NVVM::PrefetchOp::create(
      b, b.getAttr<NVVM::PrefetchCacheLevelAttr>(NVVM::PrefetchCacheLevel::L2),
      /*evictPriority=*/nullptr, toPointer(address), /*predicate=*/nullptr,
      /*tensormap=*/false);
}

void cuda::copyAsync(Expr to, Expr from, Expr exists) {
  ImplicitLocOpBuilder &b = to.getBuilder();
  Value bytes = exists ? select(exists, getWord(b, kChunk), 0) : Value();
  Value target = toPointer(to);
  NVVM::CpAsyncOp::create(b, target, toPointer(from), kChunk,
                          NVVM::LoadCacheModifierKind::CG, bytes);
}

void cuda::commitCopies(KernelBuilder &b) {
  NVVM::CpAsyncCommitGroupOp::create(b);
}

void cuda::waitForCopies(KernelBuilder &b, int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(b, pending);
}

//===----------------------------------------------------------------------===//
// Synchronization
//===----------------------------------------------------------------------===//

void cuda::syncWarp(KernelBuilder &b) {
  NVVM::SyncWarpOp::create(b, getWord(b, -1));
}

Expr cuda::elect(KernelBuilder &b) {
  return b.wrap(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()));
}

void cuda::syncAt(Expr id, int64_t threads) {
  ImplicitLocOpBuilder &b = id.getBuilder();
  NVVM::BarrierOp::create(b, Type(), getWord(b, id), getWord(b, threads),
                          /*reductionOp=*/nullptr,
                          /*reductionPredicate=*/nullptr);
}

void cuda::arriveAt(Expr id, int64_t threads) {
  ImplicitLocOpBuilder &b = id.getBuilder();
  NVVM::BarrierArriveOp::create(b, getWord(b, id), getWord(b, threads));
}

void MemoryBarrier::initialize(int64_t arrivals) const {
  ImplicitLocOpBuilder &b = address.getBuilder();
  NVVM::MBarrierInitOp::create(b, toPointer(address), getWord(b, arrivals),
                               /*predicate=*/nullptr);
}

void MemoryBarrier::arrive() const {
  NVVM::MBarrierArriveOp::create(address.getBuilder(), Type(),
                                 toPointer(address), /*count=*/Value());
}

void MemoryBarrier::arriveAfterCopies() const {
  NVVM::CpAsyncMBarrierArriveOp::create(address.getBuilder(),
                                        toPointer(address), /*noinc=*/true);
}

void MemoryBarrier::expect(int64_t bytes) const {
  ImplicitLocOpBuilder &b = address.getBuilder();
  NVVM::MBarrierArriveExpectTxOp::create(
      b, Type(), toPointer(address), getWord(b, bytes), NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, /*predicate=*/nullptr);
}

// NVVM's op for this form needs a newer driver than the rest does.
void MemoryBarrier::copy(Expr to, Expr from, int64_t bytes) const {
  ImplicitLocOpBuilder &b = address.getBuilder();
  emitPTX(b,
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[$0], [$1], $2, [$3];",
          {}, {getWord(b, to), from, getWord(b, bytes), getWord(b, address)},
          /*readsUpdated=*/false, /*hasEffects=*/true);
}

void MemoryBarrier::wait(Expr parity) const {
  constexpr int64_t kNanosecondsPerTry = 10'000'000;
  ImplicitLocOpBuilder &b = address.getBuilder();
  NVVM::MBarrierTryWaitParityOp::create(b, toPointer(address),
                                        getWord(b, parity),
                                        getWord(b, kNanosecondsPerTry));
}

void cuda::fenceAsyncProxy(KernelBuilder &b) {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void cuda::waitForPrevious(KernelBuilder &b, const Chip &chip) {
  if (chip.hasDependentLaunch)
    NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
}

void cuda::startNext(KernelBuilder &b, const Chip &chip) {
  if (chip.hasDependentLaunch)
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

static Expr reinterpret(Expr value, Type type) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  return {b, b.createOrFold<LLVM::BitcastOp>(type, value)};
}

Expr cuda::toRegister(Expr halves) {
  return reinterpret(halves, halves.getBuilder().getI32Type());
}

Expr cuda::toHalves(Expr word) {
  return reinterpret(word, VectorType::get(2, word.getBuilder().getF16Type()));
}

Expr cuda::packHalves(Expr low, Expr high) {
  Expr pair = gatherLanes(2, [&](int64_t i) { return i ? high : low; });
  return toRegister(pair.to(low.getBuilder().getF16Type()));
}

Expr cuda::permuteBytes(Expr low, Expr::Operand high, Expr::Operand selector) {
  ImplicitLocOpBuilder &b = low.getBuilder();
  Expr second = getWord(b, high);
  return {b, NVVM::PermuteOp::create(b, low.getType(), low, second,
                                     getWord(b, selector),
                                     NVVM::PermuteMode::DEFAULT)};
}

// Left to itself, ptxas takes two instructions for two constants.
Expr cuda::maskAndSet(Expr word, uint32_t mask, uint32_t bits) {
  ImplicitLocOpBuilder &b = word.getBuilder();
  return emitPTX(b, "lop3.b32 $0, $1, $2, $3, 0xEA;", word,
                 {word, getWord(b, mask), getWord(b, bits)},
                 /*readsUpdated=*/false, /*hasEffects=*/false)[0];
}

Expr cuda::decodeE4M3(Expr word) {
  ImplicitLocOpBuilder &b = word.getBuilder();
  Expr bytes =
      reinterpret(word.to(b.getI16Type()), VectorType::get(2, b.getI8Type()));
  return {b, NVVM::ConvertF8x2ToF16x2Op::create(
                 b, VectorType::get(2, b.getF16Type()), bytes, /*relu=*/false,
                 b.getType<Float8E4M3FNType>())};
}

Expr cuda::encodeE4M3(Expr low, Expr high) {
  ImplicitLocOpBuilder &b = low.getBuilder();
  Expr bytes(b, NVVM::ConvertF32x2ToF8x2Op::create(
                    b, b.getI16Type(), high, low, NVVM::FPRoundingMode::RN,
                    NVVM::SaturationMode::SATFINITE, /*relu=*/false,
                    b.getType<Float8E4M3FNType>()));
  return bytes.zeroExtend(b.getI32Type());
}

Expr cuda::larger(Expr lhs, Expr rhs) {
  return lhs.apply<arith::MaxNumFOp>(Value(rhs));
}

Expr cuda::approximateExp2(Expr power) {
  return emitPTX(power.getBuilder(), "ex2.approx.ftz.f32 $0, $1;", power, power,
                 /*readsUpdated=*/false, /*hasEffects=*/false)[0];
}

Expr cuda::makeUniform(Expr value) {
  return shuffle(value, 0, gpu::ShuffleMode::IDX);
}

Expr cuda::exchange(Expr value, int64_t laneMask) {
  return shuffle(value, laneMask, gpu::ShuffleMode::XOR);
}

Expr cuda::reduceLanes(Expr value, int64_t lanes,
                       function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t mask = 1; mask < lanes; mask *= 2)
    value = combine(value, exchange(value, mask));
  return value;
}
