// RUN: llm-opt %s --inline --resolve-shaped-type-result-dims --canonicalize | FileCheck %s

!cache = !llm.kv_cache<1x4xf16, page_size = 2>
!f16 = !llm.quantized<4x8, q0f16>
!q4 = !llm.quantized<4x8, q4_0>

// CHECK-LABEL: @exact_round_trip
// CHECK-NEXT: return %arg0
func.func @exact_round_trip(%x: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %q = llm.quantize %x : tensor<4x8xf16> -> !f16
  %y = llm.dequantize %q : !f16 -> tensor<4x8xf16>
  return %y : tensor<4x8xf16>
}

// CHECK-LABEL: @round_trips_that_round
// CHECK-COUNT-2: llm.dequantize
func.func @round_trips_that_round(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %p = llm.quantize %x : tensor<4x8xf32> -> !f16
  %q = llm.quantize %x : tensor<4x8xf32> -> !q4
  %y = llm.dequantize %p : !f16 -> tensor<4x8xf32>
  %z = llm.dequantize %q : !q4 -> tensor<4x8xf32>
  return %y, %z : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @embedding
// CHECK-NEXT: %[[NARROW:.*]] = llm.dequantize %arg0 {{.*}} -> tensor<4x8xf16>
// CHECK-NEXT: llm.embedding %arg0, %arg1
// CHECK-NEXT: llm.embedding %[[NARROW]], %arg1
func.func @embedding(%q: !q4, %ids: tensor<?xi32>) -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %wide = llm.dequantize %q : !q4 -> tensor<4x8xf32>
  %narrow = llm.dequantize %q : !q4 -> tensor<4x8xf16>
  %x = llm.embedding %wide, %ids : tensor<4x8xf32>, tensor<?xi32> -> tensor<?x8xf32>
  %y = llm.embedding %narrow, %ids : tensor<4x8xf16>, tensor<?xi32> -> tensor<?x8xf32>
  return %x, %y : tensor<?x8xf32>, tensor<?x8xf32>
}

func.func private @update(%c: !cache, %t: tensor<?x?xi32>, %i: tensor<?xi32>, %k: tensor<?x1x4xf32>) -> !cache {
  %a = llm.kv_append %c[%t, %i, %i], %k, %k
      : !cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x1x4xf32>
  %b = llm.kv_copy_pages %a, %i, %i : !cache, tensor<?xi32>
  return %b : !cache
}

// CHECK-LABEL: @pages
// CHECK-NEXT: %[[PAGES:.*]] = llm.kv_pages %arg1
// CHECK-NEXT: return %arg0, %[[PAGES]]
func.func @pages(%n: index, %given: !cache, %t: tensor<?x?xi32>, %i: tensor<?xi32>, %k: tensor<?x1x4xf32>) -> (index, index) {
  %made = llm.kv_create %n : !cache
  %a = call @update(%made, %t, %i, %k) : (!cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?x1x4xf32>) -> !cache
  %b = call @update(%given, %t, %i, %k) : (!cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?x1x4xf32>) -> !cache
  %first = llm.kv_pages %a : !cache
  %second = llm.kv_pages %b : !cache
  return %first, %second : index, index
}

// CHECK-LABEL: @no_tokens
// CHECK-NEXT: return %arg0
func.func @no_tokens(%c: !cache, %t: tensor<?x?xi32>, %i: tensor<0xi32>, %k: tensor<0x1x4xf32>) -> !cache {
  %a = llm.kv_append %c[%t, %i, %i], %k, %k
      : !cache, tensor<?x?xi32>, tensor<0xi32>, tensor<0xi32>, tensor<0x1x4xf32>
  %b = llm.kv_copy_pages %a, %i, %i : !cache, tensor<0xi32>
  return %b : !cache
}

// CHECK-LABEL: @tokens_of_a_chain
// CHECK-NOT: = llm.
// CHECK: %[[TOKENS:.*]] = tensor.dim %arg1
// CHECK-NEXT: return %[[TOKENS]]
func.func @tokens_of_a_chain(%q: !q4, %ids: tensor<?xi32>, %w: tensor<8xf32>) -> index {
  %c0 = arith.constant 0 : index
  %a = llm.embedding %q, %ids : !q4, tensor<?xi32> -> tensor<?x8xf32>
  %b = llm.rms_norm %a, %w {epsilon = 1.0 : f32} : tensor<?x8xf32>, tensor<8xf32>
  %c = llm.layer_norm %b, %w {epsilon = 1.0 : f32} : tensor<?x8xf32>, tensor<8xf32>
  %d = llm.quantized_matmul %c, %q : tensor<?x8xf32>, !q4 -> tensor<?x4xf32>
  %tokens = tensor.dim %d, %c0 : tensor<?x4xf32>
  return %tokens : index
}

// CHECK-LABEL: @tokens_of_attention
// CHECK-NOT: = llm.
// CHECK: %[[TOKENS:.*]] = tensor.dim %arg3
// CHECK-NEXT: return %[[TOKENS]]
func.func @tokens_of_attention(%c: !cache, %t: tensor<?x?xi32>, %s: tensor<?xi32>, %p: tensor<?xi32>) -> index {
  %c0 = arith.constant 0 : index
  %k, %v = llm.kv_read %c[%t, %s, %p] : !cache, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<?x1x4xf32>
  %q = llm.rope %v, %s {base = 2.0 : f32} : tensor<?x1x4xf32>, tensor<?xi32>
  %o = llm.attention %q keys(%k, %v : tensor<?x1x4xf32>, tensor<?x1x4xf32>) : tensor<?x1x4xf32>
  %tokens = tensor.dim %o, %c0 : tensor<?x1x4xf32>
  return %tokens : index
}
