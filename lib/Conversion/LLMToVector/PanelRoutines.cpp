//===- PanelRoutines.cpp - What the tasks of a matmul call ----------------===//

#include "PanelRoutines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kRows = PanelLayout::kRows;
/// Few tokens take the weights in pieces so small that a core can wait for half
/// of one while it computes.
static constexpr int64_t kStreamedBytes = 2304;

/// A last tile that is not full gets a third or two thirds of the work.
static SmallVector<int64_t> getTileHeights(int64_t full) {
  SetVector<int64_t> heights;
  // Some instructions take tokens in pairs.
  int64_t unit = full % 2 == 0 ? 2 : 1;
  for (int64_t thirds : {1, 2, 3})
    heights.insert(llvm::divideCeilSigned(full * thirds, 3 * unit) * unit);
  return llvm::to_vector(heights);
}

namespace {
/// The routine for more than one token. Unless they are so few that they take
/// the weights as stored, it unpacks a piece of a panel, runs all the tokens
/// over it, and meanwhile asks for the next piece.
struct BlockRoutine {
  void build() const;
  void multiplyPieces() const;
  SmallVector<Pointer> getSums(Expr token, int64_t count, Expr panel) const {
    Pointer first = sums + token * tiles.taskOutputs + panel * kRows;
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return first + i * tiles.taskOutputs;
    });
  }
  void multiplyPiece(Pointer blocks, Pointer next, Expr panel, Expr firstGroup,
                     Expr groups, Pointer unpacked) const;
  void multiplyTile(Expr token, Expr panel, Expr firstGroup, Expr groups,
                    Pointer unpacked) const;

  KernelBuilder &b;
  const PanelProduct &product;
  MatmulTiles tiles;
  Pointer panels, inputs, sums;
  Expr numPanels, numTokens;
};
} // namespace

void BlockRoutine::build() const {
  int64_t most = std::min(product.getStreamedTokens(), tiles.registerTokens);
  for (int64_t tokens = 2; tokens <= most; ++tokens)
    b.branch(equal(numTokens, tokens), [&] {
      b.loop(0, numPanels, 1, [&](Expr panel) {
        product.multiplyRows(b, panels + panel * product.layout.getPanelBytes(),
                             inputs, tiles.registerTokens,
                             getSums(b.index(0), tokens, panel));
      });
    });
  b.branch((numTokens < 2) | (numTokens > most), [&] { multiplyPieces(); });
}

void BlockRoutine::multiplyPieces() const {
  const PanelLayout &layout = product.layout;
  int64_t groups = layout.type.getGroupsPerRow();
  int64_t blockBytes = layout.getBlockBytes();
  auto evenOut = [&](int64_t most) {
    return llvm::divideCeilSigned(
        groups, llvm::divideCeilSigned(groups, std::max<int64_t>(most, 1)));
  };
  int64_t deep = evenOut(tiles.depth / layout.scheme.getGroupSize());
  int64_t shallow = std::min(deep, evenOut(kStreamedBytes / blockBytes));
  Pointer unpacked =
      b.allocateLocal(b.getI8Type(), deep * product.getUnpackedBlockBytes());

  Expr padded = ceilDiv(numTokens, tiles.registerTokens) * tiles.registerTokens;
  b.loop(0, padded * tiles.taskOutputs, tiles.taskOutputs, [&](Expr row) {
    b.loop(0, numPanels * kRows, kRows,
           [&](Expr i) { (sums + row + i).store(b.splat(0, kRows)); });
  });

  // Each panel gives a piece in turn, so that the tokens' part stays in cache.
  Expr step = select(numTokens <= kFewTokens, b.index(shallow), deep);
  b.loop(0, groups, step, [&](Expr first) {
    Expr end = minimum(first + step, groups);
    b.loop(0, numPanels, 1, [&](Expr panel) {
      Expr at = panel * groups + first;
      Expr nextRound = select(end < groups, end, numPanels * groups);
      Expr next = select(panel + 1 < numPanels, at + groups, nextRound);
      multiplyPiece(panels + at * blockBytes, panels + next * blockBytes, panel,
                    first, end - first, unpacked);
    });
  });
}

void BlockRoutine::multiplyPiece(Pointer blocks, Pointer next, Expr panel,
                                 Expr firstGroup, Expr groups,
                                 Pointer unpacked) const {
  int64_t blockBytes = product.layout.getBlockBytes();
  // The unpacking and each tile ask for a share, as a burst would stall.
  Expr bytes = groups * blockBytes;
  Expr numTiles = ceilDiv(numTokens, tiles.registerTokens);
  Expr share = ceilDiv(bytes, (numTiles + 1) * kCacheLine) * kCacheLine;
  auto prefetchShare = [&](Expr index) {
    b.loop(index * share, minimum((index + 1) * share, bytes), kCacheLine,
           [&](Expr offset) { (next + offset).prefetch(); });
  };
  prefetchShare(b.index(0));
  b.loop(0, groups, 1, [&](Expr group) {
    product.unpackBlock(b, blocks + group * blockBytes,
                        unpacked + group * product.getUnpackedBlockBytes());
  });
  b.loop(0, numTiles, 1, [&](Expr tile) {
    prefetchShare(tile + 1);
    multiplyTile(tile * tiles.registerTokens, panel, firstGroup, groups,
                 unpacked);
  });
}

void BlockRoutine::multiplyTile(Expr token, Expr panel, Expr firstGroup,
                                Expr groups, Pointer unpacked) const {
  int64_t full = tiles.registerTokens, below = 0;
  Expr left = minimum(numTokens - token, full);
  for (int64_t height : getTileHeights(full)) {
    b.branch((left > below) & (left <= height), [&] {
      product.multiplyTile(b, unpacked,
                           inputs + token * product.getTokenBytes(), full,
                           firstGroup, groups, getSums(token, height, panel));
    });
    below = height;
  }
}

Expr PanelRoutines::countReadTokens(Expr tokens) const {
  Expr rest = tokens % tiles.registerTokens, read = rest;
  int64_t below = 0;
  for (int64_t height : getTileHeights(tiles.registerTokens)) {
    read = select(rest > below, rest.like(height), read);
    below = height;
  }
  return tokens - rest + read;
}

PanelRoutines::PanelRoutines(QuantizedMatmulOp op, MachineAttr cpu,
                             MatmulTiles tiles)
    : activations(op.getActivations()), tiles(tiles),
      variants(getVariants(cpu)) {
  QuantizedType type = op.getWeight().getType();
  if (activations != Activations::Int8)
    products.push_back(createFloatProduct(type, cpu));
  else if (!cpu.hasFeature("neon"))
    products.push_back(createInt8Product(type, cpu));
  else
    for (const Variant &variant : variants)
      products.push_back(
          createNeonProduct(type, variant.machine, tiles.registerTokens));
}

/// A name with everything that a routine's code depends on.
std::string PanelRoutines::getName(StringRef kind, size_t variant) const {
  const PanelLayout &layout = products[0]->layout;
  SchemeAttr scheme = layout.scheme;
  std::string name = ("llm." + kind).str();
  if (scheme.hasOffsets())
    name += llvm::formatv(".o{0}", scheme.getOffsetType());
  if (scheme.getNumFactors())
    name += llvm::formatv(".{0}x{1}", scheme.getFactorType(), scheme.getSpan());
  if (scheme.isSearched())
    name += ".search";
  name += llvm::formatv(
      ".{0}.k{1}.{2}x{3}.z{4}m{5}.{6}.t{7}", stringifyActivations(activations),
      layout.type.getColumns(), scheme.getElementType(), scheme.getGroupSize(),
      scheme.getZeroPoint(), scheme.isCoded() ? scheme.getMaxCode() : 0,
      layout.getFloatType(), tiles.registerTokens);
  if (kind == "block")
    name += llvm::formatv("x{0}x{1}", tiles.taskOutputs, tiles.depth);
  if (products.size() > 1)
    name += ("." + variants[variant].getName()).str();
  return name;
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

void PanelRoutines::multiply(KernelBuilder &b, Pointer panels, Pointer inputs,
                             Pointer sums, Expr numPanels, Expr numTokens,
                             Expr isSingle) const {
  auto call = [&](size_t i) {
    auto buildRow = [&](KernelBuilder &b, ArrayRef<Pointer> at,
                        ArrayRef<Expr>) {
      enableFeatures(b, variants[i]);
      products[i]->multiplyRow(b, at[0], at[1], at[2]);
    };
    auto buildBlock = [&](KernelBuilder &b, ArrayRef<Pointer> at,
                          ArrayRef<Expr> n) {
      enableFeatures(b, variants[i]);
      BlockRoutine{b, *products[i], tiles, at[0], at[1], at[2], n[0], n[1]}
          .build();
    };
    b.branch(
        isSingle,
        [&] {
          b.callShared(getName("row", i), {panels, inputs, sums}, {}, buildRow);
        },
        [&] {
          b.callShared(getName("block", i), {panels, inputs, sums},
                       {numPanels, numTokens}, buildBlock);
        });
  };
  if (products.size() == 1)
    return call(0);
  Expr running = minimum(emitVariantQuery(b), products.size() - 1);
  for (size_t i = 0; i < products.size(); ++i)
    b.branch(equal(running, i), [&] { call(i); });
}
