// RUN: llm-opt %s --convert-llm-to-quant --convert-quant-to-llm --split-input-file --verify-diagnostics -o /dev/null

!w = tensor<4x32xf32>
!q = !llm.quantized<4x32, q4_0>
!f = !llm.quantized<4x32, e4m3_e4m3_f16>
func.func @to_quant(%x: !w) -> (!w, !w, tensor<4x4xf32>, !q) {
  %w = arith.constant dense<1.0> : !w
  // expected-remark @+1 {{not converted: its scales are not known when compiling}}
  %a = llm.quantize %x : !w -> !q
  %b = llm.dequantize %a : !q -> !w
  // expected-remark @+1 {{not converted: its elements are floats}}
  %c = llm.quantize %w : !w -> !f
  %d = llm.dequantize %c : !f -> !w
  // expected-remark @+1 {{a matmul rounds its activations; quantize with activations=f32}}
  %e = llm.quantize %w : !w -> !q
  %f = llm.quantized_matmul %x, %e activations = int8 : !w, !q -> tensor<4x4xf32>
  // expected-remark @+1 {{not converted: it is passed on as a quantized matrix}}
  %g = llm.quantize %w : !w -> !q
  return %b, %d, %f, %g : !w, !w, tensor<4x4xf32>, !q
}

// -----

!w = tensor<4x32xf32>
!q = !llm.quantized<4x32, q4_0>
func.func @infinite() -> !w {
  %w = arith.constant dense<0x7F800000> : !w
  // expected-error @+1 {{has a NaN or an infinity}}
  %q = llm.quantize %w : !w -> !q
  %y = llm.dequantize %q : !q -> !w
  return %y : !w
}

// -----

!w = tensor<4x4xf32>
!wide = tensor<4x4x!quant.uniform<i16:f32, 0.5>>
!small = tensor<4x4x!quant.uniform<i8:f32:{0:2, 1:2}, {{1.0, 2.0}, {3.0, 4.0}}>>
func.func @from_quant(%wide: !wide, %small: !small) -> (!w, !w) {
  // expected-remark @+1 {{not uniform codes of 2 to 8 bits}}
  %a = quant.dcast %wide : !wide to !w
  // expected-remark @+1 {{its blocks are neither whole rows nor a multiple of 4 long}}
  %b = quant.dcast %small : !small to !w
  return %a, %b : !w, !w
}
