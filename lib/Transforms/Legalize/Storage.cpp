//===- Storage.cpp - Emulate loads and stores -----------------------------===//
//
// Memory keeps its bytes. A memref of a type that cannot be loaded becomes a
// flat memref of the little-endian words that cover it.
//
//===----------------------------------------------------------------------===//

#include "Legalize.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

static constexpr int64_t kWordBits = 32;

//===----------------------------------------------------------------------===//
// One element at a time
//===----------------------------------------------------------------------===//

static SmallVector<Value> offsetIndices(ImplicitLocOpBuilder &b,
                                        ValueRange base,
                                        ArrayRef<int64_t> position) {
  SmallVector<Value> indices(base);
  for (auto [index, offset] :
       llvm::zip(llvm::reverse(indices), llvm::reverse(position)))
    index = Expr(b, index) + offset;
  return indices;
}

static void scalarizeAccess(Operation *op) {
  if (findType(op, isScalable))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto load = dyn_cast<vector::LoadOp>(op)) {
    Value result = buildLanes(b, load.getType(), [&](ArrayRef<int64_t> lane) {
      return memref::LoadOp::create(b, load.getBase(),
                                    offsetIndices(b, load.getIndices(), lane));
    });
    load.replaceAllUsesWith(result);
    load.erase();
  } else if (auto store = dyn_cast<vector::StoreOp>(op)) {
    forEachLane(store.getVectorType(), [&](ArrayRef<int64_t> lane) {
      Value element = getLane({b, store.getValueToStore()}, lane);
      memref::StoreOp::create(b, element, store.getBase(),
                              offsetIndices(b, store.getIndices(), lane));
    });
    store.erase();
  }
}

/// Leaves `memref.load` and `memref.store` as the only accesses to the memrefs
/// that pass, and those not through views.
static void simplifyAccesses(const Scope &scope, TypeFilter filter) {
  IRRewriter rewriter(scope.getContext());
  for (Operation *op : scope.findOps(filter)) {
    rewriter.setInsertionPoint(op);
    auto copy = dyn_cast<memref::CopyOp>(op);
    if (copy && llvm::any_of(op->getOperands(), [](Value buffer) {
          return buffer.getDefiningOp<ViewLikeOpInterface>();
        }))
      op = rewriter.replaceOpWithNewOp<linalg::CopyOp>(op, copy.getSource(),
                                                       copy.getTarget());
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured || !structured.hasPureBufferSemantics())
      continue;
    rewriter.setInsertionPoint(op);
    if (succeeded(linalg::linalgOpToLoops(rewriter, structured)))
      rewriter.eraseOp(op);
  }

  RewritePatternSet vectors(scope.getContext());
  vector::populateVectorTransferPermutationMapLoweringPatterns(vectors);
  vector::populateVectorMaskMaterializationPatterns(
      vectors, /*force32BitVectorIndices=*/true);
  vector::populateVectorTransferLoweringPatterns(vectors);
  vector::populateVectorMaskedLoadStoreEmulationPatterns(vectors);
  vector::populateVectorGatherToConditionalLoadPatterns(vectors);
  populateAffineToVectorConversionPatterns(vectors);
  scope.applyPatterns(filter, std::move(vectors));
  llvm::for_each(scope.findOps(filter), scalarizeAccess);

  RewritePatternSet views(scope.getContext());
  memref::populateFoldMemRefAliasOpPatterns(views);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(views);
  gpu::AllocOp::getCanonicalizationPatterns(views, scope.getContext());
  populateAffineToStdConversionPatterns(views);
  scope.applyPatterns(filter, std::move(views));
}

/// Rewrites each load and store of a memref that passes, on the elements' bits.
static void rewriteAccesses(
    const Scope &scope, TypeFilter filter,
    function_ref<Expr(Expr buffer, ValueRange indices)> loadBits,
    function_ref<void(Expr bits, Expr buffer, ValueRange indices)> storeBits) {
  for (Operation *op : scope.findOps(filter)) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (auto load = dyn_cast<memref::LoadOp>(op)) {
      Expr bits = loadBits({b, load.getMemRef()}, load.getIndices());
      bits = resize(bits, load.getType().getIntOrFloatBitWidth());
      load.replaceAllUsesWith(Value(bits.bitcast(load.getType())));
      load.erase();
    } else if (auto store = dyn_cast<memref::StoreOp>(op)) {
      Expr value(b, store.getValueToStore());
      Type bits = b.getIntegerType(value.getType().getIntOrFloatBitWidth());
      storeBits(value.bitcast(bits), {b, store.getMemRef()},
                store.getIndices());
      store.erase();
    }
  }
}

/// Gives the new types to the ops that pass memrefs on, and reports any other.
static LogicalResult retypeMemRefs(const Scope &scope,
                                   function_ref<Type(Type)> convert,
                                   function_ref<bool(Operation *)> isAgnostic) {
  auto changes = [&](Type type) { return convert(type) != type; };
  for (Operation *op : scope.findOps(changes)) {
    if (isControlFlow(op) || isAgnostic(op) ||
        isa<memref::AllocOp, memref::AllocaOp, memref::AssumeAlignmentOp,
            memref::CastOp, memref::CopyOp, memref::DeallocOp,
            memref::GetGlobalOp, memref::GlobalOp, memref::MemorySpaceCastOp,
            gpu::AllocOp, gpu::DeallocOp, gpu::MemcpyOp>(op))
      continue;
    Type type = findType(op, changes);
    InFlightDiagnostic error = op->emitOpError("cannot work on ")
                               << type << ", which " << scope.limits.name
                               << " stores as " << convert(type);
    if (isa<memref::DimOp>(op))
      error.attachNote() << "the new type loses the size; pass it as a value";
    return error;
  }
  return retype(scope, {convert, [](Operation *) { return false; }, nullptr});
}

//===----------------------------------------------------------------------===//
// Bytes
//===----------------------------------------------------------------------===//

static LogicalResult storeInBytes(const Scope &scope) {
  auto needsBytes = [&](Type type) {
    return scope.limits.needsBytes(type) &&
           getElementTypeOrSelf(type).isInteger();
  };
  if (scope.findOps(needsBytes).empty())
    return success();
  auto convert = [&](Type type) -> Type {
    return needsBytes(type) ? cast<ShapedType>(type).clone(
                                  IntegerType::get(type.getContext(), 8))
                            : type;
  };
  auto getBytes = [&](Expr buffer) -> Value {
    return reinterpret(buffer.getBuilder(), buffer, convert(buffer.getType()));
  };
  simplifyAccesses(scope, needsBytes);
  rewriteAccesses(
      scope, needsBytes,
      [&](Expr buffer, ValueRange indices) -> Expr {
        ImplicitLocOpBuilder &b = buffer.getBuilder();
        return {b, memref::LoadOp::create(b, getBytes(buffer), indices)};
      },
      [&](Expr bits, Expr buffer, ValueRange indices) {
        Value byte = resize(bits, 8);
        memref::StoreOp::create(bits.getBuilder(), byte, getBytes(buffer),
                                indices);
      });
  return retypeMemRefs(
      scope, convert,
      llvm::IsaPred<ViewLikeOpInterface, memref::DimOp, memref::PrefetchOp>);
}

//===----------------------------------------------------------------------===//
// Words
//===----------------------------------------------------------------------===//

static bool isPackable(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && memref.getLayout().isIdentity() &&
         memref.getElementType().isIntOrFloat() &&
         llvm::isPowerOf2_32(memref.getElementTypeBitWidth());
}

static MemRefType getWordsType(MemRefType type) {
  int64_t count =
      type.hasStaticShape()
          ? llvm::divideCeilSigned(type.getNumElements() *
                                       type.getElementTypeBitWidth(),
                                   kWordBits)
          : ShapedType::kDynamic;
  return MemRefType::get(count, IntegerType::get(type.getContext(), kWordBits),
                         MemRefLayoutAttrInterface(), type.getMemorySpace());
}

namespace {
/// Where an element is among the words of its buffer.
class Place {
public:
  Place(Expr buffer, ValueRange indices) : b(buffer.getBuilder()) {
    auto type = cast<MemRefType>(buffer.getType());
    width = type.getElementTypeBitWidth();
    words = reinterpret(b, buffer, getWordsType(type));
    Expr element = Expr::constant(b, b.getIndexType(), 0);
    for (auto [axis, index] : llvm::enumerate(indices)) {
      if (axis > 0)
        element = element * buffer.apply<memref::DimOp>(int64_t(axis));
      element = element + Expr(b, index);
    }
    if (width > kWordBits) {
      word = element * 2;
      return;
    }
    int64_t perWord = kWordBits / width;
    word = element >> llvm::Log2_64(perWord);
    shift = (element & (perWord - 1)).to(b.getI32Type()) * width;

    auto space =
        dyn_cast_if_present<gpu::AddressSpaceAttr>(type.getMemorySpace());
    isPrivate = space && space.getValue() == gpu::AddressSpace::Private;
  }

  Expr load() const {
    if (width <= kWordBits)
      return loadWord(word) >> shift;
    Expr low = resize(loadWord(word), 64);
    return low | (resize(loadWord(word + 1), 64) << kWordBits);
  }

  void store(Expr bits) const {
    if (width > kWordBits) {
      storeWord(resize(bits, kWordBits), word);
      return storeWord(resize(bits >> kWordBits, kWordBits), word + 1);
    }
    Expr others = (((1 << width) - 1) << shift) ^ -1;
    Expr placed = resize(bits, kWordBits) << shift;
    if (isPrivate)
      return storeWord((loadWord(word) & others) | placed, word);
    // Other threads may be storing to the rest of the word.
    memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::andi, others, words,
                                ValueRange{word});
    memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::ori, placed, words,
                                ValueRange{word});
  }

private:
  Expr loadWord(Value index) const {
    return {b, memref::LoadOp::create(b, words, index)};
  }
  void storeWord(Value value, Value index) const {
    memref::StoreOp::create(b, value, words, index);
  }

  ImplicitLocOpBuilder &b;
  Value words;
  Expr word, shift;
  unsigned width;
  bool isPrivate = false;
};
} // namespace

/// Makes an allocation with dynamic sizes take its number of words instead.
template <typename OpTy>
static void countWords(OpTy alloc) {
  auto type = cast<MemRefType>(alloc.getMemref().getType());
  if (type.hasStaticShape())
    return;
  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  Expr count = Expr::constant(b, b.getIndexType(), 1);
  for (OpFoldResult size :
       getMixedValues(type.getShape(), alloc.getDynamicSizes(), b))
    count =
        count * Expr(b, getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
  int64_t width = type.getElementTypeBitWidth();
  alloc.getDynamicSizesMutable().assign(
      Value(width > kWordBits ? count * 2 : ceilDiv(count, kWordBits / width)));
}

static LogicalResult storeInWords(const Scope &scope) {
  auto needsWords = [&](Type type) { return scope.limits.needsWords(type); };
  if (scope.findOps(needsWords).empty())
    return success();
  simplifyAccesses(scope, needsWords);
  for (Operation *op : scope.findOps(needsWords))
    if (Type type = findType(op, [&](Type part) {
          return needsWords(part) && !isPackable(part);
        }))
      return op->emitOpError("has ")
             << type << ", which " << scope.limits.name
             << " cannot load; only dense ranked memrefs of scalars can be "
                "packed into words";

  rewriteAccesses(
      scope, needsWords,
      [](Expr buffer, ValueRange indices) {
        return Place(buffer, indices).load();
      },
      [](Expr bits, Expr buffer, ValueRange indices) {
        Place(buffer, indices).store(bits);
      });
  for (Operation *op : scope.findOps(needsWords))
    TypeSwitch<Operation *>(op)
        .Case<memref::AllocOp, memref::AllocaOp, gpu::AllocOp>(
            [](auto alloc) { countWords(alloc); });
  auto convert = [&](Type type) -> Type {
    return needsWords(type) ? getWordsType(cast<MemRefType>(type)) : type;
  };
  // All shapes of a dense buffer have the same words.
  scope.expand(needsWords, [](ImplicitLocOpBuilder &b, Operation *op) {
    if (!isa<memref::CollapseShapeOp, memref::ExpandShapeOp>(op))
      return Expr();
    return reinterpret(b, op->getOperand(0), op->getResult(0).getType());
  });
  return retypeMemRefs(scope, convert, [](Operation *) { return false; });
}

LogicalResult legalize::emulateStorage(const Scope &scope) {
  return success(succeeded(storeInBytes(scope)) &&
                 succeeded(storeInWords(scope)));
}
