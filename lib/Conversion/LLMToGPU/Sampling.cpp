//===- Sampling.cpp - Choosing a model's next token on the device ---------===//
//
// This follows runtime/lib/Sampler.cpp step by step, so both choose the same
// token. Each step there is one search here: order the tokens by a key that
// ends in their id, and find the key at which their masses reach a sum.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numbers>

using namespace mlir;
using namespace mlir::llm;

/// docs/bundle.md describes this function.
static constexpr StringLiteral kSampler = "llm.sample";

namespace {
enum Argument : uint8_t {
  Logits,
  Draws,
  Limit,
  Temperature,
  TopK,
  Nucleus,
  Tokens
};

/// The searches, in order. Each passes over what the earlier ones left out.
enum Search : uint8_t { ByLogit, ByWeight, ById, Searches };

/// A row's state has each search's key, as far as it is known, and then these.
enum State : uint8_t { Missing = Searches, Best, FirstBin };

/// A search finds so many bits of its key at a time, from a histogram.
constexpr int64_t kDigitBits = 10, kBins = 1 << kDigitBits;
constexpr int64_t kPerThread = kBins / kThreads;
/// A workgroup takes so many tokens.
constexpr int64_t kSlice = kPerThread * kThreads;
constexpr int64_t kWeightBits = 30, kOrderBits = 32;
constexpr double kZeroOrder = 0x80000000, kInfinity = 0x7f800000;

class Sampler {
public:
  Sampler(Host host, ValueRange arguments);
  void emit();

private:
  Expr getKey(Expr high, Expr id) const {
    return (high << idBits) | (lastId - id).to(i64);
  }
  Expr getId(Expr key) const { return lastId - (key & lastId).toIndex(); }
  void launchPerSlice(Launch &launch,
                      function_ref<void(ProgramBuilder &, Expr, Expr)> body);

  void findBestOfSlices();
  void findBest();
  void count(Expr search, Expr shift);
  void findDigit(Expr search, Expr shift, Expr isFirst);

  Host host;
  KernelBuilder &b;
  ValueRange arguments;
  Type i64;
  int64_t vocabulary, idBits, lastId, slices;
  Expr rows, limit;
  View bests, states;
};
} // namespace

/// Orders like `logit`, from 0 up, with NaN above everything.
static Expr getOrder(Expr logit) {
  ImplicitLocOpBuilder &b = logit.getBuilder();
  Expr bits = logit.bitcast(b.getI32Type()).to(b.getI64Type());
  Expr size = bits & INT32_MAX;
  return kZeroOrder + select((bits < 0) & (size <= kInfinity), -size, size);
}

/// `e^x * 2^kWeightBits` for `x <= 0`, rounded as the runtime does it.
static Expr getWeight(Expr x) {
  ImplicitLocOpBuilder &b = x.getBuilder();
  Expr power = maximum(x * std::numbers::log2e_v<float>, -kWeightBits - 2);
  Expr whole = (power - 0.5).to(b.getI32Type());
  Expr rest = (power - whole.toF32()) * std::numbers::ln2_v<float>;
  Expr series = x.like(1.0F / 720);
  for (float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * rest + term;
  Expr scale = ((whole + (127 + kWeightBits)) << 23).bitcast(b.getF32Type());
  return (series * scale).to(b.getI32Type());
}

/// `memref.atomic_rmw` would also order all other memory, for the whole system.
static void addAtomically(Pointer to, Expr value) {
  ImplicitLocOpBuilder &b = value.getBuilder();
  bool isShared =
      cast<MemRefType>(to.buffer.getType()).getMemorySpace() != nullptr;
  auto type = b.getType<LLVM::LLVMPointerType>(isShared ? 3 : 1);
  Value start = LLVM::IntToPtrOp::create(
      b, type,
      AddressOp::create(b, b.getIntegerType(isShared ? 32 : 64), to.buffer)
          .getResult());
  Value element = LLVM::GEPOp::create(b, type, value.getType(), start,
                                      ValueRange{to.offset.to(b.getI32Type())});
  LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, element, value,
                            LLVM::AtomicOrdering::monotonic,
                            isShared ? "block" : "device");
}

/// Gives thread 0 the largest of the threads' keys.
static void takeLargest(ProgramBuilder &p, Expr key,
                        function_ref<void(Expr)> use) {
  Expr width = Expr::constant(p, p.getI32Type(), 32);
  for (int64_t stride = 1; stride < 32; stride *= 2) {
    auto other = gpu::ShuffleOp::create(p, key, width.like(stride), width,
                                        gpu::ShuffleMode::XOR);
    key = maximum(key, p.wrap(other.getShuffleResult()));
  }
  Pointer ofWarps = p.allocateInGroup(key.getType(), kThreads / 32);
  Expr thread = p.getThread();
  p.branch(equal(thread % 32, 0), [&] { (ofWarps + thread / 32).store(key); });
  p.barrier();
  p.branch(equal(thread, 0), [&] {
    Expr largest = key;
    for (int64_t warp = 1; warp < kThreads / 32; ++warp)
      largest = maximum(largest, (ofWarps + warp).load());
    use(largest);
  });
}

Sampler::Sampler(Host host, ValueRange arguments)
    : host(host), b(host.b), arguments(arguments), i64(b.getI64Type()),
      vocabulary(cast<ShapedType>(arguments[Logits].getType()).getDimSize(1)),
      idBits(llvm::Log2_64_Ceil(vocabulary)),
      lastId((int64_t{1} << idBits) - 1),
      slices(llvm::divideCeilSigned(vocabulary, kSlice)) {
  for (Argument buffer : {Logits, Draws, Tokens})
    b.bind(arguments[buffer], arguments[buffer]);
  rows = b.getView(arguments[Logits]).sizes[0];
  limit = clamp(b.wrap(arguments[Limit]).toIndex(), 1, vocabulary);
  bests = allocateTemporary(b, i64, {rows, b.index(slices)});
  states = allocateTemporary(b, i64, {rows, b.index(FirstBin + kBins)});
}

/// `body` gets a workgroup's row and slice.
void Sampler::launchPerSlice(
    Launch &launch, function_ref<void(ProgramBuilder &, Expr, Expr)> body) {
  launch.run(
      rows, [&](Expr count, Expr) { return count * slices; },
      [&](ProgramBuilder &p) {
        Expr group = p.getGroup(), row = p.getRows().first + group / slices;
        body(p, row, group % slices);
      });
}

void Sampler::findBestOfSlices() {
  Launch launch(host, "sample_slices");
  launch.read(arguments[Logits], Extent::Rows);
  size_t output = launch.add(bests, Extent::Rows, /*writes=*/true);
  launchPerSlice(launch, [&](ProgramBuilder &p, Expr row, Expr slice) {
    Expr last = p.import(limit) - 1, first = slice * kSlice + p.getThread();
    Expr best = Expr::constant(p, i64, 0);
    for (int64_t step = 0; step < kSlice; step += kThreads) {
      // Taking the last token again changes nothing, and needs no branch.
      Expr id = minimum(first + step, last);
      Expr logit = p.getView(arguments[Logits]).at({row, id}).load();
      best = maximum(best, getKey(getOrder(logit), id));
    }
    takeLargest(p, best, [&](Expr key) {
      p.getBuffer(output).at({row, slice}).store(key);
    });
  });
}

/// Also starts the state.
void Sampler::findBest() {
  Launch launch(host, "sample_best");
  size_t input = launch.add(bests, Extent::Rows, /*writes=*/false);
  size_t output = launch.add(states, Extent::Rows, /*writes=*/true);
  launch.write(arguments[Tokens], Extent::Rows);
  launch.run(
      rows, [](Expr count, Expr) { return count; },
      [&](ProgramBuilder &p) {
        Expr thread = p.getThread(), row = p.getRows().first + p.getGroup();
        Expr zero = Expr::constant(p, i64, 0);
        Pointer state = p.getBuffer(output).at(row);
        Exprs best =
            p.loop(thread, slices, kThreads, zero,
                   [&](Expr slice, Exprs best) -> Exprs {
                     return {maximum(
                         best[0], p.getBuffer(input).at({row, slice}).load())};
                   });
        p.loop(thread, FirstBin + kBins, kThreads,
               [&](Expr i) { (state + i).store(zero); });
        takeLargest(p, best[0], [&](Expr key) {
          Expr isFinite = magnitude((key >> idBits) - kZeroOrder) < kInfinity;
          Expr token = select(isFinite, getId(key), -1);
          (state + int{Best}).store(token);
          p.getView(arguments[Tokens]).at(row).store(token);
        });
      });
}

/// Adds up, by the digit at `shift`, the masses of the tokens whose keys start
/// as the one that is sought.
void Sampler::count(Expr hostSearch, Expr hostShift) {
  // Workgroup memory adds words quickly, and half a mass cannot overflow one.
  constexpr int64_t kHalfBits = 16;
  Launch launch(host, "sample_count");
  launch.read(arguments[Logits], Extent::Rows);
  size_t output = launch.add(states, Extent::Rows, /*writes=*/true);
  launchPerSlice(launch, [&](ProgramBuilder &p, Expr row, Expr slice) {
    Expr thread = p.getThread(), search = p.import(hostSearch);
    Expr shift = p.import(hostShift).to(i64), end = p.import(limit);
    Expr temperature = p.import(arguments[Temperature]);
    Pointer logits = p.getView(arguments[Logits]).at(row);
    Pointer state = p.getBuffer(output).at(row);
    Pointer halves = p.allocateInGroup(p.getI32Type(), 2 * kBins);
    p.loop(thread, 2 * kBins, kThreads, [&](Expr i) {
      (halves + i).store(Expr::constant(p, p.getI32Type(), 0));
    });
    Exprs found, ids, values;
    for (int64_t i = 0; i < Searches; ++i)
      found.push_back((state + i).load());
    Expr best = (state + int{Best}).load().toIndex();
    Expr largest = (logits + maximum(best, 0)).load();
    for (int64_t step = 0; step < kSlice; step += kThreads) {
      ids.push_back(slice * kSlice + thread + step);
      values.push_back((logits + minimum(ids.back(), end - 1)).load());
    }
    p.barrier();

    Expr start = selectAmong(search, found) >> (shift + kDigitBits);
    for (auto [id, logit] : llvm::zip_equal(ids, values))
      p.branch((id < end) & (best >= 0), [&] {
        Expr weight = getWeight((logit - largest) / temperature);
        Exprs keys{getKey(getOrder(logit), id), getKey(weight.to(i64), id),
                   getKey(shift.like(0), id)};
        Expr key = selectAmong(search, keys);
        Expr mass = select(equal(search, int{ByLogit}), 1, weight);
        // What is known of a later search's key is still 0.
        p.branch((keys[ByLogit] >= found[ByLogit]) &
                     (keys[ByWeight] >= found[ByWeight]) &
                     equal(key >> (shift + kDigitBits), start) & (mass > 0),
                 [&] {
                   Pointer bin =
                       halves + ((key >> shift) & (kBins - 1)).toIndex();
                   addAtomically(bin, mass & ((1 << kHalfBits) - 1));
                   addAtomically(bin + kBins, mass >> kHalfBits);
                 });
      });
    p.barrier();

    p.loop(thread, kBins, kThreads, [&](Expr bin) {
      Expr low = (halves + bin).load().to(i64);
      Expr mass = low + ((halves + bin + kBins).load().to(i64) << kHalfBits);
      p.branch(mass > 0,
               [&] { addAtomically(state + (bin + int{FirstBin}), mass); });
    });
  });
}

/// Finds the bin in which the sum is reached, and clears them all.
void Sampler::findDigit(Expr hostSearch, Expr hostShift, Expr hostIsFirst) {
  Launch launch(host, "sample_digit");
  size_t output = launch.add(states, Extent::Rows, /*writes=*/true);
  launch.read(arguments[Draws], Extent::Rows);
  launch.write(arguments[Tokens], Extent::Rows);
  launch.run(
      rows, [](Expr count, Expr) { return count; },
      [&](ProgramBuilder &p) {
        Expr thread = p.getThread(), row = p.getRows().first + p.getGroup();
        Expr search = p.import(hostSearch), shift = p.import(hostShift).to(i64);
        Expr isFirst = p.import(hostIsFirst) > 0;
        Expr topK = p.import(arguments[TopK]).to(i64);
        Expr nucleus = p.import(arguments[Nucleus]);
        Pointer state = p.getBuffer(output).at(row);
        Expr zero = shift.like(0), own = zero;
        Expr missing = (state + int{Missing}).load(),
             known = (state + search).load();
        Expr draw = p.getView(arguments[Draws]).at(row).load();

        // Thread 0 has the highest digits.
        Expr highest = kBins - 1 - thread * kPerThread;
        auto getBin = [&](int64_t i) {
          return state + (highest + (FirstBin - i));
        };
        Exprs masses;
        for (int64_t i = 0; i < kPerThread; ++i)
          own = own + masses.emplace_back(getBin(i).load());
        for (int64_t i = 0; i < kPerThread; ++i)
          getBin(i).store(zero);
        Pointer sums = p.allocateInGroup(i64, kThreads);
        (sums + thread).store(own);
        p.barrier();
        Exprs totals = p.unrolledLoop(
            0, kThreads, 1, {zero, zero},
            [&](Expr other, Exprs totals) -> Exprs {
              Expr sum = (sums + other).load();
              return {totals[0] + sum,
                      totals[1] + select(other < thread, sum, 0)};
            });

        Expr share = select(equal(search, int{ByWeight}), nucleus, draw);
        Expr part = p.wrap(
            arith::MulUIExtendedOp::create(p, share, totals[0]).getHigh());
        Expr sought = select(equal(search, int{ByLogit}), topK, part + 1);
        missing = select(isFirst, sought, missing) - totals[1];
        p.branch((missing > 0) & (missing <= own), [&] {
          Expr digit = highest.to(i64), goesOn = missing > 0;
          for (Expr mass : masses) {
            goesOn = goesOn & (missing > mass);
            digit = select(goesOn, digit - 1, digit);
            missing = select(goesOn, missing - mass, missing);
          }
          Expr key = known | (digit << shift);
          (state + search).store(key);
          (state + int{Missing}).store(missing);
          p.getView(arguments[Tokens]).at(row).store(getId(key));
        });
      });
}

void Sampler::emit() {
  findBestOfSlices();
  findBest();
  Expr draws = b.getView(arguments[Draws]).sizes[0];
  b.branch((draws > 0) & equal(draws, rows), [&] {
    auto countDigits = [&](int64_t highBits) {
      return b.index(llvm::divideCeilSigned(highBits + idBits, kDigitBits));
    };
    Exprs digits{
        select(b.wrap(arguments[TopK]) > 0, countDigits(kOrderBits), 0),
        select(equal(b.wrap(arguments[Nucleus]), -1), 0,
               countDigits(kWeightBits + 1)),
        countDigits(0)};
    b.loop(0, int{Searches}, 1, [&](Expr search) {
      Expr steps = selectAmong(search, digits);
      b.loop(0, steps, 1, [&](Expr step) {
        Expr shift = (steps - 1 - step) * kDigitBits;
        count(search, shift);
        findDigit(search, shift, select(equal(step, 0), b.index(1), 0));
      });
    });
  });
}

LogicalResult llm::addSampler(func::FuncOp model, TargetAttr target,
                              int64_t &programs) {
  auto module = model->getParentOfType<ModuleOp>();
  StringRef onDevice = LLMDialect::OnDeviceAttrHelper::getNameStr();
  auto logits = model.getNumResults()
                    ? dyn_cast<RankedTensorType>(model.getResultTypes()[0])
                    : nullptr;
  // The runtime refuses a model function with other logits.
  if (!logits || logits.getRank() != 2 || logits.isDynamicDim(1) ||
      !logits.getElementType().isF32() || model.getResultAttr(0, onDevice))
    return success();
  if (module.lookupSymbol(kSampler))
    return model.emitOpError("needs the name '")
           << kSampler << "' for its sampler, and the module uses it";

  auto b = ImplicitLocOpBuilder::atBlockEnd(model.getLoc(), module.getBody());
  auto listOf = [](Type element) {
    return RankedTensorType::get(ShapedType::kDynamic, element);
  };
  Type i32 = b.getI32Type(), i64 = b.getI64Type(), tokens = listOf(i32);
  SmallVector<Type> types{
      logits.clone({ShapedType::kDynamic, logits.getDimSize(1)}),
      listOf(i64),
      i32,
      b.getF32Type(),
      i32,
      i64};
  auto function =
      func::FuncOp::create(b, kSampler, b.getFunctionType(types, tokens));
  function.setArgAttr(Logits, onDevice, b.getUnitAttr());
  model.setResultAttr(0, onDevice, b.getUnitAttr());

  types.push_back(tokens);
  for (Type &type : types)
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      type = MemRefType::get(tensor.getShape(), tensor.getElementType());
  auto kernel = func::FuncOp::create(model.getLoc(), "sample_kernel",
                                     b.getFunctionType(types, {}));
  SymbolTable(module).insert(kernel);
  kernel.setPrivate();
  kernel->setAttr(LLMDialect::KernelAttrHelper::getNameStr(), b.getUnitAttr());
  kernel.setArgAttr(Tokens,
                    bufferization::BufferizationDialect::kBufferAccessAttrName,
                    b.getStringAttr("write"));
  KernelBuilder body(model.getLoc(), kernel.addEntryBlock(), target.getHost());
  DenseSet<Value> computed{kernel.getArgument(Logits)};
  Sampler({body, target.getGpu(), programs, computed, {}},
          kernel.getArguments())
      .emit();
  func::ReturnOp::create(body);

  b.setInsertionPointToStart(function.addEntryBlock());
  Value rows = tensor::DimOp::create(b, function.getArgument(Logits), 0);
  Value empty = tensor::EmptyOp::create(b, tokens, rows);
  func::ReturnOp::create(b, DispatchOp::create(b, tokens, kernel.getSymName(),
                                               function.getArguments(), empty)
                                .getResults());
  return success();
}
