// RUN: llm-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<?x4x8xf32>) {
  // expected-error @below {{needs either keys and values, or a cache}}
  %0 = llm.attention %q : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %s: tensor<?xi32>, %p: tensor<?xi32>) {
  // expected-error @below {{needs either keys and values, or a cache}}
  %0 = llm.attention %q keys(%q, %q : tensor<?x4x8xf32>, tensor<?x4x8xf32>) cache(%c[%t, %s, %p] : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) {causal} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %s: tensor<?xi32>, %p: tensor<?xi32>) {
  // expected-error @below {{over a cache must be causal}}
  %0 = llm.attention %q cache(%c[%t, %s, %p] : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{with a window must be causal}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) {window = 2 : i32} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{attribute 'window' failed to satisfy constraint}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) {causal, window = 0 : i32} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{scale must be finite}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) {scale = 0x7F800000 : f32} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{soft_cap must be positive and finite}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) {soft_cap = 0.0 : f32} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x?x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{axis 1 of query must have a static, positive size}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) : tensor<?x?x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x2048xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{the head size must be from 1 to 1024, but is 2048}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) : tensor<?x4x2048xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x0x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{axis 1 of key must have a static, positive size}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x0x8xf32>, tensor<?x2x8xf32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x4xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{axis 2 of key must have size 8}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x4xf32>, tensor<?x2x8xf32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x1x8xf32>) {
  // expected-error @below {{axis 1 of value must have size 2}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x1x8xf32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x4xf32>) {
  // expected-error @below {{axis 2 of value must have size 8}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x4xf32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<2x2x8xf32>, %v: tensor<3x2x8xf32>) {
  // expected-error @below {{axis 0 of value has size 3, but axis 0 of key has size 2}}
  %0 = llm.attention %q keys(%k, %v : tensor<2x2x8xf32>, tensor<3x2x8xf32>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %k: tensor<2x2x8xf32>, %v: tensor<?x2x8xf32>, %m: tensor<?x3xi1>) {
  // expected-error @below {{axis 1 of mask has size 3, but axis 0 of key has size 2}}
  %0 = llm.attention %q keys(%k, %v : tensor<2x2x8xf32>, tensor<?x2x8xf32>) mask(%m : tensor<?x3xi1>) : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>, %m: tensor<3x?xi1>) {
  // expected-error @below {{axis 0 of mask has size 3, but axis 0 of query has size 2}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) mask(%m : tensor<3x?xi1>) : tensor<2x4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x3x8xf32>, %k: tensor<?x2x8xf32>, %v: tensor<?x2x8xf32>) {
  // expected-error @below {{has 3 query heads, which is no multiple of its 2 KV heads}}
  %0 = llm.attention %q keys(%k, %v : tensor<?x2x8xf32>, tensor<?x2x8xf32>) : tensor<?x3x8xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x4xf32>, %c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %s: tensor<?xi32>, %p: tensor<?xi32>) {
  // expected-error @below {{axis 2 of query must have size 8}}
  %0 = llm.attention %q cache(%c[%t, %s, %p] : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) {causal} : tensor<?x4x4xf32>
  return
}

// -----

func.func @f(%q: tensor<?x4x8xf32>, %c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %s: tensor<2xi32>, %p: tensor<3xi32>) {
  // expected-error @below {{axis 0 of positions has size 3, but axis 0 of sequences has size 2}}
  %0 = llm.attention %q cache(%c[%t, %s, %p] : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<2xi32>, tensor<3xi32>) {causal} : tensor<?x4x8xf32>
  return
}

// -----

func.func @f(%c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %p: tensor<?xi32>, %k: tensor<?x1x8xf32>) {
  // expected-error @below {{axis 1 of key must have size 2}}
  %0 = llm.kv_append %c[%t, %p, %p], %k, %k : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x1x8xf32>
  return
}

// -----

func.func @f(%c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %p: tensor<2xi32>, %k: tensor<3x2x8xf32>) {
  // expected-error @below {{axis 0 of key has size 3, but axis 0 of positions has size 2}}
  %0 = llm.kv_append %c[%t, %p, %p], %k, %k : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<2xi32>, tensor<2xi32>, tensor<3x2x8xf32>
  return
}

// -----

func.func @f(%c: !llm.kv_cache<2x8xf16, page_size = 4>, %t: tensor<?x?xi32>, %p: tensor<?xi32>) {
  // expected-error @below {{axis 2 of key must have size 8}}
  %k, %v = llm.kv_read %c[%t, %p, %p] : !llm.kv_cache<2x8xf16, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<?x2x4xf32>
  return
}
