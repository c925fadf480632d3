//===- LLMRecurrenceOps.td - Layers that carry a state -----*- tablegen -*-===//

def LLM_RecurrenceOp : LLM_TensorOp<"recurrence", [IsolatedFromAbove,
    AllTypesMatch<["state", "new_state"]>]> {
  let summary = "Carries a state from each token to the next, in each channel";
  let description = [{
    Each input is `[T, channels]`, or `[channels]` if all tokens share it, and
    each output is `[T, channels]`. The body takes the state's variables and
    then an element of each input, and yields the new variables and then an
    element of each output, all as `f32`. It holds constants and elementwise
    ops on scalars.

    The state is `[pages, variables, channels]`, and is paged like a cache; see
    `llm.kv_append`. A page keeps the variables as they were after the last of
    its `page_size` positions that has run. With `p = positions[t]`, the tokens
    run in order:

    ```
    page(p) = page_table[sequences[t], p / page_size]
    old = initial if p == 0 else state[page(p - 1)]
    state[page(p)], outputs[t] = body(old, inputs[t])
    ```

    So a sequence can go on from its end, or from the end of any full page. If
    any index is out of range, the call fails before anything is stored. The
    state is updated in place unless its old value is still needed, or it is a
    function's argument without `bufferization.writable`.

    This is a moving average:

    ```mlir
    %new, %y = llm.recurrence %state[%table, %sequences, %positions]
        ins(%x, %keep : tensor<?x8xf32>, tensor<8xf16>)
        {initial = array<f32: 0.0>, page_size = 32}
        : tensor<?x1x8xf32>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>
        -> tensor<?x8xf32> {
    ^bb0(%old: f32, %element: f32, %factor: f32):
      %kept = arith.mulf %old, %factor : f32
      %sum = arith.addf %kept, %element : f32
      llm.yield %sum, %sum : f32, f32
    }
    ```
  }];
  let arguments = (ins
    TensorRankOf<[F32], [3]>:$state,
    LLM_Indices<2>:$page_table,
    LLM_Indices<1>:$sequences,
    LLM_Indices<1>:$positions,
    Variadic<LLM_Floats<[1, 2]>>:$inputs,
    DenseF32ArrayAttr:$initial,
    I64Attr:$page_size
  );
  let results = (outs
    TensorRankOf<[F32], [3]>:$new_state,
    Variadic<LLM_Floats<[2]>>:$outputs
  );
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $state `[` $page_table `,` $sequences `,` $positions `]`
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? attr-dict `:` type($state) `,`
    type($page_table) `,` type($sequences) `,` type($positions)
    (`->` type($outputs)^)? $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getNumVariables() { return getState().getType().getDimSize(1); }
    int64_t getNumChannels() { return getState().getType().getDimSize(2); }
  }];
}

def LLM_YieldOp : LLM_Op<"yield", [Pure, Terminator,
    HasParent<"RecurrenceOp">]> {
  let summary = "Ends the body of an `llm.recurrence`";
  let description = [{
    ```mlir
    llm.yield %variable, %output : f32, f32
    ```
  }];
  let arguments = (ins Variadic<F32>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}
