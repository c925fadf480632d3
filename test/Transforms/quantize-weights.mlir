// RUN: llm-opt %s --llm-quantize-weights=scheme=q4_0 --verify-diagnostics | FileCheck %s
// RUN: llm-opt %s --llm-quantize-weights='scheme=q8_0 activations=int8 kv-dtype=f16' | FileCheck %s --check-prefix=EXPLICIT
// RUN: llm-opt %s --llm-quantize-weights=scheme=q0f32 | FileCheck %s --check-prefix=FLOAT
// RUN: llm-opt %s --llm-quantize-weights=scheme=e4m3_e4m3_f16 | FileCheck %s --check-prefix=FP8

// RUN: not llm-opt %s --llm-quantize-weights=scheme=q5 2>&1 | FileCheck %s --check-prefix=SCHEME
// SCHEME: unknown quantization scheme 'q5'; the schemes are {{.*}}q8_0
// RUN: not llm-opt %s --llm-quantize-weights=activations=int4 2>&1 | FileCheck %s --check-prefix=ACTIVATIONS
// ACTIVATIONS: unknown activations 'int4'; expected f32, f16, fp8 or int8
// RUN: not llm-opt %s --llm-quantize-weights='scheme=q0f16 activations=int8' 2>&1 | FileCheck %s --check-prefix=MIX
// MIX: int8 activations need an integer scheme, but 'q0f16' keeps weights as floats
// RUN: not llm-opt %s --llm-quantize-weights=activations=fp8 2>&1 | FileCheck %s --check-prefix=NOT-FP8
// NOT-FP8: fp8 activations need a scheme of 8-bit floats, and not 'q4'
// RUN: llm-opt %s --llm-detect-target=device=cuda:sm_80 --llm-quantize-weights | FileCheck %s --check-prefix=CUDA -DTYPE=f16
// RUN: llm-opt %s --llm-quantize-weights='scheme=e4m3_e4m3_f16 activations=fp8' | FileCheck %s --check-prefix=CUDA -DTYPE=f8E4M3FN
// CUDA: llm.quantized_matmul %{{[a-z0-9]+}}, %{{[a-z0-9]+}} {llm.product_type = [[TYPE]]}
// RUN: not llm-opt %s --llm-quantize-weights=kv-dtype=int4 2>&1 | FileCheck %s --check-prefix=KV
// KV: kv-dtype 'int4' is not supported; expected f16, f32 or int8
// RUN: not llm-opt %s --llm-quantize-weights --llm-quantize-weights=scheme=q8_0 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: the model is already quantized with 'q4'

// CHECK-LABEL: func @tied
//       CHECK:   %[[Q:.*]] = llm.quantize %{{.*}} : tensor<48x64xbf16> -> !llm.quantized<48x64, q4_0>
//  CHECK-NEXT:   %[[X:.*]] = llm.embedding %[[Q]],
//  CHECK-NEXT:   %[[Y:.*]] = llm.quantized_matmul %[[X]], %[[Q]] activations = int8
//  CHECK-NEXT:   return %[[Y]]
//   FP8-LABEL: func @tied
//         FP8:   llm.quantized_matmul {{.*}} !llm.quantized<48x64, q0f16>
func.func @tied(%ids: tensor<3xi32>) -> tensor<3x48xf32> {
  %w = llm.weight "/m.safetensors" "table" : tensor<48x64xbf16>
  %x = llm.embedding %w, %ids : tensor<48x64xbf16>, tensor<3xi32> -> tensor<3x64xf32>
  %empty = tensor.empty() : tensor<64x48xbf16>
  %t = linalg.transpose ins(%w : tensor<48x64xbf16>) outs(%empty : tensor<64x48xbf16>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : tensor<3x48xf32>
  %y = linalg.matmul ins(%x, %t : tensor<3x64xf32>, tensor<64x48xbf16>) outs(%zero : tensor<3x48xf32>) -> tensor<3x48xf32>
  return %y : tensor<3x48xf32>
}

// CHECK-LABEL: func @accumulates
//       CHECK:   linalg.transpose
//       CHECK:   %[[Y:.*]] = llm.quantized_matmul
//       CHECK:   linalg.add ins(%[[Y]], %arg1
//   FP8-LABEL: func @accumulates
//         FP8:   llm.quantized_matmul %arg0, %{{.}} : {{.*}} e4m3_e4m3_f16>
func.func @accumulates(%x: tensor<?x64xf32>, %initial: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %w = arith.constant dense<0.5> : tensor<64x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x8xf32>) outs(%initial : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @left_alone
//   CHECK-NOT:   llm.quantize
//       CHECK:   return
func.func @left_alone(%ids: tensor<8xi32>, %a: tensor<8x8xf32>, %h: tensor<257x8x8xf32>) -> (tensor<8x8xf32>, tensor<257x8x8xf32>) {
  %w = llm.weight "/m.safetensors" "positions" : tensor<8x8xf16>
  %x = llm.embedding %w, %ids {llm.keep_float} : tensor<8x8xf16>, tensor<8xi32> -> tensor<8x8xf32>
  %y = linalg.matmul ins(%x, %a : tensor<8x8xf32>, tensor<8x8xf32>) outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  %experts = llm.weight "/m.safetensors" "experts" : tensor<257x8x8xf16>
  // expected-warning @+1 {{this weight is not quantized: it is a batch of more than 256 matrices}}
  %z = linalg.batch_matmul ins(%h, %experts : tensor<257x8x8xf32>, tensor<257x8x8xf16>) outs(%h : tensor<257x8x8xf32>) -> tensor<257x8x8xf32>
  return %y, %z : tensor<8x8xf32>, tensor<257x8x8xf32>
}

//    CHECK-LABEL: func @existing({{.*}}kv_cache<1x8xf32
//      CHECK-NOT:   int8
// EXPLICIT-LABEL: func @existing({{.*}}kv_cache<1x8xf16
//       EXPLICIT:   llm.quantized_matmul %arg0, %arg1 activations = int8
//       EXPLICIT:   llm.quantized_matmul %arg0, %arg2 :
func.func @existing(%x: tensor<1x32xf32>, %q: !llm.quantized<8x32, q4_0>, %f: !llm.quantized<8x32, q0f16>,
                    %cache: !llm.kv_cache<1x8xf32, page_size = 32>) -> (tensor<1x8xf32>, tensor<1x8xf32>) {
  %y = llm.quantized_matmul %x, %q : tensor<1x32xf32>, !llm.quantized<8x32, q4_0> -> tensor<1x8xf32>
  %z = llm.quantized_matmul %x, %f : tensor<1x32xf32>, !llm.quantized<8x32, q0f16> -> tensor<1x8xf32>
  return %y, %z : tensor<1x8xf32>, tensor<1x8xf32>
}

// CHECK-LABEL: func @model(
//  CHECK-SAME:   kv_cache<1x8xf16, {{.*}} quantization = "q4_0", activations = "int8">
//       FLOAT: func @model({{.*}}kv_cache<1x8xf32, {{.*}} quantization = "q0f32", activations = "f32">
func.func @model(%cache: !llm.kv_cache<1x8xf32, page_size = 32>) -> !llm.kv_cache<1x8xf32, page_size = 32> attributes {
  llm.model = #llm.model<architecture = "llama", checkpoint = "/m", vocab_size = 8, max_seq_len = 32,
                         page_size = 32, end_tokens = [2]>
} {
  return %cache : !llm.kv_cache<1x8xf32, page_size = 32>
}
