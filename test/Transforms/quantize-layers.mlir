// RUN: llm-opt %s --llm-quantize-weights='scheme=q0f16 layers=blob?=q8_0,mlp.*=q3f16_0,*=none' | FileCheck %s

// RUN: not llm-opt %s --llm-quantize-weights=layers=mpl=q8_0 2>&1 | FileCheck %s --check-prefix=UNUSED
// UNUSED: error: layers: 'mpl' matches no matrix of floats; they have names such as blob1, mlp.up
// RUN: not llm-opt %s --llm-quantize-weights=layers=mlp.up 2>&1 | FileCheck %s --check-prefix=FORM
// RUN: not llm-opt %s --llm-quantize-weights=layers=mlp.up=q4_k 2>&1 | FileCheck %s --check-prefix=FORM
// FORM: error: layers: 'mlp.up{{.*}}' is not PATTERN=SCHEME, with the scheme none, q4_0

!m = tensor<2x2xf32>
func.func @f(%x: !m) -> !m {
  %resource = arith.constant dense_resource<blob1> : !m
  %inline = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  // CHECK: quantized_matmul {{.*}} int8 {{.*}} q8_0>
  %a = linalg.matmul ins(%x, %resource : !m, !m) outs(%x : !m) -> !m
  // CHECK: quantized_matmul {{.*}} int8 {{.*}} q3f16_1>
  %b = linalg.matmul ins(%a, %inline : !m, !m) outs(%x : !m) -> !m loc("mlp.up")
  // CHECK: quantized_matmul {{.*}} q0f32>
  %c = linalg.matmul ins(%b, %inline : !m, !m) outs(%x : !m) -> !m
  return %c : !m
}

{-# dialect_resources: {builtin: {blob1: "0x040000000000803F0000803F0000803F0000803F"}} #-}
