module {
  func.func @forward(%arg0: tensor<?xi32>, %arg1: tensor<?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?x?xi32>, %arg4: tensor<?xi32>, %arg5: !llm.kv_cache<2x16xf32, page_size = 4>) -> (tensor<?x16xf32>, !llm.kv_cache<2x16xf32, page_size = 4>) attributes {llm.model = #llm.model<architecture = "frozen", checkpoint = "", vocab_size = 16, max_seq_len = 64, page_size = 4, end_tokens = [0], quantization = "q4_0", activations = "f32">} {
    %0 = llm.weight "/frozen/weights.safetensors" "embedding" : tensor<16x32xf32>
    %1 = llm.weight "/frozen/weights.safetensors" "norm" : tensor<32xf32>
    %2 = llm.weight "/frozen/weights.safetensors" "codes" : tensor<16x32xi8>
    %3 = llm.weight "/frozen/weights.safetensors" "scales" : tensor<16x1xf16>
    %4 = llm.quantize %0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4_0>
    %5 = llm.assemble %2, %3 block = [1, 32] : tensor<16x32xi8>, tensor<16x1xf16> -> !llm.quantized<16x32, q8_0>
    %6 = llm.embedding %4, %arg0 : !llm.quantized<16x32, q4_0>, tensor<?xi32> -> tensor<?x32xf32>
    %7 = llm.rms_norm %6, %1 {epsilon = 2.500000e-01 : f32} : tensor<?x32xf32>, tensor<32xf32>
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi32>
    %expanded = tensor.expand_shape %7 [[0], [1, 2]] output_shape [%dim, 2, 16] : tensor<?x32xf32> into tensor<?x2x16xf32>
    %8 = llm.rope %expanded, %arg1 {base = 1.000000e+02 : f32} : tensor<?x2x16xf32>, tensor<?xi32>
    %9 = llm.kv_append %arg5[%arg3, %arg2, %arg1], %8, %expanded : !llm.kv_cache<2x16xf32, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>
    %10 = llm.attention %8 cache(%9[%arg3, %arg2, %arg1] : !llm.kv_cache<2x16xf32, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) {causal, window = 5 : i32} : tensor<?x2x16xf32>
    %collapsed = tensor.collapse_shape %10 [[0], [1, 2]] : tensor<?x2x16xf32> into tensor<?x32xf32>
    %11 = llm.embedding %collapsed, %arg4 {llm.keep_float} : tensor<?x32xf32>, tensor<?xi32> -> tensor<?x32xf32>
    %12 = llm.quantized_matmul %11, %5 : tensor<?x32xf32>, !llm.quantized<16x32, q8_0> -> tensor<?x16xf32>
    return %12, %9 : tensor<?x16xf32>, !llm.kv_cache<2x16xf32, page_size = 4>
  }
  func.func @schemes(%arg0: tensor<16x32xf32>) -> (tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>) {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q0f32>
    %1 = llm.dequantize %0 : !llm.quantized<16x32, q0f32> -> tensor<16x32xf32>
    %2 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q0f16>
    %3 = llm.dequantize %2 : !llm.quantized<16x32, q0f16> -> tensor<16x32xf32>
    %4 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q0bf16>
    %5 = llm.dequantize %4 : !llm.quantized<16x32, q0bf16> -> tensor<16x32xf32>
    %6 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4_0>
    %7 = llm.dequantize %6 : !llm.quantized<16x32, q4_0> -> tensor<16x32xf32>
    %8 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q8_0>
    %9 = llm.dequantize %8 : !llm.quantized<16x32, q8_0> -> tensor<16x32xf32>
    %10 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4f16_1>
    %11 = llm.dequantize %10 : !llm.quantized<16x32, q4f16_1> -> tensor<16x32xf32>
    %12 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4f32_1>
    %13 = llm.dequantize %12 : !llm.quantized<16x32, q4f32_1> -> tensor<16x32xf32>
    %14 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q3f16_1>
    %15 = llm.dequantize %14 : !llm.quantized<16x32, q3f16_1> -> tensor<16x32xf32>
    %16 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, e4m3_e4m3_f16>
    %17 = llm.dequantize %16 : !llm.quantized<16x32, e4m3_e4m3_f16> -> tensor<16x32xf32>
    %18 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, e5m2_e5m2_f16>
    %19 = llm.dequantize %18 : !llm.quantized<16x32, e5m2_e5m2_f16> -> tensor<16x32xf32>
    %20 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>
    %21 = llm.dequantize %20 : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max> -> tensor<16x32xf32>
    return %1, %3, %5, %7, %9, %11, %13, %15, %17, %19, %21 : tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>
  }
  func.func @layers(%arg0: tensor<?x32xf32>, %arg1: tensor<16x32xf32>, %arg2: tensor<32xf32>) -> (tensor<?x32xf32>, tensor<?x16xf32>) attributes {scheme = #llm.scheme<q4_0>} {
    %0 = llm.layer_norm %arg0, %arg2, %arg2 {epsilon = 2.500000e-01 : f32} : tensor<?x32xf32>, tensor<32xf32>, tensor<32xf32>
    %1 = llm.quantize %arg1 : tensor<16x32xf32> -> !llm.quantized<16x32, q4_0>
    %2 = llm.quantized_matmul %arg0, %1 activations =  int8 {llm.tiles = array<i64: 1, 8, 16, 32>} : tensor<?x32xf32>, !llm.quantized<16x32, q4_0> -> tensor<?x16xf32>
    return %0, %2 : tensor<?x32xf32>, tensor<?x16xf32>
  }
  func.func @attention(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?xi32>, %arg2: tensor<?x?xi1>) -> tensor<?x2x16xf32> {
    %0 = llm.rope %arg0, %arg1 {frequencies = array<f32: 5.000000e-01, 1.250000e-01>, interleaved} : tensor<?x2x16xf32>, tensor<?xi32>
    %1 = llm.attention %arg0 keys(%0, %arg0 : tensor<?x2x16xf32>, tensor<?x2x16xf32>) mask(%arg2 : tensor<?x?xi1>) {scale = 5.000000e-01 : f32, soft_cap = 3.000000e+00 : f32} : tensor<?x2x16xf32>
    return %1 : tensor<?x2x16xf32>
  }
  func.func @pages(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?x?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xi32>, %arg5: tensor<?xi32>, %arg6: tensor<?xi32>, %arg7: index) -> (tensor<?x2x16xf32>, index) {
    %0 = llm.kv_create %arg7 : !llm.kv_cache<2x16xf16, page_size = 8>
    %1 = llm.kv_append %0[%arg1, %arg3, %arg2], %arg0, %arg0 : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>
    %2 = llm.kv_copy_pages %1, %arg5, %arg6 : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?xi32>
    %key, %value = llm.kv_read %2[%arg1, %arg4, %arg2] : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<?x2x16xf32>
    %3 = llm.kv_pages %2 : !llm.kv_cache<2x16xf16, page_size = 8>
    return %value, %3 : tensor<?x2x16xf32>, index
  }
}

