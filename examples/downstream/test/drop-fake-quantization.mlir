// RUN: downstream-opt %s --downstream-drop-fake-quantization | FileCheck %s

!matrix = !llm.quantized<16x32, q4_0>

// CHECK-LABEL: @round_trip
// CHECK-NEXT: return %arg0
func.func @round_trip(%w: tensor<16x32xf32>) -> tensor<16x32xf32> {
  %q = llm.quantize %w : tensor<16x32xf32> -> !matrix
  %d = llm.dequantize %q : !matrix -> tensor<16x32xf32>
  return %d : tensor<16x32xf32>
}

// CHECK-LABEL: @other_type
// CHECK: llm.dequantize
func.func @other_type(%w: tensor<16x32xf32>) -> tensor<16x32xf16> {
  %q = llm.quantize %w : tensor<16x32xf32> -> !matrix
  %d = llm.dequantize %q : !matrix -> tensor<16x32xf16>
  return %d : tensor<16x32xf16>
}
