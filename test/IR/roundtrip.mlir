// RUN: llm-opt %s | llm-opt | FileCheck %s
// RUN: llm-opt %s --mlir-print-op-generic | llm-opt | FileCheck %s
// RUN: llm-opt %s --emit-bytecode | llm-opt | FileCheck %s

!cache = !llm.kv_cache<3x64xf16, page_size = 32>
!matrix = !llm.quantized<512x64, q4_0>

// CHECK-LABEL: @schemes
// CHECK-SAME: a = #llm.scheme<q4_0>, b = #llm.scheme<q4_0>, c = #llm.scheme<q8_0>
// CHECK-SAME: d = #llm.scheme<q4f16_1>, e = #llm.scheme<q4f32_1>
// CHECK-SAME: f = #llm.scheme<q3f16_1>, g = #llm.scheme<q0bf16>
// CHECK-SAME: h = #llm.scheme<element = i5, group = 64, scale = bf16, zero_point = 15, rule = abs_max>
func.func private @schemes() attributes {
  a = #llm.scheme<q4>,
  b = #llm.scheme<element = i4, group = 32, scale = f16, zero_point = 8, rule = signed_peak>,
  c = #llm.scheme<element = i8, group = 32, scale = f16, zero_point = 127, rule = abs_max>,
  d = #llm.scheme<q4f16_0>,
  e = #llm.scheme<element = i4, group = 32, scale = f32, zero_point = 7, rule = abs_max_narrow>,
  f = #llm.scheme<element = i3, group = 40, scale = f16, zero_point = 3, rule = abs_max_narrow>,
  g = #llm.scheme<element = bf16, rule = cast>,
  h = #llm.scheme<element = i5, group = 64, scale = bf16, zero_point = 15, rule = abs_max>
}

// CHECK: @types(!llm.quantized<1x1, q0f32>,
// CHECK-SAME: !llm.quantized<2x9, element = i2, group = 4, scale = f32, zero_point = 2, rule = signed_peak>,
// CHECK-SAME: !llm.kv_cache<1x1024xbf16, page_size = 256>)
func.func private @types(!llm.quantized<1x1, q0f32>,
    !llm.quantized<2x9, element = i2, group = 4, scale = f32, zero_point = 2, rule = signed_peak>,
    !llm.kv_cache<1x1024xbf16, page_size = 256>)

// CHECK-LABEL: @weights
func.func @weights(%x: tensor<?x64xf32>, %ids: tensor<?xi32>) {
  // CHECK: llm.weight "/a b.safetensors" "head" : tensor<512x64xbf16>
  %w = llm.weight "/a b.safetensors" "head" : tensor<512x64xbf16>
  // CHECK: llm.quantize %{{.*}} : tensor<512x64xbf16> -> !llm.quantized<512x64, q4_0>
  %q = llm.quantize %w : tensor<512x64xbf16> -> !matrix
  // CHECK: llm.dequantize %{{.*}} : !llm.quantized<512x64, q4_0> -> tensor<512x64xf32>
  %d = llm.dequantize %q : !matrix -> tensor<512x64xf32>
  // CHECK: llm.quantized_matmul %arg0, %{{[0-9]+}} : tensor<?x64xf32>, !llm.quantized<512x64, q4_0> -> tensor<?x512xf32>
  %a = llm.quantized_matmul %x, %q : tensor<?x64xf32>, !matrix -> tensor<?x512xf32>
  // CHECK: llm.quantized_matmul %arg0, %{{[0-9]+}} activations = int8 : {{.*}} -> tensor<4x512xf16>
  %b = llm.quantized_matmul %x, %q activations = int8 : tensor<?x64xf32>, !matrix -> tensor<4x512xf16>
  // CHECK: llm.embedding %{{.*}}, %arg1 : !llm.quantized<512x64, q4_0>, tensor<?xi32> -> tensor<?x64xf32>
  %e = llm.embedding %q, %ids : !matrix, tensor<?xi32> -> tensor<?x64xf32>
  // CHECK: llm.embedding %arg0, %arg1 : tensor<?x64xf32>, tensor<?xi32> -> tensor<?x64xf32>
  %f = llm.embedding %x, %ids : tensor<?x64xf32>, tensor<?xi32> -> tensor<?x64xf32>
  return
}

// CHECK-LABEL: @layers
func.func @layers(%x: tensor<?x2x4xf32>, %w: tensor<4xf16>, %p: tensor<?xi32>) {
  // CHECK: llm.rms_norm %arg0, %arg1 {epsilon = 5.000000e-01 : f32} : tensor<?x2x4xf32>, tensor<4xf16>
  %a = llm.rms_norm %x, %w {epsilon = 0.5 : f32} : tensor<?x2x4xf32>, tensor<4xf16>
  // CHECK: llm.layer_norm %arg0, %arg1 {epsilon = 5.000000e-01 : f32} : tensor<?x2x4xf32>, tensor<4xf16>
  %b = llm.layer_norm %x, %w {epsilon = 0.5 : f32} : tensor<?x2x4xf32>, tensor<4xf16>
  // CHECK: llm.layer_norm %arg0, %arg1, %arg1 {{.*}} : tensor<?x2x4xf32>, tensor<4xf16>, tensor<4xf16>
  %c = llm.layer_norm %x, %w, %w {epsilon = 0.5 : f32} : tensor<?x2x4xf32>, tensor<4xf16>, tensor<4xf16>
  // CHECK: llm.rope %arg0, %arg2 {base = 1.000000e+04 : f32} : tensor<?x2x4xf32>, tensor<?xi32>
  %d = llm.rope %x, %p {base = 1.0e4 : f32} : tensor<?x2x4xf32>, tensor<?xi32>
  // CHECK: llm.rope %arg0, %arg2 {frequencies = array<f32: 5.000000e-01>, interleaved}
  %e = llm.rope %x, %p {frequencies = array<f32: 0.5>, interleaved} : tensor<?x2x4xf32>, tensor<?xi32>
  return
}

// CHECK-LABEL: @attention
func.func @attention(%q: tensor<?x9x64xf32>, %k: tensor<?x3x64xf32>, %mask: tensor<?x?xi1>,
                     %table: tensor<?x?xi32>, %i: tensor<?xi32>, %n: index) {
  // CHECK: llm.attention %arg0 keys(%arg1, %arg1 : tensor<?x3x64xf32>, tensor<?x3x64xf32>) mask(%arg2 : tensor<?x?xi1>) : tensor<?x9x64xf32>
  %a = llm.attention %q keys(%k, %k : tensor<?x3x64xf32>, tensor<?x3x64xf32>)
      mask(%mask : tensor<?x?xi1>) : tensor<?x9x64xf32>
  // CHECK: %[[EMPTY:.*]] = llm.kv_create %arg5 : !llm.kv_cache<3x64xf16, page_size = 32>
  %empty = llm.kv_create %n : !cache
  // CHECK: llm.kv_pages %[[EMPTY]] : !llm.kv_cache<3x64xf16, page_size = 32>
  %pages = llm.kv_pages %empty : !cache
  // CHECK: %[[FULL:.*]] = llm.kv_append %[[EMPTY]][%arg3, %arg4, %arg4], %arg1, %arg1 : !llm.kv_cache
  %full = llm.kv_append %empty[%table, %i, %i], %k, %k
      : !cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x3x64xf32>
  // CHECK: llm.kv_read %[[FULL]][%arg3, %arg4, %arg4] : {{.*}} -> tensor<?x3x64xf32>
  %key, %value = llm.kv_read %full[%table, %i, %i]
      : !cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<?x3x64xf32>
  // CHECK: llm.kv_copy_pages %[[FULL]], %arg4, %arg4 : !llm.kv_cache<3x64xf16, page_size = 32>, tensor<?xi32>
  %copy = llm.kv_copy_pages %full, %i, %i : !cache, tensor<?xi32>
  // CHECK: llm.attention %arg0 cache(%[[FULL]][%arg3, %arg4, %arg4] : {{.*}}) {causal, scale = 5.000000e-01 : f32, soft_cap = 3.000000e+01 : f32, window = 4 : i32}
  %b = llm.attention %q cache(%full[%table, %i, %i] : !cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>)
      {causal, scale = 0.5 : f32, soft_cap = 30.0 : f32, window = 4 : i32} : tensor<?x9x64xf32>
  return
}

func.func private @kernel(tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> attributes {llm.kernel}

// CHECK-LABEL: @dispatch
func.func @dispatch(%x: tensor<4xf32>) {
  // CHECK: llm.dispatch @kernel(%arg0 : tensor<4xf32>) outs(%arg0 : tensor<4xf32>)
  %y = llm.dispatch @kernel(%x : tensor<4xf32>) outs(%x : tensor<4xf32>)
  return
}
