//===- LLMOps.td - Ops of the llm dialect ------------------*- tablegen -*-===//

#ifndef LLMDIALECT_IR_LLMOPS_TD
#define LLMDIALECT_IR_LLMOPS_TD

include "LLMDialect/IR/LLMTypes.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class LLM_Op<string mnemonic, list<Trait> traits = []>
    : Op<LLM_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// An op whose result's dynamic sizes follow from its operands.
class LLM_TensorOp<string mnemonic, list<Trait> traits = []>
    : LLM_Op<mnemonic, traits # [NoMemoryEffect,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]>;

class LLM_Floats<list<int> ranks> : TensorRankOf<[F32, F16, BF16], ranks>;
class LLM_Indices<int rank> : TensorRankOf<[I32], [rank]>;

include "LLMDialect/IR/LLMWeightOps.td"
include "LLMDialect/IR/LLMLayerOps.td"
include "LLMDialect/IR/LLMAttentionOps.td"
include "LLMDialect/IR/LLMRecurrenceOps.td"

def LLM_DispatchOp : LLM_Op<"dispatch", [AttrSizedOperandSegments,
    NoMemoryEffect, DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    TypesMatchWith<"results have the types of the outputs", "outputs",
                   "results", "$_self">]> {
  let summary = "Runs a kernel";
  let description = [{
    Made by `llm-form-kernels`. The callee takes the inputs and then the
    outputs. At first it returns the outputs' new values; once it is scheduled
    it takes buffers, updates them and returns nothing.

    ```mlir
    %y = llm.dispatch @kernel(%x : tensor<?x8xf32>) outs(%empty : tensor<?x8xf32>)
    ```
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$callee,
    Variadic<AnyType>:$inputs,
    Variadic<AnyType>:$outputs
  );
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $callee `(` ($inputs^ `:` type($inputs))? `)`
    `outs` `(` $outputs `:` type($outputs) `)` attr-dict
  }];
  let hasVerifier = 0;
}

def LLM_LaunchOp : LLM_Op<"launch", [AttrSizedOperandSegments]> {
  let summary = "Queues workgroups of a device program";
  let description = [{
    Runs the program whose `#llm.program` has this id on `groups` workgroups
    along one axis, which may be none, after all that was queued before. Each
    buffer is a dense range of device memory. Unlike `gpu.launch_func` it does
    not tie the host's element types to the device's, which may be legalized.

    ```mlir
    llm.launch 3 groups(%n) buffers(%x : memref<?xf32>) scalars(%size)
    ```
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative]>:$program,
    Index:$groups,
    Arg<Variadic<MemRefRankOf<[AnyType], [1]>>, "", [MemRead, MemWrite]>:$buffers,
    Variadic<I32>:$scalars
  );
  let assemblyFormat = [{
    $program `groups` `(` $groups `)` `buffers` `(` $buffers `:` type($buffers) `)`
    `scalars` `(` $scalars `)` attr-dict
  }];
  let hasVerifier = 0;
}

def LLM_AddressOp : LLM_Op<"address", [Pure]> {
  let summary = "Where a buffer of a device program starts";
  let description = [{
    For instructions that take addresses, where `index` is too narrow. The
    result is an `i64` for the device's memory, and an `i32` for a workgroup's.

    ```mlir
    %address = llm.address %weights : memref<?xi32> -> i64
    ```
  }];
  let arguments = (ins MemRefRankOf<[AnyType], [1]>:$buffer);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 0;
}

def LLM_EmptyOp : LLM_Op<"empty", [Pure]> {
  let summary = "A quantized matrix of unspecified contents";
  let description = [{
    Like `tensor.empty`, it is an output for `llm.dispatch`.

    ```mlir
    %empty = llm.empty : !llm.quantized<512x64, q4_0>
    ```
  }];
  let results = (outs LLM_QuantizedType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 0;
}

#endif // LLMDIALECT_IR_LLMOPS_TD
