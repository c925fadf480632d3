//===- LLMTypes.td - Types of the llm dialect --------------*- tablegen -*-===//

#ifndef LLMDIALECT_IR_LLMTYPES_TD
#define LLMDIALECT_IR_LLMTYPES_TD

include "LLMDialect/IR/LLMAttrs.td"

class LLM_Type<string name, string typeMnemonic> : TypeDef<LLM_Dialect, name> {
  let mnemonic = typeMnemonic;
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def LLM_QuantizedType : LLM_Type<"Quantized", "quantized"> {
  let summary = "quantized matrix";
  let description = [{
    A matrix of static shape whose rows are quantized by a `#llm.scheme`. Its
    layout in memory is the target's choice.

    ```mlir
    !llm.quantized<1536x576, q4_0>
    ```
  }];
  let parameters = (ins
    "int64_t":$rows,
    "int64_t":$columns,
    "::mlir::llm::SchemeAttr":$scheme
  );
  let extraClassDeclaration = [{
    int64_t getGroupsPerRow() const {
      return ::llvm::divideCeil(getColumns(), getScheme().getGroupSize());
    }
    /// The shapes of the operands of an `llm.assemble` with this result.
    ::llvm::SmallVector<int64_t, 4> getCodesShape(::mlir::Type stored) const;
    ::llvm::SmallVector<int64_t, 4>
    getScalesShape(::llvm::ArrayRef<int64_t> block) const;
    ::llvm::SmallVector<::llvm::SmallVector<int64_t, 4>>
    getOperandShapes(::mlir::Type codes, ::llvm::ArrayRef<int64_t> block) const;
  }];
}

def LLM_KVCacheType : LLM_Type<"KVCache", "kv_cache"> {
  let summary = "paged KV cache";
  let description = [{
    One layer's keys and values, as a pool of pages whose number is known at
    run time. A page holds `page_size` positions, a power of two up to 256, of
    every head. This one has 3 heads of size 64:

    ```mlir
    !llm.kv_cache<3x64xf16, page_size = 32>
    ```

    With `f16`, `bf16` or `f32` it rounds each element to the nearest. With `i8`
    it keeps codes and an f32 scale for each head of a position:

    ```
    scale = max(abs(v)) / 127                               // a value v
    stored v = scale * round(v / scale)

    r = H k                                                 // a key k
    scale = max(max(abs(r)) / 90, max(length(group of r)) / 178)
    stored k = H (scale * round(r / scale)) / n
    ```

    `H[i, j] = (-1)^popcount(i & j)` applies to each `n` consecutive elements,
    where `n` is the largest power of two that divides the head size. Element
    `i` is in the group `(i / 64, i / 2 % 2)`. The head size must be a multiple
    of 16 and the page size at least 32, and only a CPU runs such a cache.
  }];
  let parameters = (ins
    "int64_t":$numHeads,
    "int64_t":$headSize,
    "::mlir::Type":$elementType,
    "int64_t":$pageSize
  );
}

#endif // LLMDIALECT_IR_LLMTYPES_TD
