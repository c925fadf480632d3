//===- Patterns.h - The parts of convert-llm-to-linalg ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOLINALG_PATTERNS_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOLINALG_PATTERNS_H

#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Transforms/TensorBuilder.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::llm {

/// The tensors that each operand of an op has become.
template <typename OpTy>
using Expanded = typename OpConversionPattern<OpTy>::OneToNOpAdaptor;

/// The tensors that each result of an op becomes.
using Replacements = SmallVector<SmallVector<Value>>;

/// Adds a pattern that replaces every `OpTy` with what `lower` builds.
template <typename OpTy>
void addLowering(const TypeConverter &converter, RewritePatternSet &patterns,
                 Replacements (*lower)(TensorBuilder &, OpTy, Expanded<OpTy>)) {
  struct Lowering : OpConversionPattern<OpTy> {
    Lowering(const TypeConverter &converter, MLIRContext *context,
             decltype(lower) lower)
        : OpConversionPattern<OpTy>(converter, context), build(lower) {}

    LogicalResult
    matchAndRewrite(OpTy op, Expanded<OpTy> operands,
                    ConversionPatternRewriter &rewriter) const final {
      TensorBuilder builder(op.getLoc(), rewriter);
      rewriter.replaceOpWithMultiple(op, build(builder, op, operands));
      return success();
    }

    decltype(lower) build;
  };
  patterns.add<Lowering>(converter, patterns.getContext(), lower);
}

/// An f32 tensor, whose dynamic size is `tokens`.
inline Value emptyF32(TensorBuilder &b, ArrayRef<int64_t> shape,
                      Value tokens = {}) {
  return b.empty(RankedTensorType::get(shape, b.getF32Type()), tokens);
}

/// A cache as an op with a page table sees it.
struct PagedCache {
  template <typename OpTy>
  PagedCache(TensorBuilder &b, OpTy op, Expanded<OpTy> operands)
      : b(b), layout{op.getCache().getType()}, storage(operands.getCache()[0]),
        table(operands.getPageTable()[0]),
        sequences(operands.getSequences()[0]),
        positions(operands.getPositions()[0]) {}

  enum class Half : uint8_t { Key, Value };

  Expr getPosition(Value token) const {
    return b.extract(positions, {token}).toIndex();
  }
  /// The first three indices in `storage` of a position in the sequence of
  /// `token`.
  SmallVector<Value> getPageIndices(Half half, Value token, Expr position,
                                    Value head) const;
  /// All four, for an element of a float cache.
  SmallVector<Value> getIndices(Half half, Value token, Expr position,
                                Value head, Expr element) const;
  /// The value of an element. The keys of an int8 cache are rotated.
  Expr load(Half half, Value token, Expr position, Value head,
            Expr element) const;
  Expr loadInt8(Half half, Value token, Expr position, Value head,
                Expr element) const;
  /// Rounds `heads` and stores them in `into`, an int8 cache's storage.
  Value appendInt8(Value into, Half half, Value heads) const;

  TensorBuilder &b;
  PageLayout layout;
  Value storage, table, sequences, positions;
};

/// Rotates and rounds queries, to meet the stored keys of an int8 cache.
Value roundInt8Queries(TensorBuilder &b, KVCacheType type, Value queries);
Value unrotateInt8Keys(TensorBuilder &b, KVCacheType type, Value keys);

void populateAttentionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns);
void populateLayerPatterns(const TypeConverter &converter,
                           RewritePatternSet &patterns);
void populateRecurrencePatterns(const TypeConverter &converter,
                                RewritePatternSet &patterns);
/// Also adds the conversion of `QuantizedType`.
void populateQuantizedPatterns(TypeConverter &converter,
                               RewritePatternSet &patterns);

/// Replace every `llm.weight`.
LogicalResult convertWeightsToArguments(ModuleOp module);
LogicalResult convertWeightsToResources(ModuleOp module);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOLINALG_PATTERNS_H
