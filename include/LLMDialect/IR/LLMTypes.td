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
  }];
  let parameters = (ins
    "int64_t":$numHeads,
    "int64_t":$headSize,
    "::mlir::Type":$elementType,
    "int64_t":$pageSize
  );
}

#endif // LLMDIALECT_IR_LLMTYPES_TD
