#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d2)>
#map3 = affine_map<(d0, d1) -> (d1)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map7 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map8 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map9 = affine_map<(d0) -> (d0)>
#map10 = affine_map<(d0, d1) -> (0, d1)>
#map11 = affine_map<(d0, d1) -> (d0, 0)>
#map12 = affine_map<(d0, d1, d2, d3) -> ()>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map14 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<2x12x64xf32>, %arg1: tensor<12x16xf32>, %arg2: tensor<12x16xf32>) -> tensor<2x12x64xf32> {
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c2_i64 = arith.constant 2 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_3 = arith.constant dense<true> : tensor<12x12xi1>
    %cst_4 = arith.constant dense_resource<down.weight> : tensor<64x96xf32>
    %cst_5 = arith.constant dense_resource<up.weight> : tensor<96x64xf32>
    %cst_6 = arith.constant dense_resource<gate.weight> : tensor<96x64xf32>
    %cst_7 = arith.constant dense_resource<mlp_norm.weight> : tensor<64xf32>
    %cst_8 = arith.constant dense_resource<o.weight> : tensor<64x64xf32>
    %cst_9 = arith.constant dense_resource<v.bias> : tensor<32xf32>
    %cst_10 = arith.constant dense_resource<v.weight> : tensor<32x64xf32>
    %cst_11 = arith.constant dense_resource<k.bias> : tensor<32xf32>
    %cst_12 = arith.constant dense_resource<k.weight> : tensor<32x64xf32>
    %cst_13 = arith.constant dense_resource<q.bias> : tensor<64xf32>
    %cst_14 = arith.constant dense_resource<q.weight> : tensor<64x64xf32>
    %cst_15 = arith.constant dense_resource<attention_norm.weight> : tensor<64xf32>
    %cst_16 = arith.constant 1.000000e-05 : f64
    %cst_17 = arith.constant 6.400000e+01 : f32
    %cst_18 = arith.constant 4.000000e+00 : f32
    %0 = tensor.empty() : tensor<2x12x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %2 = tensor.empty() : tensor<2x12x1xf32>
    %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<2x12x1xf32>) -> tensor<2x12x1xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%1 : tensor<2x12x64xf32>) outs(%3 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.addf %in, %out : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.divf %in, %cst_17 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.truncf %cst_16 : f64 to f32
      %91 = arith.addf %in, %90 : f32
      linalg.yield %91 : f32
    } -> tensor<2x12x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = math.rsqrt %in : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %7 : tensor<2x12x64xf32>, tensor<2x12x1xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %9 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_15, %8 : tensor<64xf32>, tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %collapsed = tensor.collapse_shape %9 [[0, 1], [2]] : tensor<2x12x64xf32> into tensor<24x64xf32>
    %10 = tensor.empty() : tensor<64x64xf32>
    %transposed = linalg.transpose ins(%cst_14 : tensor<64x64xf32>) outs(%10 : tensor<64x64xf32>) permutation = [1, 0] 
    %11 = tensor.empty() : tensor<24x64xf32>
    %12 = linalg.fill ins(%cst : f32) outs(%11 : tensor<24x64xf32>) -> tensor<24x64xf32>
    %13 = linalg.matmul ins(%collapsed, %transposed : tensor<24x64xf32>, tensor<64x64xf32>) outs(%12 : tensor<24x64xf32>) -> tensor<24x64xf32>
    %14 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_13 : tensor<64xf32>) outs(%11 : tensor<24x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x64xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%13, %14 : tensor<24x64xf32>, tensor<24x64xf32>) outs(%11 : tensor<24x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<24x64xf32>
    %expanded = tensor.expand_shape %15 [[0, 1], [2, 3]] output_shape [2, 12, 4, 16] : tensor<24x64xf32> into tensor<2x12x4x16xf32>
    %16 = tensor.empty() : tensor<2x4x12x16xf32>
    %transposed_19 = linalg.transpose ins(%expanded : tensor<2x12x4x16xf32>) outs(%16 : tensor<2x4x12x16xf32>) permutation = [0, 2, 1, 3] 
    %17 = tensor.empty() : tensor<64x32xf32>
    %transposed_20 = linalg.transpose ins(%cst_12 : tensor<32x64xf32>) outs(%17 : tensor<64x32xf32>) permutation = [1, 0] 
    %18 = tensor.empty() : tensor<24x32xf32>
    %19 = linalg.fill ins(%cst : f32) outs(%18 : tensor<24x32xf32>) -> tensor<24x32xf32>
    %20 = linalg.matmul ins(%collapsed, %transposed_20 : tensor<24x64xf32>, tensor<64x32xf32>) outs(%19 : tensor<24x32xf32>) -> tensor<24x32xf32>
    %21 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_11 : tensor<32xf32>) outs(%18 : tensor<24x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x32xf32>
    %22 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%20, %21 : tensor<24x32xf32>, tensor<24x32xf32>) outs(%18 : tensor<24x32xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<24x32xf32>
    %expanded_21 = tensor.expand_shape %22 [[0, 1], [2, 3]] output_shape [2, 12, 2, 16] : tensor<24x32xf32> into tensor<2x12x2x16xf32>
    %23 = tensor.empty() : tensor<2x2x12x16xf32>
    %transposed_22 = linalg.transpose ins(%expanded_21 : tensor<2x12x2x16xf32>) outs(%23 : tensor<2x2x12x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_23 = linalg.transpose ins(%cst_10 : tensor<32x64xf32>) outs(%17 : tensor<64x32xf32>) permutation = [1, 0] 
    %24 = linalg.matmul ins(%collapsed, %transposed_23 : tensor<24x64xf32>, tensor<64x32xf32>) outs(%19 : tensor<24x32xf32>) -> tensor<24x32xf32>
    %25 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_9 : tensor<32xf32>) outs(%18 : tensor<24x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x32xf32>
    %26 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%24, %25 : tensor<24x32xf32>, tensor<24x32xf32>) outs(%18 : tensor<24x32xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<24x32xf32>
    %expanded_24 = tensor.expand_shape %26 [[0, 1], [2, 3]] output_shape [2, 12, 2, 16] : tensor<24x32xf32> into tensor<2x12x2x16xf32>
    %transposed_25 = linalg.transpose ins(%expanded_24 : tensor<2x12x2x16xf32>) outs(%23 : tensor<2x2x12x16xf32>) permutation = [0, 2, 1, 3] 
    %27 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_19, %arg1 : tensor<2x4x12x16xf32>, tensor<12x16xf32>) outs(%16 : tensor<2x4x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x16xf32>
    %extracted_slice = tensor.extract_slice %transposed_19[0, 0, 0, 8] [2, 4, 12, 8] [1, 1, 1, 1] : tensor<2x4x12x16xf32> to tensor<2x4x12x8xf32>
    %28 = tensor.empty() : tensor<2x4x12x8xf32>
    %29 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice : tensor<2x4x12x8xf32>) outs(%28 : tensor<2x4x12x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.negf %in : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x8xf32>
    %extracted_slice_26 = tensor.extract_slice %transposed_19[0, 0, 0, 0] [2, 4, 12, 8] [1, 1, 1, 1] : tensor<2x4x12x16xf32> to tensor<2x4x12x8xf32>
    %concat = tensor.concat dim(3) %29, %extracted_slice_26 : (tensor<2x4x12x8xf32>, tensor<2x4x12x8xf32>) -> tensor<2x4x12x16xf32>
    %30 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat, %arg2 : tensor<2x4x12x16xf32>, tensor<12x16xf32>) outs(%16 : tensor<2x4x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x16xf32>
    %31 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%27, %30 : tensor<2x4x12x16xf32>, tensor<2x4x12x16xf32>) outs(%16 : tensor<2x4x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x16xf32>
    %32 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_22, %arg1 : tensor<2x2x12x16xf32>, tensor<12x16xf32>) outs(%23 : tensor<2x2x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x2x12x16xf32>
    %extracted_slice_27 = tensor.extract_slice %transposed_22[0, 0, 0, 8] [2, 2, 12, 8] [1, 1, 1, 1] : tensor<2x2x12x16xf32> to tensor<2x2x12x8xf32>
    %33 = tensor.empty() : tensor<2x2x12x8xf32>
    %34 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_27 : tensor<2x2x12x8xf32>) outs(%33 : tensor<2x2x12x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.negf %in : f32
      linalg.yield %90 : f32
    } -> tensor<2x2x12x8xf32>
    %extracted_slice_28 = tensor.extract_slice %transposed_22[0, 0, 0, 0] [2, 2, 12, 8] [1, 1, 1, 1] : tensor<2x2x12x16xf32> to tensor<2x2x12x8xf32>
    %concat_29 = tensor.concat dim(3) %34, %extracted_slice_28 : (tensor<2x2x12x8xf32>, tensor<2x2x12x8xf32>) -> tensor<2x2x12x16xf32>
    %35 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_29, %arg2 : tensor<2x2x12x16xf32>, tensor<12x16xf32>) outs(%23 : tensor<2x2x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x2x12x16xf32>
    %36 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%32, %35 : tensor<2x2x12x16xf32>, tensor<2x2x12x16xf32>) outs(%23 : tensor<2x2x12x16xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x2x12x16xf32>
    %37 = tensor.empty() : tensor<2x2x2x12x16xf32>
    %38 = linalg.generic {indexing_maps = [#map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%36 : tensor<2x2x12x16xf32>) outs(%37 : tensor<2x2x2x12x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<2x2x2x12x16xf32>
    %collapsed_30 = tensor.collapse_shape %38 [[0], [1, 2], [3], [4]] : tensor<2x2x2x12x16xf32> into tensor<2x4x12x16xf32>
    %39 = linalg.generic {indexing_maps = [#map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_25 : tensor<2x2x12x16xf32>) outs(%37 : tensor<2x2x2x12x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<2x2x2x12x16xf32>
    %40 = tensor.empty() : tensor<2x4x16x12xf32>
    %transposed_31 = linalg.transpose ins(%collapsed_30 : tensor<2x4x12x16xf32>) outs(%40 : tensor<2x4x16x12xf32>) permutation = [0, 1, 3, 2] 
    %collapsed_32 = tensor.collapse_shape %31 [[0, 1], [2], [3]] : tensor<2x4x12x16xf32> into tensor<8x12x16xf32>
    %collapsed_33 = tensor.collapse_shape %transposed_31 [[0, 1], [2], [3]] : tensor<2x4x16x12xf32> into tensor<8x16x12xf32>
    %41 = tensor.empty() : tensor<8x12x12xf32>
    %42 = linalg.fill ins(%cst : f32) outs(%41 : tensor<8x12x12xf32>) -> tensor<8x12x12xf32>
    %43 = linalg.batch_matmul ins(%collapsed_32, %collapsed_33 : tensor<8x12x16xf32>, tensor<8x16x12xf32>) outs(%42 : tensor<8x12x12xf32>) -> tensor<8x12x12xf32>
    %expanded_34 = tensor.expand_shape %43 [[0, 1], [2], [3]] output_shape [2, 4, 12, 12] : tensor<8x12x12xf32> into tensor<2x4x12x12xf32>
    %44 = tensor.empty() : tensor<2x4x12x12xf32>
    %45 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_34 : tensor<2x4x12x12xf32>) outs(%44 : tensor<2x4x12x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.divf %in, %cst_18 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x12xf32>
    %46 = tensor.empty() : tensor<12xi64>
    %47 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel"]} outs(%46 : tensor<12xi64>) {
    ^bb0(%out: i64):
      %90 = linalg.index 0 : index
      %91 = arith.index_cast %90 : index to i64
      linalg.yield %91 : i64
    } -> tensor<12xi64>
    %expanded_35 = tensor.expand_shape %47 [[0, 1]] output_shape [1, 12] : tensor<12xi64> into tensor<1x12xi64>
    %expanded_36 = tensor.expand_shape %47 [[0, 1]] output_shape [12, 1] : tensor<12xi64> into tensor<12x1xi64>
    %48 = tensor.empty() : tensor<12x12xi64>
    %49 = linalg.generic {indexing_maps = [#map10, #map11, #map4], iterator_types = ["parallel", "parallel"]} ins(%expanded_35, %expanded_36 : tensor<1x12xi64>, tensor<12x1xi64>) outs(%48 : tensor<12x12xi64>) {
    ^bb0(%in: i64, %in_53: i64, %out: i64):
      %90 = arith.subi %in, %in_53 : i64
      linalg.yield %90 : i64
    } -> tensor<12x12xi64>
    %50 = tensor.empty() : tensor<12x12xi1>
    %51 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%49 : tensor<12x12xi64>) outs(%50 : tensor<12x12xi1>) {
    ^bb0(%in: i64, %out: i1):
      %90 = arith.cmpi sge, %in, %c1_i64 : i64
      linalg.yield %90 : i1
    } -> tensor<12x12xi1>
    %52 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%51, %cst_3 : tensor<12x12xi1>, tensor<12x12xi1>) outs(%50 : tensor<12x12xi1>) {
    ^bb0(%in: i1, %in_53: i1, %out: i1):
      %90 = arith.andi %in, %in_53 : i1
      linalg.yield %90 : i1
    } -> tensor<12x12xi1>
    %53 = linalg.generic {indexing_maps = [#map6, #map12, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52, %cst_2, %45 : tensor<12x12xi1>, tensor<f32>, tensor<2x4x12x12xf32>) outs(%44 : tensor<2x4x12x12xf32>) {
    ^bb0(%in: i1, %in_53: f32, %in_54: f32, %out: f32):
      %90 = arith.select %in, %in_53, %in_54 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x12xf32>
    %54 = tensor.empty() : tensor<2x4x12xi64>
    %55 = linalg.fill ins(%c0_i64 : i64) outs(%54 : tensor<2x4x12xi64>) -> tensor<2x4x12xi64>
    %56 = tensor.empty() : tensor<2x4x12xf32>
    %57 = linalg.fill ins(%cst_0 : f32) outs(%56 : tensor<2x4x12xf32>) -> tensor<2x4x12xf32>
    %58:2 = linalg.generic {indexing_maps = [#map5, #map13, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%53 : tensor<2x4x12x12xf32>) outs(%57, %55 : tensor<2x4x12xf32>, tensor<2x4x12xi64>) {
    ^bb0(%in: f32, %out: f32, %out_53: i64):
      %90 = linalg.index 3 : index
      %91 = arith.index_cast %90 : index to i64
      %92 = arith.maximumf %in, %out : f32
      %93 = arith.cmpf ogt, %in, %out : f32
      %94 = arith.select %93, %91, %out_53 : i64
      linalg.yield %92, %94 : f32, i64
    } -> (tensor<2x4x12xf32>, tensor<2x4x12xi64>)
    %expanded_37 = tensor.expand_shape %58#0 [[0], [1], [2, 3]] output_shape [2, 4, 12, 1] : tensor<2x4x12xf32> into tensor<2x4x12x1xf32>
    %59 = linalg.generic {indexing_maps = [#map5, #map14, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%53, %expanded_37 : tensor<2x4x12x12xf32>, tensor<2x4x12x1xf32>) outs(%44 : tensor<2x4x12x12xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.subf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x12xf32>
    %60 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%59 : tensor<2x4x12x12xf32>) outs(%44 : tensor<2x4x12x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = math.exp %in : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x12xf32>
    %61 = tensor.empty() : tensor<2x4x12x1xf32>
    %62 = linalg.fill ins(%cst : f32) outs(%61 : tensor<2x4x12x1xf32>) -> tensor<2x4x12x1xf32>
    %63 = linalg.generic {indexing_maps = [#map5, #map14], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%60 : tensor<2x4x12x12xf32>) outs(%62 : tensor<2x4x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.addf %in, %out : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x1xf32>
    %64 = linalg.generic {indexing_maps = [#map5, #map14, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%60, %63 : tensor<2x4x12x12xf32>, tensor<2x4x12x1xf32>) outs(%44 : tensor<2x4x12x12xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.divf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x4x12x12xf32>
    %collapsed_38 = tensor.collapse_shape %64 [[0, 1], [2], [3]] : tensor<2x4x12x12xf32> into tensor<8x12x12xf32>
    %collapsed_39 = tensor.collapse_shape %39 [[0, 1, 2], [3], [4]] : tensor<2x2x2x12x16xf32> into tensor<8x12x16xf32>
    %65 = tensor.empty() : tensor<8x12x16xf32>
    %66 = linalg.fill ins(%cst : f32) outs(%65 : tensor<8x12x16xf32>) -> tensor<8x12x16xf32>
    %67 = linalg.batch_matmul ins(%collapsed_38, %collapsed_39 : tensor<8x12x12xf32>, tensor<8x12x16xf32>) outs(%66 : tensor<8x12x16xf32>) -> tensor<8x12x16xf32>
    %expanded_40 = tensor.expand_shape %67 [[0, 1], [2], [3]] output_shape [2, 4, 12, 16] : tensor<8x12x16xf32> into tensor<2x4x12x16xf32>
    %68 = tensor.empty() : tensor<2x12x4x16xf32>
    %transposed_41 = linalg.transpose ins(%expanded_40 : tensor<2x4x12x16xf32>) outs(%68 : tensor<2x12x4x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_42 = linalg.transpose ins(%cst_8 : tensor<64x64xf32>) outs(%10 : tensor<64x64xf32>) permutation = [1, 0] 
    %collapsed_43 = tensor.collapse_shape %transposed_41 [[0, 1], [2, 3]] : tensor<2x12x4x16xf32> into tensor<24x64xf32>
    %69 = linalg.matmul ins(%collapsed_43, %transposed_42 : tensor<24x64xf32>, tensor<64x64xf32>) outs(%12 : tensor<24x64xf32>) -> tensor<24x64xf32>
    %expanded_44 = tensor.expand_shape %69 [[0, 1], [2]] output_shape [2, 12, 64] : tensor<24x64xf32> into tensor<2x12x64xf32>
    %70 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_44 : tensor<2x12x64xf32>, tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %71 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70 : tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %72 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%71 : tensor<2x12x64xf32>) outs(%3 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.addf %in, %out : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %73 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%72 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.divf %in, %cst_17 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %74 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%73 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.truncf %cst_16 : f64 to f32
      %91 = arith.addf %in, %90 : f32
      linalg.yield %91 : f32
    } -> tensor<2x12x1xf32>
    %75 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%74 : tensor<2x12x1xf32>) outs(%2 : tensor<2x12x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = math.rsqrt %in : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x1xf32>
    %76 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70, %75 : tensor<2x12x64xf32>, tensor<2x12x1xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %77 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_7, %76 : tensor<64xf32>, tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    %78 = tensor.empty() : tensor<64x96xf32>
    %transposed_45 = linalg.transpose ins(%cst_6 : tensor<96x64xf32>) outs(%78 : tensor<64x96xf32>) permutation = [1, 0] 
    %collapsed_46 = tensor.collapse_shape %77 [[0, 1], [2]] : tensor<2x12x64xf32> into tensor<24x64xf32>
    %79 = tensor.empty() : tensor<24x96xf32>
    %80 = linalg.fill ins(%cst : f32) outs(%79 : tensor<24x96xf32>) -> tensor<24x96xf32>
    %81 = linalg.matmul ins(%collapsed_46, %transposed_45 : tensor<24x64xf32>, tensor<64x96xf32>) outs(%80 : tensor<24x96xf32>) -> tensor<24x96xf32>
    %expanded_47 = tensor.expand_shape %81 [[0, 1], [2]] output_shape [2, 12, 96] : tensor<24x96xf32> into tensor<2x12x96xf32>
    %82 = tensor.empty() : tensor<2x12x96xf32>
    %83 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_47 : tensor<2x12x96xf32>) outs(%82 : tensor<2x12x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      %90 = arith.negf %in : f32
      %91 = math.exp %90 : f32
      %92 = arith.addf %91, %cst_1 : f32
      %93 = arith.divf %cst_1, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x12x96xf32>
    %84 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_47, %83 : tensor<2x12x96xf32>, tensor<2x12x96xf32>) outs(%82 : tensor<2x12x96xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x96xf32>
    %transposed_48 = linalg.transpose ins(%cst_5 : tensor<96x64xf32>) outs(%78 : tensor<64x96xf32>) permutation = [1, 0] 
    %85 = linalg.matmul ins(%collapsed_46, %transposed_48 : tensor<24x64xf32>, tensor<64x96xf32>) outs(%80 : tensor<24x96xf32>) -> tensor<24x96xf32>
    %expanded_49 = tensor.expand_shape %85 [[0, 1], [2]] output_shape [2, 12, 96] : tensor<24x96xf32> into tensor<2x12x96xf32>
    %86 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84, %expanded_49 : tensor<2x12x96xf32>, tensor<2x12x96xf32>) outs(%82 : tensor<2x12x96xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.mulf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x96xf32>
    %87 = tensor.empty() : tensor<96x64xf32>
    %transposed_50 = linalg.transpose ins(%cst_4 : tensor<64x96xf32>) outs(%87 : tensor<96x64xf32>) permutation = [1, 0] 
    %collapsed_51 = tensor.collapse_shape %86 [[0, 1], [2]] : tensor<2x12x96xf32> into tensor<24x96xf32>
    %88 = linalg.matmul ins(%collapsed_51, %transposed_50 : tensor<24x96xf32>, tensor<96x64xf32>) outs(%12 : tensor<24x64xf32>) -> tensor<24x64xf32>
    %expanded_52 = tensor.expand_shape %88 [[0, 1], [2]] output_shape [2, 12, 64] : tensor<24x64xf32> into tensor<2x12x64xf32>
    %89 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70, %expanded_52 : tensor<2x12x64xf32>, tensor<2x12x64xf32>) outs(%0 : tensor<2x12x64xf32>) {
    ^bb0(%in: f32, %in_53: f32, %out: f32):
      %90 = arith.addf %in, %in_53 : f32
      linalg.yield %90 : f32
    } -> tensor<2x12x64xf32>
    return %89 : tensor<2x12x64xf32>
  }
}
