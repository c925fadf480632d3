//===- LLMAttentionOps.td - Attention and the KV cache -----*- tablegen -*-===//

def LLM_AttentionOp : LLM_TensorOp<"attention",
    [AttrSizedOperandSegments, AllTypesMatch<["query", "result"]>]> {
  let summary = "Softmax attention over plain keys and values, or a cache";
  let description = [{
    The query is `[T, heads, size]`. Each KV head serves `heads / kv_heads`
    consecutive query heads.

    ```
    score[j] = scale * dot(query[t, h], key[j])    // scale defaults to size^-0.5
    score[j] = soft_cap * tanh(score[j] / soft_cap)             // if it is set
    result[t, h] = sum over visible j of softmax(score)[j] * value[j]
    ```

    With `causal`, a query at position `p` sees the keys `j <= p`, and with
    `window` only those of them with `j > p - window`. The mask, `[T, keys]`,
    also hides key `j` where `mask[t, j]` is false. A query that sees no key
    gives zeros.

    Plain keys and values are `[L, kv_heads, size]`, and the queries are the
    last positions: `p = L - T + t`.

    ```mlir
    %o = llm.attention %q keys(%k, %v : tensor<?x3x64xf32>, tensor<?x3x64xf32>)
        {causal} : tensor<?x9x64xf32>
    ```

    Over a cache, attention is always `causal`. Query `t` belongs to sequence
    `sequences[t]` and has `p = positions[t]`; see `llm.kv_append`. Keys and
    values are what `llm.kv_read` gives in f32. An `i8` cache also rounds the
    query, as it does a key. Each product of a softmax weight and a value's
    scale may then be rounded to a multiple of 1/32767 of the largest among up
    to 512 consecutive keys.

    ```mlir
    %o = llm.attention %q cache(%c[%table, %sequences, %positions]
        : !llm.kv_cache<3x64xf16, page_size = 32>, tensor<?x?xi32>,
          tensor<?xi32>, tensor<?xi32>) {causal} : tensor<?x9x64xf32>
    ```
  }];
  let arguments = (ins
    LLM_Floats<[3]>:$query,
    Optional<LLM_Floats<[3]>>:$key,
    Optional<LLM_Floats<[3]>>:$value,
    Optional<LLM_KVCacheType>:$cache,
    Optional<LLM_Indices<2>>:$page_table,
    Optional<LLM_Indices<1>>:$sequences,
    Optional<LLM_Indices<1>>:$positions,
    Optional<TensorRankOf<[I1], [2]>>:$mask,
    UnitAttr:$causal,
    OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$window,
    OptionalAttr<F32Attr>:$scale,
    OptionalAttr<F32Attr>:$soft_cap
  );
  let results = (outs LLM_Floats<[3]>:$result);
  let assemblyFormat = [{
    $query
    (`keys` `(` $key^ `,` $value `:` type($key) `,` type($value) `)`)?
    (`cache` `(` $cache^ `[` $page_table `,` $sequences `,` $positions `]` `:`
     qualified(type($cache)) `,` type($page_table) `,` type($sequences) `,`
     type($positions) `)`)?
    (`mask` `(` $mask^ `:` type($mask) `)`)?
    attr-dict `:` type($query)
  }];
  let extraClassDeclaration = [{
    int64_t getNumKVHeads();
    /// `scale`, or its default.
    float getScoreScale();
  }];
}

def LLM_KVCreateOp : LLM_Op<"kv_create", [NoMemoryEffect]> {
  let summary = "A cache of so many pages, all zeros";
  let description = [{
    ```mlir
    %c = llm.kv_create %pages : !llm.kv_cache<3x64xf16, page_size = 32>
    ```
  }];
  let arguments = (ins Index:$pages);
  let results = (outs LLM_KVCacheType:$result);
  let assemblyFormat = "$pages attr-dict `:` qualified(type($result))";
  let hasVerifier = 0;
}

def LLM_KVPagesOp : LLM_Op<"kv_pages", [Pure]> {
  let summary = "The number of pages in a cache";
  let description = [{
    ```mlir
    %n = llm.kv_pages %c : !llm.kv_cache<3x64xf16, page_size = 32>
    ```
  }];
  let arguments = (ins LLM_KVCacheType:$cache);
  let results = (outs Index:$result);
  let assemblyFormat = "$cache attr-dict `:` qualified(type($cache))";
  let hasFolder = 1;
  let hasVerifier = 0;
}

def LLM_KVAppendOp : LLM_Op<"kv_append", [NoMemoryEffect,
    AllTypesMatch<["cache", "result"]>, AllTypesMatch<["key", "value"]>]> {
  let summary = "Stores keys and values in a cache";
  let description = [{
    Keys and values are `[T, heads, size]`, and are rounded as the cache's
    type says. The tokens may come from several sequences. Token `t` goes to

    ```
    page = page_table[sequences[t], positions[t] / page_size]
    slot = positions[t] % page_size
    ```

    which must be a different place for each token. If any index is out of
    range, the call fails before anything is stored. The cache is updated in
    place unless its old value is still needed.

    ```mlir
    %new = llm.kv_append %c[%table, %sequences, %positions], %k, %v
        : !llm.kv_cache<3x64xf16, page_size = 32>, tensor<?x?xi32>,
          tensor<?xi32>, tensor<?xi32>, tensor<?x3x64xf32>
    ```
  }];
  let arguments = (ins
    LLM_KVCacheType:$cache,
    LLM_Indices<2>:$page_table,
    LLM_Indices<1>:$sequences,
    LLM_Indices<1>:$positions,
    LLM_Floats<[3]>:$key,
    LLM_Floats<[3]>:$value
  );
  let results = (outs LLM_KVCacheType:$result);
  let assemblyFormat = [{
    $cache `[` $page_table `,` $sequences `,` $positions `]` `,` $key `,` $value
    attr-dict `:` qualified(type($cache)) `,` type($page_table) `,`
    type($sequences) `,` type($positions) `,` type($key)
  }];
  let hasFolder = 1;
}

def LLM_KVReadOp : LLM_TensorOp<"kv_read", [AllTypesMatch<["key", "value"]>]> {
  let summary = "Reads keys and values from a cache";
  let description = [{
    Reads the places that `llm.kv_append` with the same indices writes.

    ```mlir
    %k, %v = llm.kv_read %c[%table, %sequences, %positions]
        : !llm.kv_cache<3x64xf16, page_size = 32>, tensor<?x?xi32>,
          tensor<?xi32>, tensor<?xi32> -> tensor<?x3x64xf32>
    ```
  }];
  let arguments = (ins
    LLM_KVCacheType:$cache,
    LLM_Indices<2>:$page_table,
    LLM_Indices<1>:$sequences,
    LLM_Indices<1>:$positions
  );
  let results = (outs LLM_Floats<[3]>:$key, LLM_Floats<[3]>:$value);
  let assemblyFormat = [{
    $cache `[` $page_table `,` $sequences `,` $positions `]` attr-dict `:`
    qualified(type($cache)) `,` type($page_table) `,` type($sequences) `,`
    type($positions) `->` type($key)
  }];
}

def LLM_KVCopyPagesOp : LLM_Op<"kv_copy_pages", [NoMemoryEffect,
    AllTypesMatch<["cache", "result"]>, AllTypesMatch<["from", "to"]>]> {
  let summary = "Copies whole pages within a cache";
  let description = [{
    Copies page `from[i]` over page `to[i]`, for each `i` in order. A forked
    sequence does this before it writes to a page that it shares.

    ```mlir
    %new = llm.kv_copy_pages %c, %from, %to
        : !llm.kv_cache<3x64xf16, page_size = 32>, tensor<?xi32>
    ```
  }];
  let arguments = (ins
    LLM_KVCacheType:$cache,
    LLM_Indices<1>:$from,
    LLM_Indices<1>:$to
  );
  let results = (outs LLM_KVCacheType:$result);
  let assemblyFormat = [{
    $cache `,` $from `,` $to attr-dict `:` qualified(type($cache)) `,`
    type($from)
  }];
  let hasFolder = 1;
  let hasVerifier = 0;
}
