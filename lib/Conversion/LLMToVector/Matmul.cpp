//===- Matmul.cpp - The schedule of matmuls that share an input -----------===//
//
// A first parallel loop computes the input a token at a time and packs it. In
// the second, each task sums a block of results on its stack and hands it to
// the elementwise op that follows, so neither the input nor the product goes
// through memory as f32.
//
//===----------------------------------------------------------------------===//

#include "LLMDialect/IR/Variants.h"
#include "PanelProduct.h"
#include "Schedules.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;

namespace {
/// The results that a task computes.
struct ResultBlock {
  Expr firstToken, tokens, firstOutput, outputs;
};

/// The arithmetic for one variant of the CPU.
struct Arithmetic {
  Variant variant;
  std::unique_ptr<PanelProduct> product;
};

class MatmulSchedule : MatmulKernel {
public:
  MatmulSchedule(KernelBuilder &b, ArrayRef<Operation *> ops,
                 QuantizedMatmulOp lead, MatmulTiles tiles);
  void emit();

private:
  int64_t getGroups() const { return product->layout.type.getGroupsPerRow(); }
  int64_t getTokenBytes() const { return product->getTokenBytes(); }
  std::string getRoutineName(std::string kind);

  void emitPacking();
  void emitBranch(Branch &branch, const ResultBlock &block, Pointer scratch);
  void emitSums(QuantizedMatmulOp op, const ResultBlock &block, Pointer sums);
  void callRoutines(const Arithmetic &arithmetic, ArrayRef<Pointer> operands,
                    const ResultBlock &block);
  void buildBlockRoutine(KernelBuilder &b, const PanelProduct &product,
                         Pointer panels, Pointer inputs, Pointer sums,
                         Expr numPanels, Expr numTokens);

  KernelBuilder &b;
  QuantizedMatmulOp lead;
  MatmulTiles tiles;
  SmallVector<Arithmetic> arithmetics;
  /// The baseline's, which packs the input for all.
  PanelProduct *product;
  DenseMap<Value, View> outputs;
  Expr tokens, isSingle;
  Pointer packed;
};
} // namespace

MatmulSchedule::MatmulSchedule(KernelBuilder &b, ArrayRef<Operation *> ops,
                               QuantizedMatmulOp lead, MatmulTiles tiles)
    : MatmulKernel(ops), b(b), lead(lead), tiles(tiles) {
  QuantizedType type = lead.getWeight().getType();
  SmallVector<Variant> variants = getVariants(b.getCPU());
  if (lead.getActivations() != Activations::Int8)
    arithmetics.push_back({variants[0], createFloatProduct(type, b.getCPU())});
  else if (!b.getCPU().hasFeature("neon"))
    arithmetics.push_back({variants[0], createInt8Product(type)});
  else
    for (const Variant &variant : variants)
      arithmetics.push_back({variant, createNeonProduct(type, variant.machine,
                                                        tiles.registerTokens)});
  product = arithmetics[0].product.get();

  for (Operation *op : ops)
    if (isa<QuantizedMatmulOp>(op) && b.isBound(op->getResult(0)))
      outputs[op->getResult(0)] = b.getView(op->getResult(0));
  tokens = b.getView(ops.back()->getResult(0)).sizes[0];
  isSingle = equal(tokens, 1);
}

void MatmulSchedule::emitPacking() {
  // The last token repeats to fill the last tile.
  Expr tileTokens = select(isSingle, b.index(1), tiles.registerTokens);
  Expr padded = ceilDiv(tokens, tileTokens) * tileTokens;
  packed = b.allocateShared(b.getI8Type(), padded * getTokenBytes());
  Expr rows = getRowsPerTask(b.index(product->layout.type.getColumns()));
  Expr grain = ceilDiv(rows, tiles.registerTokens) * tiles.registerTokens;
  b.parallel(padded, grain, [&](Expr slot) {
    Expr token = minimum(slot, tokens - 1);
    Expr inTile = slot % tiles.registerTokens;
    emitRow(b, prologue, token);
    product->packRow(b, b.getView(lead.getInput()).at(token),
                     packed + (slot - inTile) * getTokenBytes(), inTile,
                     tileTokens);
  });
}

void MatmulSchedule::emit() {
  emitPacking();

  // One token is bound by memory, where fine tasks balance best.
  Expr width = select(isSingle, b.index(kRows), tiles.taskOutputs);
  Exprs ends{b.index(0)};
  size_t mostMatmuls = 0;
  for (Branch &branch : branches) {
    ends.push_back(ends.back() + ceilDiv(branch.getOutputs(), width));
    mostMatmuls = std::max(mostMatmuls, branch.matmuls.size());
  }
  // Tokens are spread evenly, since each block unpacks all the weights.
  Expr blocks = ceilDiv(tokens, tiles.taskTokens);
  Expr height = ceilDiv(tokens, maximum(blocks, 1) * tiles.registerTokens) *
                tiles.registerTokens;

  b.parallel(blocks * ends.back(), [&](Expr task) {
    Pointer scratch = b.allocateLocal(b.getF32Type(),
                                      static_cast<int64_t>(mostMatmuls) *
                                          tiles.taskTokens * tiles.taskOutputs);
    Expr firstToken = task / ends.back() * height;
    Expr column = task % ends.back();
    for (size_t i = 0; i < branches.size(); ++i) {
      b.branch((column >= ends[i]) & (column < ends[i + 1]), [&] {
        Expr firstOutput = (column - ends[i]) * width;
        emitBranch(branches[i],
                   {firstToken, minimum(tokens - firstToken, height),
                    firstOutput,
                    minimum(branches[i].getOutputs() - firstOutput, width)},
                   scratch);
      });
    }
  });
}

void MatmulSchedule::emitBranch(Branch &branch, const ResultBlock &block,
                                Pointer scratch) {
  for (QuantizedMatmulOp op : branch.matmuls) {
    emitSums(op, block, scratch);
    Expr origin = block.firstToken * tiles.taskOutputs + block.firstOutput;
    b.bind(op, View{scratch + -origin,
                    /*sizes=*/{},
                    {b.index(tiles.taskOutputs), b.index(1)}});
    scratch = scratch + tiles.taskTokens * tiles.taskOutputs;
  }

  Expr begin = block.firstOutput, end = begin + block.outputs;
  b.loop(block.firstToken, block.firstToken + block.tokens, 1, [&](Expr token) {
    if (branch.epilogue)
      emitElementwise(b, branch.epilogue, token, begin, end);
    for (QuantizedMatmulOp op : branch.matmuls) {
      auto output = outputs.find(op);
      if (output == outputs.end())
        continue;
      b.forRange(begin, end, branch.getOutputs(), [&](Expr i, int64_t lanes) {
        output->second.at({token, i})
            .store(b.getView(op).at({token, i}).load(lanes));
      });
    }
  });
}

/// A name with everything that a routine's code depends on.
std::string MatmulSchedule::getRoutineName(std::string kind) {
  SchemeAttr scheme = product->layout.scheme;
  if (scheme.hasOffsets())
    kind += llvm::formatv(".o{0}", scheme.getOffsetType());
  if (scheme.getNumFactors())
    kind += llvm::formatv(".{0}x{1}", scheme.getFactorType(), scheme.getSpan());
  return llvm::formatv("llm.{0}.{1}.k{2}.{3}x{4}.z{5}m{6}.{7}.t{8}x{9}x{10}",
                       kind, stringifyActivations(lead.getActivations()),
                       product->layout.type.getColumns(),
                       scheme.getElementType(), scheme.getGroupSize(),
                       scheme.getZeroPoint(),
                       scheme.isCoded() ? scheme.getMaxCode() : 0,
                       product->layout.getFloatType(), tiles.registerTokens,
                       tiles.taskOutputs, tiles.depth);
}

/// The position of the variant that runs.
static Expr emitVariantQuery(KernelBuilder &b) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto query = module.lookupSymbol<func::FuncOp>(kVariantFunction);
  if (!query) {
    query = func::FuncOp::create(b.getLoc(), kVariantFunction,
                                 b.getFunctionType({}, b.getIndexType()));
    query.setPrivate();
    module.push_back(query);
  }
  return b.wrap(func::CallOp::create(b, query).getResult(0));
}

/// Lets the function that `b` builds use the instructions of `variant`.
static void enableFeatures(KernelBuilder &b, const Variant &variant) {
  if (variant.features.empty())
    return;
  b.getBlock()->getParentOp()->setAttr(
      "target_features",
      LLVM::TargetFeaturesAttr::get(b.getContext(),
                                    "+" + llvm::join(variant.features, ",+")));
}

void MatmulSchedule::emitSums(QuantizedMatmulOp op, const ResultBlock &block,
                              Pointer sums) {
  Pointer panels = b.getView(op.getWeight()).base +
                   block.firstOutput / kRows * product->layout.getPanelBytes();
  Pointer inputs = packed + block.firstToken * getTokenBytes();
  if (arithmetics.size() == 1)
    return callRoutines(arithmetics[0], {panels, inputs, sums}, block);
  Expr running = minimum(emitVariantQuery(b), arithmetics.size() - 1);
  for (size_t i = 0; i < arithmetics.size(); ++i)
    b.branch(equal(running, i), [&] {
      callRoutines(arithmetics[i], {panels, inputs, sums}, block);
    });
}

void MatmulSchedule::callRoutines(const Arithmetic &arithmetic,
                                  ArrayRef<Pointer> operands,
                                  const ResultBlock &block) {
  auto getName = [&](StringRef kind) {
    std::string name = getRoutineName(kind.str());
    if (arithmetics.size() > 1)
      name += ("." + arithmetic.variant.getName()).str();
    return name;
  };
  auto buildRow = [&](KernelBuilder &b, ArrayRef<Pointer> at, ArrayRef<Expr>) {
    enableFeatures(b, arithmetic.variant);
    arithmetic.product->multiplyRow(b, at[0], at[1], at[2]);
  };
  auto buildBlock = [&](KernelBuilder &b, ArrayRef<Pointer> at,
                        ArrayRef<Expr> n) {
    enableFeatures(b, arithmetic.variant);
    buildBlockRoutine(b, *arithmetic.product, at[0], at[1], at[2], n[0], n[1]);
  };
  b.branch(
      isSingle, [&] { b.callShared(getName("row"), operands, {}, buildRow); },
      [&] {
        b.callShared(getName("block"), operands,
                     {ceilDiv(block.outputs, kRows), block.tokens}, buildBlock);
      });
}

void MatmulSchedule::buildBlockRoutine(KernelBuilder &b,
                                       const PanelProduct &product,
                                       Pointer panels, Pointer inputs,
                                       Pointer sums, Expr numPanels,
                                       Expr numTokens) {
  const PanelLayout &layout = product.layout;
  int64_t tileTokens = tiles.registerTokens;
  int64_t mostGroups =
      std::max<int64_t>(tiles.depth / layout.scheme.getGroupSize(), 1);
  int64_t step = llvm::divideCeilSigned(
      getGroups(), llvm::divideCeilSigned(getGroups(), mostGroups));
  Pointer unpacked =
      b.allocateLocal(b.getI8Type(), step * product.getUnpackedBlockBytes());

  Expr padded = ceilDiv(numTokens, tileTokens) * tileTokens;
  b.loop(0, padded * tiles.taskOutputs, kRows,
         [&](Expr i) { (sums + i).store(b.splat(0, kRows)); });

  b.loop(0, getGroups(), step, [&](Expr firstGroup) {
    Expr groups = minimum(getGroups() - firstGroup, step);
    b.loop(0, numPanels, 1, [&](Expr panel) {
      Pointer blocks = panels + panel * layout.getPanelBytes() +
                       firstGroup * layout.getBlockBytes();
      b.loop(0, groups, 1, [&](Expr group) {
        Pointer block = blocks + group * layout.getBlockBytes();
        PanelProduct::prefetchAhead(block, layout.getBlockBytes());
        product.unpackBlock(b, block,
                            unpacked + group * product.getUnpackedBlockBytes());
      });
      b.loop(0, numTokens, tileTokens, [&](Expr token) {
        Pointer first = sums + token * tiles.taskOutputs + panel * kRows;
        auto rows = llvm::map_to_vector(llvm::seq(tileTokens), [&](int64_t i) {
          return first + i * tiles.taskOutputs;
        });
        product.multiplyTile(b, unpacked, inputs + token * getTokenBytes(),
                             firstGroup, groups, rows);
      });
    });
  });
}

LogicalResult llm::scheduleMatmuls(KernelBuilder &b,
                                   ArrayRef<Operation *> ops) {
  auto lead = cast<QuantizedMatmulOp>(
      *llvm::find_if(ops, llvm::IsaPred<QuantizedMatmulOp>));
  FailureOr<MatmulTiles> tiles = MatmulTiles::get(lead);
  if (failed(tiles))
    return failure();
  MatmulSchedule(b, ops, lead, *tiles).emit();
  return success();
}
