//===- LLMWeightOps.td - Weights and their products --------*- tablegen -*-===//

def LLM_WeightOp : LLM_Op<"weight", [Pure]> {
  let summary = "A tensor in a file";
  let description = [{
    Names a tensor in a safetensors or GGUF file, or in the shards that a
    `.json` index lists, by absolute path. The file is not opened until its
    data is needed, and must then agree with the type. The parts of a packed
    matrix have names such as `output.weight:codes`; docs/formats.md lists them.

    ```mlir
    %w = llm.weight "/models/a.safetensors" "lm_head.weight" : tensor<512x64xbf16>
    ```
  }];
  let arguments = (ins StrAttr:$file, StrAttr:$tensor);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$file $tensor attr-dict `:` type($result)";
}

def LLM_BalanceOp : LLM_Op<"balance", [Pure]> {
  let summary = "Scales a matrix's columns before it is quantized";
  let description = [{
    `result[n, k] = input[n, k] * sqrt(max(abs(gain[k]), 1))`

    Given the weight of the norm before a matmul, this moves precision to the
    columns whose inputs are large. The matrix's users divide by the same
    factors. Between weights and an `llm.quantize` it runs when compiling.

    ```mlir
    %b = llm.balance %w, %gain
        : tensor<512x64xbf16>, tensor<64xbf16> -> tensor<512x64xf32>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[2]>:$input,
    LLM_Floats<[1]>:$gain
  );
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = [{
    $input `,` $gain attr-dict `:` type($input) `,` type($gain) `->`
    type($result)
  }];
}

def LLM_QuantizeOp : LLM_Op<"quantize", [Pure]> {
  let summary = "Quantizes a matrix";
  let description = [{
    Applies the rule of the result's scheme to each group. Values and scales
    too large for their type saturate, and a group of zeros stays zeros.

    ```mlir
    %q = llm.quantize %w : tensor<512x64xbf16> -> !llm.quantized<512x64, q4_0>
    ```
  }];
  let arguments = (ins LLM_Floats<[2]>:$input);
  let results = (outs LLM_QuantizedType:$result);
  let assemblyFormat = [{
    $input attr-dict `:` type($input) `->` qualified(type($result))
  }];
}

def LLM_AssembleOp : LLM_Op<"assemble", [Pure]> {
  let summary = "A quantized matrix with given codes and scales";
  let description = [{
    `codes` has a row for each row of the result. An element is either one
    code, as an `i8` or as the scheme's 8-bit float, or an `i32` that holds as
    many as fit, from its lowest bit. Rows of such words are padded to whole
    groups, with any codes. A code beyond the scheme's range, such as a NaN,
    saturates.

    Element `[n, k]` has the scale `scales[n / block[0], k / block[1]]`, and
    trailing axes of size 1 may be left out. A block is as wide as the matrix,
    or a whole number of groups.

    ```mlir
    %q = llm.assemble %codes, %scales block = [128, 128]
        : tensor<130x200xf8E4M3FN>, tensor<2x2xf32>
        -> !llm.quantized<130x200, e4m3_e4m3_f16>
    ```

    `extras` are the offsets and then the factors, if the scheme has them, and
    need blocks of one row. Offsets have the shape of the scales, and are `i8`
    if they are zero points. Factors are `i8`, with each group's side by side.

    ```mlir
    %q = llm.assemble %codes, %scales, %offsets, %factors block = [1, 256]
        : tensor<8x512xi8>, tensor<8x2xf16>, tensor<8x2xf16>, tensor<8x32xi8>
        -> !llm.quantized<8x512, q4_k>
    ```
  }];
  let arguments = (ins
    TensorRankOf<[I8, I32, F8E4M3FN, F8E5M2], [2]>:$codes,
    TensorRankOf<[F16, BF16, F32, F64], [0, 1, 2]>:$scales,
    Variadic<TensorRankOf<[I8, F16, BF16, F32], [2]>>:$extras,
    DenseI64ArrayAttr:$block
  );
  let results = (outs LLM_QuantizedType:$result);
  let assemblyFormat = [{
    $codes `,` $scales (`,` $extras^)? `block` `=` $block attr-dict `:`
    type($codes) `,` type($scales) (`,` type($extras)^)? `->`
    qualified(type($result))
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$codes,
                   "::mlir::Value":$scales, "::llvm::ArrayRef<int64_t>":$block), [{
      build($_builder, $_state, type, codes, scales, ::mlir::ValueRange(), block);
    }]>
  ];
}

def LLM_DequantizeOp : LLM_Op<"dequantize", [Pure]> {
  let summary = "The values of a quantized matrix";
  let description = [{
    `result[n, k] = (code[n, k] - zero_point) * scale[n, k / group]`, where an
    8-bit float counts as its value. `#llm.scheme` describes offsets and factors.

    ```mlir
    %w = llm.dequantize %q : !llm.quantized<512x64, q4_0> -> tensor<512x64xf32>
    ```
  }];
  let arguments = (ins LLM_QuantizedType:$input);
  let results = (outs LLM_Floats<[2]>:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($result)
  }];
  let hasFolder = 1;
}

def LLM_QuantizedMatmulOp : LLM_TensorOp<"quantized_matmul"> {
  let summary = "Multiplies activations by a quantized matrix, transposed";
  let description = [{
    `result[t, n] = sum over k of input[t, k] * dequantize(weight)[n, k]`

    With `activations = int8`, which needs an integer scheme, each row of the
    input is first rounded, in the weight's groups, to the nearest multiples of
    `max(abs(group)) / 127`.

    ```mlir
    %y = llm.quantized_matmul %x, %q activations = int8
        : tensor<?x64xf32>, !llm.quantized<512x64, q4_0> -> tensor<?x512xf32>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[2]>:$input,
    LLM_QuantizedType:$weight,
    DefaultValuedAttr<LLM_ActivationsAttr,
                      "::mlir::llm::Activations::F32">:$activations
  );
  let results = (outs LLM_Floats<[2]>:$result);
  let assemblyFormat = [{
    $input `,` $weight (`activations` `=` $activations^)? attr-dict `:`
    type($input) `,` qualified(type($weight)) `->` type($result)
  }];
}

def LLM_EmbeddingOp : LLM_TensorOp<"embedding"> {
  let summary = "Looks rows up in a table";
  let description = [{
    `result[t, k] = table[ids[t], k]`

    The table is quantized, or a tensor whose number of rows may be dynamic. An
    id outside it fails the call.

    ```mlir
    %x = llm.embedding %q, %ids
        : !llm.quantized<512x64, q4_0>, tensor<?xi32> -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins
    AnyTypeOf<[LLM_Floats<[2]>, LLM_QuantizedType]>:$table,
    LLM_Indices<1>:$ids
  );
  let results = (outs LLM_Floats<[2]>:$result);
  let assemblyFormat = [{
    $table `,` $ids attr-dict `:` type($table) `,` type($ids) `->` type($result)
  }];
  let hasCanonicalizer = 1;
}
