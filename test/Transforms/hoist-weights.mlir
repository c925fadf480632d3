// RUN: llm-opt %s --split-input-file --verify-diagnostics --llm-hoist-weights --llm-hoist-weights | FileCheck %s

//      CHECK: llm.weights = [
// CHECK-SAME:   name = "w", type = !llm.quantized<4x8, q4_0>, {{.*}} stored = tensor<8x12xf32>, offset = 4, strides = [1, 12]>>,
// CHECK-SAME:   name = "w.1", type = tensor<6xf32>, {{.*}} offset = 24, strides = [2]>>]
//      CHECK: func @views(%[[Q:.*]]: !llm.quantized<4x8, q4_0> {llm.weight_index = 0 : i64},
// CHECK-SAME:   %[[ROW:.*]]: tensor<6xf32> {llm.weight_index = 1 : i64})
// CHECK-NEXT:   return %[[Q]], %[[ROW]], %[[ROW]]
//      CHECK: func @shares(%{{.*}}: i32, %{{.*}}: tensor<6xf32> {llm.weight_index = 1 : i64})
func.func @views() -> (!llm.quantized<4x8, q4_0>, tensor<6xf32>, tensor<6xf32>) {
  %unused = llm.weight "/m.safetensors" "unused" : tensor<4xf32>
  %w = llm.weight "/m.safetensors" "w" : tensor<8x12xf32>
  %part = tensor.extract_slice %w[0, 4] [8, 4] [1, 1] : tensor<8x12xf32> to tensor<8x4xf32>
  %empty = tensor.empty() : tensor<4x8xf32>
  %t = linalg.transpose ins(%part : tensor<8x4xf32>) outs(%empty : tensor<4x8xf32>) permutation = [1, 0]
  %q = llm.quantize %t : tensor<4x8xf32> -> !llm.quantized<4x8, q4_0>
  %row = tensor.extract_slice %w[2, 0] [1, 6] [1, 2] : tensor<8x12xf32> to tensor<6xf32>
  %same = tensor.extract_slice %w[2, 0] [1, 6] [1, 2] : tensor<8x12xf32> to tensor<6xf32>
  return %q, %row, %same : !llm.quantized<4x8, q4_0>, tensor<6xf32>, tensor<6xf32>
}

func.func @shares(%x: i32) -> tensor<6xf32> {
  %w = llm.weight "/m.safetensors" "w" : tensor<8x12xf32>
  %row = tensor.extract_slice %w[2, 0] [1, 6] [1, 2] : tensor<8x12xf32> to tensor<6xf32>
  return %row : tensor<6xf32>
}

// -----

//      CHECK: llm.weights = [#llm.stored_weight<name = "constant", type = !llm.quantized<1x2, q8_0>,
// CHECK-SAME:   source = dense<{{\[}}[3.000000e+00, 4.000000e+00]]> : tensor<1x2xf32>>]
//      CHECK: func @constants
// CHECK-NEXT:   arith.constant dense
// CHECK-NEXT:   return
func.func @constants() -> (!llm.quantized<1x2, q8_0>, tensor<2x2xf32>) {
  %c = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %row = tensor.extract_slice %c[1, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
  %q = llm.quantize %row : tensor<1x2xf32> -> !llm.quantized<1x2, q8_0>
  return %q, %c : !llm.quantized<1x2, q8_0>, tensor<2x2xf32>
}

// -----

//      CHECK: llm.weights = [#llm.stored_weight<name = "w", type = !llm.quantized<4x8, e4m3_e4m3_f16>,
// CHECK-SAME:   #llm.parts<codes = {{.*}} offset = 32, strides = [8, 1]>, scales = {{.*}} strides = [1, 0]>, block = [1, 8]>>]
//      CHECK: func @parts(%[[Q:.*]]: !llm.quantized<4x8, e4m3_e4m3_f16> {llm.weight_index = 0 : i64})
// CHECK-NEXT:   return %[[Q]]
func.func @parts() -> !llm.quantized<4x8, e4m3_e4m3_f16> {
  %w = llm.weight "/m.safetensors" "w" : tensor<8x8xf8E4M3FN>
  %codes = tensor.extract_slice %w[4, 0] [4, 8] [1, 1] : tensor<8x8xf8E4M3FN> to tensor<4x8xf8E4M3FN>
  %scales = llm.weight "/m.safetensors" "s" : tensor<4xbf16>
  %q = llm.assemble %codes, %scales block = [1, 8] : tensor<4x8xf8E4M3FN>, tensor<4xbf16> -> !llm.quantized<4x8, e4m3_e4m3_f16>
  return %q : !llm.quantized<4x8, e4m3_e4m3_f16>
}

// -----

//      CHECK: func @dynamic_slice(%{{.*}}: index, %[[W:.*]]: tensor<8xf32> {llm.weight_index = 0 : i64})
// CHECK-NEXT:   tensor.extract_slice %[[W]]
func.func @dynamic_slice(%i: index) -> tensor<2xf32> {
  %w = llm.weight "/m.safetensors" "w" : tensor<8xf32>
  %part = tensor.extract_slice %w[%i] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %part : tensor<2xf32>
}

// -----

// expected-error @+1 {{function 'callee' uses weights and has callers; run --inline first}}
func.func @callee() -> tensor<8xf32> {
  %w = llm.weight "/m.safetensors" "w" : tensor<8xf32>
  return %w : tensor<8xf32>
}

func.func @caller() -> tensor<8xf32> {
  %w = call @callee() : () -> tensor<8xf32>
  return %w : tensor<8xf32>
}
