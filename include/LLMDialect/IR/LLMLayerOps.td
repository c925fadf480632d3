//===- LLMLayerOps.td - Ops on one token at a time ---------*- tablegen -*-===//

def LLM_RmsNormOp : LLM_TensorOp<"rms_norm",
    [AllTypesMatch<["input", "result"]>]> {
  let summary = "Root-mean-square normalization along the last axis";
  let description = [{
    `result = input / sqrt(mean(input^2) + epsilon) * weight`

    ```mlir
    %y = llm.rms_norm %x, %w {epsilon = 1.0e-5 : f32}
        : tensor<?x64xf32>, tensor<64xbf16>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[2, 3]>:$input,
    LLM_Floats<[1]>:$weight,
    F32Attr:$epsilon
  );
  let results = (outs LLM_Floats<[2, 3]>:$result);
  let assemblyFormat = [{
    $input `,` $weight attr-dict `:` type($input) `,` type($weight)
  }];
}

def LLM_LayerNormOp : LLM_TensorOp<"layer_norm",
    [AllTypesMatch<["input", "result"]>]> {
  let summary = "Layer normalization along the last axis";
  let description = [{
    With `centered = input - mean(input)`:

    `result = centered / sqrt(mean(centered^2) + epsilon) * weight + bias`

    ```mlir
    %y = llm.layer_norm %x, %w, %b {epsilon = 1.0e-5 : f32}
        : tensor<?x64xf32>, tensor<64xf32>, tensor<64xf32>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[2, 3]>:$input,
    LLM_Floats<[1]>:$weight,
    Optional<LLM_Floats<[1]>>:$bias,
    F32Attr:$epsilon
  );
  let results = (outs LLM_Floats<[2, 3]>:$result);
  let assemblyFormat = [{
    $input `,` $weight (`,` $bias^)? attr-dict `:` type($input) `,`
    type($weight) (`,` type($bias)^)?
  }];
}

def LLM_RopeOp : LLM_TensorOp<"rope", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotary position embedding";
  let description = [{
    The input is `[tokens, heads, size]`. In each head, pair `i` is rotated by
    the angle `positions[t] * frequencies[i]`, a product in `f32`:

    `(a, b) -> (a cos - b sin, b cos + a sin)`

    With `R` pairs, pair `i` is elements `i` and `i + R`, or `2i` and `2i + 1`
    if `interleaved`. Elements from `2R` on are unchanged. Give either the `R`
    `frequencies` or a `base`, which means `R = size / 2` and
    `frequencies[i] = base^(-i / R)`.

    ```mlir
    %r = llm.rope %q, %positions {base = 1.0e4 : f32}
        : tensor<?x9x64xf32>, tensor<?xi32>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[3]>:$input,
    LLM_Indices<1>:$positions,
    OptionalAttr<F32Attr>:$base,
    OptionalAttr<DenseF32ArrayAttr>:$frequencies,
    UnitAttr:$interleaved
  );
  let results = (outs LLM_Floats<[3]>:$result);
  let assemblyFormat = [{
    $input `,` $positions attr-dict `:` type($input) `,` type($positions)
  }];
  let extraClassDeclaration = [{
    /// The frequencies that `base` stands for, rounded as `transformers` does.
    static ::llvm::SmallVector<float> computeFrequencies(float base,
                                                         int64_t pairs);
    /// The frequency of each pair, whichever way it was given.
    ::llvm::SmallVector<float> getPairFrequencies();
  }];
}
