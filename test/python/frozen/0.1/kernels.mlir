#map = affine_map<(d0) -> (d0)>
module attributes {llm.target = #llm.target<build = <triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "+64bit,+cmov,+cx8,+fxsr,+mmx,+nopl,+sse,+sse2,+x87">, host = <triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "+64bit,+cmov,+cx8,+fxsr,+mmx,+nopl,+sse,+sse2,+x87">, device = "cpu">, llm.weights = [#llm.stored_weight<name = "norm", type = tensor<32xf32>, source = #llm.file_view<file = "/frozen/weights.safetensors", tensor = "norm", stored = tensor<32xf32>, offset = 0, strides = [1]>>, #llm.stored_weight<name = "embedding", type = !llm.quantized<16x32, q4_0>, source = #llm.file_view<file = "/frozen/weights.safetensors", tensor = "embedding", stored = tensor<16x32xf32>, offset = 0, strides = [32, 1]>>, #llm.stored_weight<name = "codes", type = !llm.quantized<16x32, q8_0>, source = #llm.parts<codes = #llm.file_view<file = "/frozen/weights.safetensors", tensor = "codes", stored = tensor<16x32xi8>, offset = 0, strides = [32, 1]>, scales = #llm.file_view<file = "/frozen/weights.safetensors", tensor = "scales", stored = tensor<16x1xf16>, offset = 0, strides = [1, 1]>, block = [1, 32]>>]} {
  func.func @forward(%arg0: tensor<?xi32>, %arg1: tensor<?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?x?xi32>, %arg4: tensor<?xi32>, %arg5: !llm.kv_cache<2x16xf32, page_size = 4>, %arg6: tensor<32xf32> {llm.weight_index = 0 : i64}, %arg7: !llm.quantized<16x32, q4_0> {llm.weight_index = 1 : i64}, %arg8: !llm.quantized<16x32, q8_0> {llm.weight_index = 2 : i64}) -> (tensor<?x16xf32>, !llm.kv_cache<2x16xf32, page_size = 4>) attributes {llm.model = #llm.model<architecture = "frozen", checkpoint = "", vocab_size = 16, max_seq_len = 64, page_size = 4, end_tokens = [0], quantization = "q4_0", activations = "f32">} {
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %c-1 = arith.constant -1 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %dim = tensor.dim %arg3, %c1 : tensor<?x?xi32>
    %dim_0 = tensor.dim %arg3, %c0 : tensor<?x?xi32>
    %dim_1 = tensor.dim %arg2, %c0 : tensor<?xi32>
    %dim_2 = tensor.dim %arg1, %c0 : tensor<?xi32>
    %dim_3 = tensor.dim %arg0, %c0 : tensor<?xi32>
    %0:2 = scf.for %arg9 = %c0 to %dim_3 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg0[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted : i32 to index
      %34 = arith.minsi %arg10, %33 : index
      %35 = arith.maxsi %arg11, %33 : index
      scf.yield %34, %35 : index, index
    }
    %1 = arith.cmpi sge, %0#0, %c0 : index
    cf.assert %1, "llm.embedding: an id is outside the table"
    %2 = arith.cmpi slt, %0#1, %c16 : index
    cf.assert %2, "llm.embedding: an id is outside the table"
    %c0_4 = arith.constant 0 : index
    %dim_5 = tensor.dim %arg0, %c0_4 : tensor<?xi32>
    %3 = tensor.empty(%dim_5) : tensor<?x32xf32>
    %4 = llm.dispatch @rms_norm_kernel(%arg7, %arg0, %arg6 : !llm.quantized<16x32, q4_0>, tensor<?xi32>, tensor<32xf32>) outs(%3 : tensor<?x32xf32>)
    %expanded = tensor.expand_shape %4 [[0], [1, 2]] output_shape [%dim_3, 2, 16] : tensor<?x32xf32> into tensor<?x2x16xf32>
    %5 = arith.cmpi eq, %dim_3, %dim_2 : index
    cf.assert %5, "llm.rope: input and positions differ in their number of tokens"
    %c0_6 = arith.constant 0 : index
    %dim_7 = tensor.dim %expanded, %c0_6 : tensor<?x2x16xf32>
    %6 = tensor.empty(%dim_7) : tensor<?x2x16xf32>
    %7 = llm.dispatch @rope_kernel(%expanded, %arg1 : tensor<?x2x16xf32>, tensor<?xi32>) outs(%6 : tensor<?x2x16xf32>)
    %8 = arith.cmpi eq, %dim_2, %dim_1 : index
    cf.assert %8, "llm.kv_append: positions and sequences differ in their number of tokens"
    %9 = arith.cmpi eq, %dim_2, %dim_3 : index
    cf.assert %9, "llm.kv_append: positions and key differ in their number of tokens"
    %10:2 = scf.for %arg9 = %c0 to %dim_1 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg2[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted : i32 to index
      %34 = arith.minsi %arg10, %33 : index
      %35 = arith.maxsi %arg11, %33 : index
      scf.yield %34, %35 : index, index
    }
    %11 = arith.cmpi sge, %10#0, %c0 : index
    cf.assert %11, "llm.kv_append: a sequence has no row in the page table"
    %12 = arith.cmpi slt, %10#1, %dim_0 : index
    cf.assert %12, "llm.kv_append: a sequence has no row in the page table"
    %13:2 = scf.for %arg9 = %c0 to %dim_2 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg1[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted : i32 to index
      %34 = arith.minsi %arg10, %33 : index
      %35 = arith.maxsi %arg11, %33 : index
      scf.yield %34, %35 : index, index
    }
    %14 = arith.cmpi sge, %13#0, %c0 : index
    cf.assert %14, "llm.kv_append: a position is negative"
    %15 = arith.muli %dim, %c4 : index
    %16 = arith.cmpi slt, %13#1, %15 : index
    cf.assert %16, "llm.kv_append: the cache is full: a position is past the end of the page table"
    %17:2 = scf.for %arg9 = %c0 to %dim_2 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg2[%arg9] : tensor<?xi32>
      %extracted_13 = tensor.extract %arg1[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted_13 : i32 to index
      %34 = arith.divui %33, %c4 : index
      %35 = arith.addi %34, %c1 : index
      %36:2 = scf.for %arg12 = %34 to %35 step %c1 iter_args(%arg13 = %arg10, %arg14 = %arg11) -> (index, index) {
        %37 = arith.index_cast %extracted : i32 to index
        %extracted_14 = tensor.extract %arg3[%37, %arg12] : tensor<?x?xi32>
        %38 = arith.index_cast %extracted_14 : i32 to index
        %39 = arith.minsi %arg13, %38 : index
        %40 = arith.maxsi %arg14, %38 : index
        scf.yield %39, %40 : index, index
      }
      scf.yield %36#0, %36#1 : index, index
    }
    %18 = llm.kv_pages %arg5 : !llm.kv_cache<2x16xf32, page_size = 4>
    %19 = arith.cmpi sge, %17#0, %c0 : index
    cf.assert %19, "llm.kv_append: the page table names a page outside the cache"
    %20 = arith.cmpi slt, %17#1, %18 : index
    cf.assert %20, "llm.kv_append: the page table names a page outside the cache"
    %21 = llm.dispatch @kv_append_kernel_23(%arg3, %arg2, %arg1, %7, %expanded : tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>, tensor<?x2x16xf32>) outs(%arg5 : !llm.kv_cache<2x16xf32, page_size = 4>)
    %22 = arith.cmpi eq, %dim_3, %dim_1 : index
    cf.assert %22, "llm.attention: query and sequences differ in their number of tokens"
    cf.assert %16, "llm.attention: the cache is full: a position is past the end of the page table"
    %23:2 = scf.for %arg9 = %c0 to %dim_2 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg2[%arg9] : tensor<?xi32>
      %extracted_13 = tensor.extract %arg1[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted_13 : i32 to index
      %34 = arith.subi %33, %c4 : index
      %35 = arith.maxsi %34, %c0 : index
      %36 = arith.divui %35, %c4 : index
      %37 = arith.divui %33, %c4 : index
      %38 = arith.addi %37, %c1 : index
      %39:2 = scf.for %arg12 = %36 to %38 step %c1 iter_args(%arg13 = %arg10, %arg14 = %arg11) -> (index, index) {
        %40 = arith.index_cast %extracted : i32 to index
        %extracted_14 = tensor.extract %arg3[%40, %arg12] : tensor<?x?xi32>
        %41 = arith.index_cast %extracted_14 : i32 to index
        %42 = arith.minsi %arg13, %41 : index
        %43 = arith.maxsi %arg14, %41 : index
        scf.yield %42, %43 : index, index
      }
      scf.yield %39#0, %39#1 : index, index
    }
    %24 = arith.cmpi sge, %23#0, %c0 : index
    cf.assert %24, "llm.attention: the page table names a page outside the cache"
    %25 = arith.cmpi slt, %23#1, %18 : index
    cf.assert %25, "llm.attention: the page table names a page outside the cache"
    %c0_8 = arith.constant 0 : index
    %dim_9 = tensor.dim %7, %c0_8 : tensor<?x2x16xf32>
    %26 = tensor.empty(%dim_9) : tensor<?x2x16xf32>
    %27 = llm.dispatch @attention_kernel_22(%7, %21, %arg3, %arg2, %arg1 : tensor<?x2x16xf32>, !llm.kv_cache<2x16xf32, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) outs(%26 : tensor<?x2x16xf32>)
    %collapsed = tensor.collapse_shape %27 [[0], [1, 2]] : tensor<?x2x16xf32> into tensor<?x32xf32>
    %dim_10 = tensor.dim %arg4, %c0 : tensor<?xi32>
    %28:2 = scf.for %arg9 = %c0 to %dim_10 step %c1 iter_args(%arg10 = %c0, %arg11 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg4[%arg9] : tensor<?xi32>
      %33 = arith.index_cast %extracted : i32 to index
      %34 = arith.minsi %arg10, %33 : index
      %35 = arith.maxsi %arg11, %33 : index
      scf.yield %34, %35 : index, index
    }
    %29 = arith.cmpi sge, %28#0, %c0 : index
    cf.assert %29, "llm.embedding: an id is outside the table"
    %30 = arith.cmpi slt, %28#1, %dim_3 : index
    cf.assert %30, "llm.embedding: an id is outside the table"
    %c0_11 = arith.constant 0 : index
    %dim_12 = tensor.dim %arg4, %c0_11 : tensor<?xi32>
    %31 = tensor.empty(%dim_12) : tensor<?x16xf32>
    %32 = llm.dispatch @quantized_matmul_kernel(%collapsed, %arg4, %arg8 : tensor<?x32xf32>, tensor<?xi32>, !llm.quantized<16x32, q8_0>) outs(%31 : tensor<?x16xf32>)
    return %32, %21 : tensor<?x16xf32>, !llm.kv_cache<2x16xf32, page_size = 4>
  }
  func.func @schemes(%arg0: tensor<16x32xf32>) -> (tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>) {
    %0 = llm.empty : !llm.quantized<16x32, q0f16>
    %1 = llm.dispatch @quantize_kernel_21(%arg0 : tensor<16x32xf32>) outs(%0 : !llm.quantized<16x32, q0f16>)
    %2 = tensor.empty() : tensor<16x32xf32>
    %3 = llm.dispatch @dequantize_kernel_20(%1 : !llm.quantized<16x32, q0f16>) outs(%2 : tensor<16x32xf32>)
    %4 = llm.empty : !llm.quantized<16x32, q0bf16>
    %5 = llm.dispatch @quantize_kernel_19(%arg0 : tensor<16x32xf32>) outs(%4 : !llm.quantized<16x32, q0bf16>)
    %6 = tensor.empty() : tensor<16x32xf32>
    %7 = llm.dispatch @dequantize_kernel_18(%5 : !llm.quantized<16x32, q0bf16>) outs(%6 : tensor<16x32xf32>)
    %8 = llm.empty : !llm.quantized<16x32, q4_0>
    %9 = llm.dispatch @quantize_kernel(%arg0 : tensor<16x32xf32>) outs(%8 : !llm.quantized<16x32, q4_0>)
    %10 = tensor.empty() : tensor<16x32xf32>
    %11 = llm.dispatch @dequantize_kernel_17(%9 : !llm.quantized<16x32, q4_0>) outs(%10 : tensor<16x32xf32>)
    %12 = llm.empty : !llm.quantized<16x32, q8_0>
    %13 = llm.dispatch @quantize_kernel_16(%arg0 : tensor<16x32xf32>) outs(%12 : !llm.quantized<16x32, q8_0>)
    %14 = tensor.empty() : tensor<16x32xf32>
    %15 = llm.dispatch @dequantize_kernel_15(%13 : !llm.quantized<16x32, q8_0>) outs(%14 : tensor<16x32xf32>)
    %16 = llm.empty : !llm.quantized<16x32, q4f16_1>
    %17 = llm.dispatch @quantize_kernel_14(%arg0 : tensor<16x32xf32>) outs(%16 : !llm.quantized<16x32, q4f16_1>)
    %18 = tensor.empty() : tensor<16x32xf32>
    %19 = llm.dispatch @dequantize_kernel_13(%17 : !llm.quantized<16x32, q4f16_1>) outs(%18 : tensor<16x32xf32>)
    %20 = llm.empty : !llm.quantized<16x32, q4f32_1>
    %21 = llm.dispatch @quantize_kernel_12(%arg0 : tensor<16x32xf32>) outs(%20 : !llm.quantized<16x32, q4f32_1>)
    %22 = tensor.empty() : tensor<16x32xf32>
    %23 = llm.dispatch @dequantize_kernel_11(%21 : !llm.quantized<16x32, q4f32_1>) outs(%22 : tensor<16x32xf32>)
    %24 = llm.empty : !llm.quantized<16x32, q3f16_1>
    %25 = llm.dispatch @quantize_kernel_10(%arg0 : tensor<16x32xf32>) outs(%24 : !llm.quantized<16x32, q3f16_1>)
    %26 = tensor.empty() : tensor<16x32xf32>
    %27 = llm.dispatch @dequantize_kernel_9(%25 : !llm.quantized<16x32, q3f16_1>) outs(%26 : tensor<16x32xf32>)
    %28 = llm.empty : !llm.quantized<16x32, e4m3_e4m3_f16>
    %29 = llm.dispatch @quantize_kernel_8(%arg0 : tensor<16x32xf32>) outs(%28 : !llm.quantized<16x32, e4m3_e4m3_f16>)
    %30 = tensor.empty() : tensor<16x32xf32>
    %31 = llm.dispatch @dequantize_kernel_7(%29 : !llm.quantized<16x32, e4m3_e4m3_f16>) outs(%30 : tensor<16x32xf32>)
    %32 = llm.empty : !llm.quantized<16x32, e5m2_e5m2_f16>
    %33 = llm.dispatch @quantize_kernel_6(%arg0 : tensor<16x32xf32>) outs(%32 : !llm.quantized<16x32, e5m2_e5m2_f16>)
    %34 = tensor.empty() : tensor<16x32xf32>
    %35 = llm.dispatch @dequantize_kernel_5(%33 : !llm.quantized<16x32, e5m2_e5m2_f16>) outs(%34 : tensor<16x32xf32>)
    %36 = llm.empty : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>
    %37 = llm.dispatch @quantize_kernel_4(%arg0 : tensor<16x32xf32>) outs(%36 : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>)
    %38 = tensor.empty() : tensor<16x32xf32>
    %39 = llm.dispatch @dequantize_kernel(%37 : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>) outs(%38 : tensor<16x32xf32>)
    return %arg0, %3, %7, %11, %15, %19, %23, %27, %31, %35, %39 : tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>, tensor<16x32xf32>
  }
  func.func @layers(%arg0: tensor<?x32xf32>, %arg1: tensor<16x32xf32>, %arg2: tensor<32xf32>) -> (tensor<?x32xf32>, tensor<?x16xf32>) attributes {scheme = #llm.scheme<q4_0>} {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x32xf32>
    %0 = tensor.empty(%dim) : tensor<?x32xf32>
    %1 = llm.dispatch @layer_norm_kernel(%arg0, %arg2 : tensor<?x32xf32>, tensor<32xf32>) outs(%0 : tensor<?x32xf32>)
    %2 = llm.empty : !llm.quantized<16x32, q4_0>
    %3 = llm.dispatch @quantize_kernel(%arg1 : tensor<16x32xf32>) outs(%2 : !llm.quantized<16x32, q4_0>)
    %c0_0 = arith.constant 0 : index
    %dim_1 = tensor.dim %arg0, %c0_0 : tensor<?x32xf32>
    %4 = tensor.empty(%dim_1) : tensor<?x16xf32>
    %5 = llm.dispatch @quantized_matmul_kernel_0(%arg0, %3 : tensor<?x32xf32>, !llm.quantized<16x32, q4_0>) outs(%4 : tensor<?x16xf32>)
    return %1, %5 : tensor<?x32xf32>, tensor<?x16xf32>
  }
  func.func @attention(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?xi32>, %arg2: tensor<?x?xi1>) -> tensor<?x2x16xf32> {
    %c0_i32 = arith.constant 0 : i32
    %c31 = arith.constant 31 : index
    %c32 = arith.constant 32 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %dim = tensor.dim %arg2, %c1 : tensor<?x?xi1>
    %dim_0 = tensor.dim %arg2, %c0 : tensor<?x?xi1>
    %dim_1 = tensor.dim %arg1, %c0 : tensor<?xi32>
    %dim_2 = tensor.dim %arg0, %c0 : tensor<?x2x16xf32>
    %0 = arith.cmpi eq, %dim_2, %dim_1 : index
    cf.assert %0, "llm.rope: input and positions differ in their number of tokens"
    %1 = arith.cmpi eq, %dim_2, %dim_0 : index
    cf.assert %1, "llm.attention: query and mask differ in their number of tokens"
    %2 = arith.cmpi eq, %dim_2, %dim : index
    cf.assert %2, "llm.attention: the mask's width is not the number of keys"
    %3 = arith.addi %dim_2, %c31 : index
    %4 = arith.divui %3, %c32 : index
    %5 = tensor.empty(%4) : tensor<?xi32>
    %c0_3 = arith.constant 0 : index
    %dim_4 = tensor.dim %5, %c0_3 : tensor<?xi32>
    %6 = tensor.empty(%dim_4) : tensor<?xi32>
    %7 = llm.dispatch @generic_kernel_2() outs(%6 : tensor<?xi32>)
    %expanded = tensor.expand_shape %7 [[0, 1]] output_shape [1, %4] : tensor<?xi32> into tensor<1x?xi32>
    %8 = llm.kv_create %4 : !llm.kv_cache<2x16xf32, page_size = 32>
    %9 = tensor.empty(%dim_2) : tensor<?xi32>
    %c0_5 = arith.constant 0 : index
    %dim_6 = tensor.dim %9, %c0_5 : tensor<?xi32>
    %10 = tensor.empty(%dim_6) : tensor<?xi32>
    %11 = llm.dispatch @generic_kernel_3() outs(%10 : tensor<?xi32>)
    %c0_7 = arith.constant 0 : index
    %dim_8 = tensor.dim %9, %c0_7 : tensor<?xi32>
    %12 = tensor.empty(%dim_8) : tensor<?xi32>
    %13 = llm.dispatch @generic_kernel_2() outs(%12 : tensor<?xi32>)
    %14 = llm.dispatch @kv_append_kernel_1(%arg0, %arg1, %expanded, %11, %13 : tensor<?x2x16xf32>, tensor<?xi32>, tensor<1x?xi32>, tensor<?xi32>, tensor<?xi32>) outs(%8 : !llm.kv_cache<2x16xf32, page_size = 32>)
    %c0_9 = arith.constant 0 : index
    %dim_10 = tensor.dim %9, %c0_9 : tensor<?xi32>
    %15 = tensor.empty(%dim_10) : tensor<?xi32>
    %16 = llm.dispatch @generic_kernel(%dim_2 : index) outs(%15 : tensor<?xi32>)
    %c0_11 = arith.constant 0 : index
    %dim_12 = tensor.dim %arg0, %c0_11 : tensor<?x2x16xf32>
    %17 = tensor.empty(%dim_12) : tensor<?x2x16xf32>
    %18 = llm.dispatch @attention_kernel(%arg0, %14, %expanded, %11, %16, %arg2 : tensor<?x2x16xf32>, !llm.kv_cache<2x16xf32, page_size = 32>, tensor<1x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x?xi1>) outs(%17 : tensor<?x2x16xf32>)
    return %18 : tensor<?x2x16xf32>
  }
  func.func @pages(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?x?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xi32>, %arg5: tensor<?xi32>, %arg6: tensor<?xi32>, %arg7: index) -> (tensor<?x2x16xf32>, index) {
    %c8 = arith.constant 8 : index
    %c-1 = arith.constant -1 : index
    %c2147483648 = arith.constant 2147483648 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg4, %c0 : tensor<?xi32>
    %dim_0 = tensor.dim %arg6, %c0 : tensor<?xi32>
    %dim_1 = tensor.dim %arg5, %c0 : tensor<?xi32>
    %dim_2 = tensor.dim %arg1, %c1 : tensor<?x?xi32>
    %dim_3 = tensor.dim %arg1, %c0 : tensor<?x?xi32>
    %dim_4 = tensor.dim %arg0, %c0 : tensor<?x2x16xf32>
    %dim_5 = tensor.dim %arg3, %c0 : tensor<?xi32>
    %dim_6 = tensor.dim %arg2, %c0 : tensor<?xi32>
    %0 = arith.cmpi sge, %arg7, %c0 : index
    cf.assert %0, "llm.kv_create: the number of pages is negative"
    %1 = arith.cmpi sle, %arg7, %c2147483648 : index
    cf.assert %1, "llm.kv_create: the cache would have more than 2^40 elements"
    %2 = llm.kv_create %arg7 : !llm.kv_cache<2x16xf16, page_size = 8>
    %3 = arith.cmpi eq, %dim_6, %dim_5 : index
    cf.assert %3, "llm.kv_append: positions and sequences differ in their number of tokens"
    %4 = arith.cmpi eq, %dim_6, %dim_4 : index
    cf.assert %4, "llm.kv_append: positions and key differ in their number of tokens"
    %5:2 = scf.for %arg8 = %c0 to %dim_5 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg3[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted : i32 to index
      %32 = arith.minsi %arg9, %31 : index
      %33 = arith.maxsi %arg10, %31 : index
      scf.yield %32, %33 : index, index
    }
    %6 = arith.cmpi sge, %5#0, %c0 : index
    cf.assert %6, "llm.kv_append: a sequence has no row in the page table"
    %7 = arith.cmpi slt, %5#1, %dim_3 : index
    cf.assert %7, "llm.kv_append: a sequence has no row in the page table"
    %8:2 = scf.for %arg8 = %c0 to %dim_6 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg2[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted : i32 to index
      %32 = arith.minsi %arg9, %31 : index
      %33 = arith.maxsi %arg10, %31 : index
      scf.yield %32, %33 : index, index
    }
    %9 = arith.cmpi sge, %8#0, %c0 : index
    cf.assert %9, "llm.kv_append: a position is negative"
    %10 = arith.muli %dim_2, %c8 : index
    %11 = arith.cmpi slt, %8#1, %10 : index
    cf.assert %11, "llm.kv_append: the cache is full: a position is past the end of the page table"
    %12:2 = scf.for %arg8 = %c0 to %dim_6 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg3[%arg8] : tensor<?xi32>
      %extracted_7 = tensor.extract %arg2[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted_7 : i32 to index
      %32 = arith.divui %31, %c8 : index
      %33 = arith.addi %32, %c1 : index
      %34:2 = scf.for %arg11 = %32 to %33 step %c1 iter_args(%arg12 = %arg9, %arg13 = %arg10) -> (index, index) {
        %35 = arith.index_cast %extracted : i32 to index
        %extracted_8 = tensor.extract %arg1[%35, %arg11] : tensor<?x?xi32>
        %36 = arith.index_cast %extracted_8 : i32 to index
        %37 = arith.minsi %arg12, %36 : index
        %38 = arith.maxsi %arg13, %36 : index
        scf.yield %37, %38 : index, index
      }
      scf.yield %34#0, %34#1 : index, index
    }
    %13 = arith.cmpi sge, %12#0, %c0 : index
    cf.assert %13, "llm.kv_append: the page table names a page outside the cache"
    %14 = arith.cmpi slt, %12#1, %arg7 : index
    cf.assert %14, "llm.kv_append: the page table names a page outside the cache"
    %15 = llm.dispatch @kv_append_kernel(%arg1, %arg3, %arg2, %arg0 : tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>) outs(%2 : !llm.kv_cache<2x16xf16, page_size = 8>)
    %16 = arith.cmpi eq, %dim_1, %dim_0 : index
    cf.assert %16, "llm.kv_copy_pages: from and to differ in length"
    %17:2 = scf.for %arg8 = %c0 to %dim_1 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg5[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted : i32 to index
      %32 = arith.minsi %arg9, %31 : index
      %33 = arith.maxsi %arg10, %31 : index
      scf.yield %32, %33 : index, index
    }
    %18 = arith.cmpi sge, %17#0, %c0 : index
    cf.assert %18, "llm.kv_copy_pages: a page to copy from is outside the cache"
    %19 = arith.cmpi slt, %17#1, %arg7 : index
    cf.assert %19, "llm.kv_copy_pages: a page to copy from is outside the cache"
    %20:2 = scf.for %arg8 = %c0 to %dim_0 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg6[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted : i32 to index
      %32 = arith.minsi %arg9, %31 : index
      %33 = arith.maxsi %arg10, %31 : index
      scf.yield %32, %33 : index, index
    }
    %21 = arith.cmpi sge, %20#0, %c0 : index
    cf.assert %21, "llm.kv_copy_pages: a page to copy to is outside the cache"
    %22 = arith.cmpi slt, %20#1, %arg7 : index
    cf.assert %22, "llm.kv_copy_pages: a page to copy to is outside the cache"
    %23 = llm.kv_copy_pages %15, %arg5, %arg6 : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?xi32>
    %24 = arith.cmpi eq, %dim_6, %dim : index
    cf.assert %24, "llm.kv_read: positions and sequences differ in their number of tokens"
    %25:2 = scf.for %arg8 = %c0 to %dim step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg4[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted : i32 to index
      %32 = arith.minsi %arg9, %31 : index
      %33 = arith.maxsi %arg10, %31 : index
      scf.yield %32, %33 : index, index
    }
    %26 = arith.cmpi sge, %25#0, %c0 : index
    cf.assert %26, "llm.kv_read: a sequence has no row in the page table"
    %27 = arith.cmpi slt, %25#1, %dim_3 : index
    cf.assert %27, "llm.kv_read: a sequence has no row in the page table"
    cf.assert %11, "llm.kv_read: the cache is full: a position is past the end of the page table"
    %28:2 = scf.for %arg8 = %c0 to %dim_6 step %c1 iter_args(%arg9 = %c0, %arg10 = %c-1) -> (index, index) {
      %extracted = tensor.extract %arg4[%arg8] : tensor<?xi32>
      %extracted_7 = tensor.extract %arg2[%arg8] : tensor<?xi32>
      %31 = arith.index_cast %extracted_7 : i32 to index
      %32 = arith.divui %31, %c8 : index
      %33 = arith.addi %32, %c1 : index
      %34:2 = scf.for %arg11 = %32 to %33 step %c1 iter_args(%arg12 = %arg9, %arg13 = %arg10) -> (index, index) {
        %35 = arith.index_cast %extracted : i32 to index
        %extracted_8 = tensor.extract %arg1[%35, %arg11] : tensor<?x?xi32>
        %36 = arith.index_cast %extracted_8 : i32 to index
        %37 = arith.minsi %arg12, %36 : index
        %38 = arith.maxsi %arg13, %36 : index
        scf.yield %37, %38 : index, index
      }
      scf.yield %34#0, %34#1 : index, index
    }
    %29 = arith.cmpi sge, %28#0, %c0 : index
    cf.assert %29, "llm.kv_read: the page table names a page outside the cache"
    %30 = arith.cmpi slt, %28#1, %arg7 : index
    cf.assert %30, "llm.kv_read: the page table names a page outside the cache"
    %key, %value = llm.kv_read %23[%arg1, %arg4, %arg2] : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<?x2x16xf32>
    return %value, %arg7 : tensor<?x2x16xf32>, index
  }
  func.func private @quantized_matmul_kernel(%arg0: tensor<?x32xf32>, %arg1: tensor<?xi32>, %arg2: !llm.quantized<16x32, q8_0>, %arg3: tensor<?x16xf32>) -> tensor<?x16xf32> attributes {llm.kernel} {
    %0 = llm.embedding %arg0, %arg1 {llm.keep_float} : tensor<?x32xf32>, tensor<?xi32> -> tensor<?x32xf32>
    %1 = llm.quantized_matmul %0, %arg2 : tensor<?x32xf32>, !llm.quantized<16x32, q8_0> -> tensor<?x16xf32>
    return %1 : tensor<?x16xf32>
  }
  func.func private @quantized_matmul_kernel_0(%arg0: tensor<?x32xf32>, %arg1: !llm.quantized<16x32, q4_0>, %arg2: tensor<?x16xf32>) -> tensor<?x16xf32> attributes {llm.kernel} {
    %0 = llm.quantized_matmul %arg0, %arg1 activations =  int8 {llm.tiles = array<i64: 1, 8, 16, 32>} : tensor<?x32xf32>, !llm.quantized<16x32, q4_0> -> tensor<?x16xf32>
    return %0 : tensor<?x16xf32>
  }
  func.func private @kv_append_kernel(%arg0: tensor<?x?xi32>, %arg1: tensor<?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?x2x16xf32>, %arg4: !llm.kv_cache<2x16xf16, page_size = 8>) -> !llm.kv_cache<2x16xf16, page_size = 8> attributes {llm.kernel} {
    %0 = llm.kv_append %arg4[%arg0, %arg1, %arg2], %arg3, %arg3 : !llm.kv_cache<2x16xf16, page_size = 8>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>
    return %0 : !llm.kv_cache<2x16xf16, page_size = 8>
  }
  func.func private @attention_kernel(%arg0: tensor<?x2x16xf32>, %arg1: !llm.kv_cache<2x16xf32, page_size = 32>, %arg2: tensor<1x?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xi32>, %arg5: tensor<?x?xi1>, %arg6: tensor<?x2x16xf32>) -> tensor<?x2x16xf32> attributes {llm.kernel} {
    %0 = llm.attention %arg0 cache(%arg1[%arg2, %arg3, %arg4] : !llm.kv_cache<2x16xf32, page_size = 32>, tensor<1x?xi32>, tensor<?xi32>, tensor<?xi32>) mask(%arg5 : tensor<?x?xi1>) {causal, scale = 5.000000e-01 : f32, soft_cap = 3.000000e+00 : f32} : tensor<?x2x16xf32>
    return %0 : tensor<?x2x16xf32>
  }
  func.func private @generic_kernel(%arg0: index, %arg1: tensor<?xi32>) -> tensor<?xi32> attributes {llm.kernel} {
    %c1 = arith.constant 1 : index
    %0 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%arg1 : tensor<?xi32>) {
    ^bb0(%out: i32):
      %1 = arith.subi %arg0, %c1 : index
      %2 = arith.index_cast %1 : index to i32
      linalg.yield %2 : i32
    } -> tensor<?xi32>
    return %0 : tensor<?xi32>
  }
  func.func private @kv_append_kernel_1(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?xi32>, %arg2: tensor<1x?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xi32>, %arg5: !llm.kv_cache<2x16xf32, page_size = 32>) -> !llm.kv_cache<2x16xf32, page_size = 32> attributes {llm.kernel} {
    %0 = llm.rope %arg0, %arg1 {frequencies = array<f32: 5.000000e-01, 1.250000e-01>, interleaved} : tensor<?x2x16xf32>, tensor<?xi32>
    %1 = llm.kv_append %arg5[%arg2, %arg3, %arg4], %0, %arg0 : !llm.kv_cache<2x16xf32, page_size = 32>, tensor<1x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>
    return %1 : !llm.kv_cache<2x16xf32, page_size = 32>
  }
  func.func private @generic_kernel_2(%arg0: tensor<?xi32>) -> tensor<?xi32> attributes {llm.kernel} {
    %0 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%arg0 : tensor<?xi32>) {
    ^bb0(%out: i32):
      %1 = linalg.index 0 : index
      %2 = arith.index_cast %1 : index to i32
      linalg.yield %2 : i32
    } -> tensor<?xi32>
    return %0 : tensor<?xi32>
  }
  func.func private @generic_kernel_3(%arg0: tensor<?xi32>) -> tensor<?xi32> attributes {llm.kernel} {
    %c0_i32 = arith.constant 0 : i32
    %0 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%arg0 : tensor<?xi32>) {
    ^bb0(%out: i32):
      linalg.yield %c0_i32 : i32
    } -> tensor<?xi32>
    return %0 : tensor<?xi32>
  }
  func.func private @quantize_kernel(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q4_0>) -> !llm.quantized<16x32, q4_0> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4_0>
    return %0 : !llm.quantized<16x32, q4_0>
  }
  func.func private @layer_norm_kernel(%arg0: tensor<?x32xf32>, %arg1: tensor<32xf32>, %arg2: tensor<?x32xf32>) -> tensor<?x32xf32> attributes {llm.kernel} {
    %0 = llm.layer_norm %arg0, %arg1, %arg1 {epsilon = 2.500000e-01 : f32} : tensor<?x32xf32>, tensor<32xf32>, tensor<32xf32>
    return %0 : tensor<?x32xf32>
  }
  func.func private @dequantize_kernel(%arg0: !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_4(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>) -> !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>
    return %0 : !llm.quantized<16x32, element = i5, group = 8, scale = f32, zero_point = 15, rule = abs_max>
  }
  func.func private @dequantize_kernel_5(%arg0: !llm.quantized<16x32, e5m2_e5m2_f16>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, e5m2_e5m2_f16> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_6(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, e5m2_e5m2_f16>) -> !llm.quantized<16x32, e5m2_e5m2_f16> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, e5m2_e5m2_f16>
    return %0 : !llm.quantized<16x32, e5m2_e5m2_f16>
  }
  func.func private @dequantize_kernel_7(%arg0: !llm.quantized<16x32, e4m3_e4m3_f16>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, e4m3_e4m3_f16> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_8(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, e4m3_e4m3_f16>) -> !llm.quantized<16x32, e4m3_e4m3_f16> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, e4m3_e4m3_f16>
    return %0 : !llm.quantized<16x32, e4m3_e4m3_f16>
  }
  func.func private @dequantize_kernel_9(%arg0: !llm.quantized<16x32, q3f16_1>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q3f16_1> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_10(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q3f16_1>) -> !llm.quantized<16x32, q3f16_1> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q3f16_1>
    return %0 : !llm.quantized<16x32, q3f16_1>
  }
  func.func private @dequantize_kernel_11(%arg0: !llm.quantized<16x32, q4f32_1>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q4f32_1> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_12(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q4f32_1>) -> !llm.quantized<16x32, q4f32_1> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4f32_1>
    return %0 : !llm.quantized<16x32, q4f32_1>
  }
  func.func private @dequantize_kernel_13(%arg0: !llm.quantized<16x32, q4f16_1>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q4f16_1> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_14(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q4f16_1>) -> !llm.quantized<16x32, q4f16_1> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q4f16_1>
    return %0 : !llm.quantized<16x32, q4f16_1>
  }
  func.func private @dequantize_kernel_15(%arg0: !llm.quantized<16x32, q8_0>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q8_0> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_16(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q8_0>) -> !llm.quantized<16x32, q8_0> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q8_0>
    return %0 : !llm.quantized<16x32, q8_0>
  }
  func.func private @dequantize_kernel_17(%arg0: !llm.quantized<16x32, q4_0>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q4_0> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @dequantize_kernel_18(%arg0: !llm.quantized<16x32, q0bf16>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q0bf16> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_19(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q0bf16>) -> !llm.quantized<16x32, q0bf16> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q0bf16>
    return %0 : !llm.quantized<16x32, q0bf16>
  }
  func.func private @dequantize_kernel_20(%arg0: !llm.quantized<16x32, q0f16>, %arg1: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {llm.kernel} {
    %0 = llm.dequantize %arg0 : !llm.quantized<16x32, q0f16> -> tensor<16x32xf32>
    return %0 : tensor<16x32xf32>
  }
  func.func private @quantize_kernel_21(%arg0: tensor<16x32xf32>, %arg1: !llm.quantized<16x32, q0f16>) -> !llm.quantized<16x32, q0f16> attributes {llm.kernel} {
    %0 = llm.quantize %arg0 : tensor<16x32xf32> -> !llm.quantized<16x32, q0f16>
    return %0 : !llm.quantized<16x32, q0f16>
  }
  func.func private @attention_kernel_22(%arg0: tensor<?x2x16xf32>, %arg1: !llm.kv_cache<2x16xf32, page_size = 4>, %arg2: tensor<?x?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xi32>, %arg5: tensor<?x2x16xf32>) -> tensor<?x2x16xf32> attributes {llm.kernel} {
    %0 = llm.attention %arg0 cache(%arg1[%arg2, %arg3, %arg4] : !llm.kv_cache<2x16xf32, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) {causal, window = 5 : i32} : tensor<?x2x16xf32>
    return %0 : tensor<?x2x16xf32>
  }
  func.func private @kv_append_kernel_23(%arg0: tensor<?x?xi32>, %arg1: tensor<?xi32>, %arg2: tensor<?xi32>, %arg3: tensor<?x2x16xf32>, %arg4: tensor<?x2x16xf32>, %arg5: !llm.kv_cache<2x16xf32, page_size = 4>) -> !llm.kv_cache<2x16xf32, page_size = 4> attributes {llm.kernel} {
    %0 = llm.kv_append %arg5[%arg0, %arg1, %arg2], %arg3, %arg4 : !llm.kv_cache<2x16xf32, page_size = 4>, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2x16xf32>
    return %0 : !llm.kv_cache<2x16xf32, page_size = 4>
  }
  func.func private @rope_kernel(%arg0: tensor<?x2x16xf32>, %arg1: tensor<?xi32>, %arg2: tensor<?x2x16xf32>) -> tensor<?x2x16xf32> attributes {llm.kernel} {
    %0 = llm.rope %arg0, %arg1 {base = 1.000000e+02 : f32} : tensor<?x2x16xf32>, tensor<?xi32>
    return %0 : tensor<?x2x16xf32>
  }
  func.func private @rms_norm_kernel(%arg0: !llm.quantized<16x32, q4_0>, %arg1: tensor<?xi32>, %arg2: tensor<32xf32>, %arg3: tensor<?x32xf32>) -> tensor<?x32xf32> attributes {llm.kernel} {
    %0 = llm.embedding %arg0, %arg1 : !llm.quantized<16x32, q4_0>, tensor<?xi32> -> tensor<?x32xf32>
    %1 = llm.rms_norm %0, %arg2 {epsilon = 2.500000e-01 : f32} : tensor<?x32xf32>, tensor<32xf32>
    return %1 : tensor<?x32xf32>
  }
}

