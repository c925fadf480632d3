#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d2)>
#map3 = affine_map<(d0, d1) -> (d1)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map7 = affine_map<(d0, d1) -> ()>
#map8 = affine_map<(d0) -> (d0)>
#map9 = affine_map<(d0, d1) -> (0, d1)>
#map10 = affine_map<(d0, d1) -> (d0, 0)>
#map11 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map14 = affine_map<(d0, d1, d2, d3) -> ()>
module {
  func.func @main(%arg0: tensor<1x?x64xf32>, %arg1: tensor<?x16xf32>, %arg2: tensor<?x16xf32>) -> tensor<1x?x64xf32> {
    %c1_i64 = arith.constant 1 : i64
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %c4_i64 = arith.constant 4 : i64
    %cst_0 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_3 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_4 = arith.constant dense<true> : tensor<i1>
    %cst_5 = arith.constant dense_resource<down.weight> : tensor<64x96xf32>
    %cst_6 = arith.constant dense_resource<up.weight> : tensor<96x64xf32>
    %cst_7 = arith.constant dense_resource<gate.weight> : tensor<96x64xf32>
    %cst_8 = arith.constant dense_resource<mlp_norm.weight> : tensor<64xf32>
    %cst_9 = arith.constant dense_resource<o.weight> : tensor<64x64xf32>
    %cst_10 = arith.constant 0xFFF0000000000000 : f64
    %cst_11 = arith.constant dense_resource<v.bias> : tensor<32xf32>
    %cst_12 = arith.constant dense_resource<v.weight> : tensor<32x64xf32>
    %cst_13 = arith.constant dense_resource<k.bias> : tensor<32xf32>
    %cst_14 = arith.constant dense_resource<k.weight> : tensor<32x64xf32>
    %cst_15 = arith.constant dense_resource<q.bias> : tensor<64xf32>
    %cst_16 = arith.constant dense_resource<q.weight> : tensor<64x64xf32>
    %cst_17 = arith.constant dense_resource<attention_norm.weight> : tensor<64xf32>
    %cst_18 = arith.constant 1.000000e-05 : f64
    %cst_19 = arith.constant 6.400000e+01 : f32
    %cst_20 = arith.constant 5.000000e-01 : f32
    %c2 = arith.constant 2 : index
    %dim = tensor.dim %arg2, %c0 : tensor<?x16xf32>
    %0 = arith.index_cast %dim : index to i64
    %dim_21 = tensor.dim %arg0, %c1 : tensor<1x?x64xf32>
    %1 = tensor.empty(%dim_21) : tensor<1x?x64xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %3 = tensor.empty(%dim_21) : tensor<1x?x1xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<1x?x1xf32>) -> tensor<1x?x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2 : tensor<1x?x64xf32>) outs(%4 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.addf %in, %out : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.divf %in, %cst_19 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.truncf %cst_18 : f64 to f32
      %146 = arith.addf %in, %145 : f32
      linalg.yield %146 : f32
    } -> tensor<1x?x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = math.rsqrt %in : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %8 : tensor<1x?x64xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %10 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_17, %9 : tensor<64xf32>, tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %collapsed = tensor.collapse_shape %10 [[0, 1], [2]] : tensor<1x?x64xf32> into tensor<?x64xf32>
    %11 = tensor.empty() : tensor<64x64xf32>
    %transposed = linalg.transpose ins(%cst_16 : tensor<64x64xf32>) outs(%11 : tensor<64x64xf32>) permutation = [1, 0] 
    %12 = tensor.empty(%dim_21) : tensor<?x64xf32>
    %13 = linalg.fill ins(%cst : f32) outs(%12 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %14 = linalg.matmul ins(%collapsed, %transposed : tensor<?x64xf32>, tensor<64x64xf32>) outs(%13 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %15 = arith.cmpi sge, %0, %c0_i64 : i64
    cf.assert %15, "negative values not allowed in new dimensions"
    %16 = tensor.empty(%dim) : tensor<?x64xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_15 : tensor<64xf32>) outs(%16 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x64xf32>
    %18 = arith.cmpi eq, %dim_21, %dim : index
    cf.assert %18, "mismatched size for broadcast"
    %19 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%14, %17 : tensor<?x64xf32>, tensor<?x64xf32>) outs(%12 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<?x64xf32>
    %expanded = tensor.expand_shape %19 [[0, 1], [2, 3]] output_shape [1, %dim_21, 4, 16] : tensor<?x64xf32> into tensor<1x?x4x16xf32>
    %20 = tensor.empty(%dim_21) : tensor<1x4x?x16xf32>
    %transposed_22 = linalg.transpose ins(%expanded : tensor<1x?x4x16xf32>) outs(%20 : tensor<1x4x?x16xf32>) permutation = [0, 2, 1, 3] 
    %21 = tensor.empty() : tensor<64x32xf32>
    %transposed_23 = linalg.transpose ins(%cst_14 : tensor<32x64xf32>) outs(%21 : tensor<64x32xf32>) permutation = [1, 0] 
    %22 = tensor.empty(%dim_21) : tensor<?x32xf32>
    %23 = linalg.fill ins(%cst : f32) outs(%22 : tensor<?x32xf32>) -> tensor<?x32xf32>
    %24 = linalg.matmul ins(%collapsed, %transposed_23 : tensor<?x64xf32>, tensor<64x32xf32>) outs(%23 : tensor<?x32xf32>) -> tensor<?x32xf32>
    cf.assert %15, "negative values not allowed in new dimensions"
    %25 = tensor.empty(%dim) : tensor<?x32xf32>
    %26 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_13 : tensor<32xf32>) outs(%25 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x32xf32>
    cf.assert %18, "mismatched size for broadcast"
    %27 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%24, %26 : tensor<?x32xf32>, tensor<?x32xf32>) outs(%22 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<?x32xf32>
    %expanded_24 = tensor.expand_shape %27 [[0, 1], [2, 3]] output_shape [1, %dim_21, 2, 16] : tensor<?x32xf32> into tensor<1x?x2x16xf32>
    %28 = tensor.empty(%dim_21) : tensor<1x2x?x16xf32>
    %transposed_25 = linalg.transpose ins(%expanded_24 : tensor<1x?x2x16xf32>) outs(%28 : tensor<1x2x?x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_26 = linalg.transpose ins(%cst_12 : tensor<32x64xf32>) outs(%21 : tensor<64x32xf32>) permutation = [1, 0] 
    %29 = linalg.matmul ins(%collapsed, %transposed_26 : tensor<?x64xf32>, tensor<64x32xf32>) outs(%23 : tensor<?x32xf32>) -> tensor<?x32xf32>
    cf.assert %15, "negative values not allowed in new dimensions"
    %30 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_11 : tensor<32xf32>) outs(%25 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x32xf32>
    cf.assert %18, "mismatched size for broadcast"
    %31 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%29, %30 : tensor<?x32xf32>, tensor<?x32xf32>) outs(%22 : tensor<?x32xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<?x32xf32>
    %expanded_27 = tensor.expand_shape %31 [[0, 1], [2, 3]] output_shape [1, %dim_21, 2, 16] : tensor<?x32xf32> into tensor<1x?x2x16xf32>
    %transposed_28 = linalg.transpose ins(%expanded_27 : tensor<1x?x2x16xf32>) outs(%28 : tensor<1x2x?x16xf32>) permutation = [0, 2, 1, 3] 
    %dim_29 = tensor.dim %arg1, %c0 : tensor<?x16xf32>
    %32 = arith.cmpi eq, %dim_21, %dim_29 : index
    cf.assert %32, "mismatched size for broadcast"
    %33 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_22, %arg1 : tensor<1x4x?x16xf32>, tensor<?x16xf32>) outs(%20 : tensor<1x4x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x16xf32>
    %extracted_slice = tensor.extract_slice %transposed_22[0, 0, 0, 8] [1, 4, %dim_21, 8] [1, 1, 1, 1] : tensor<1x4x?x16xf32> to tensor<1x4x?x8xf32>
    %34 = tensor.empty(%dim_21) : tensor<1x4x?x8xf32>
    %35 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice : tensor<1x4x?x8xf32>) outs(%34 : tensor<1x4x?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.negf %in : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x8xf32>
    %extracted_slice_30 = tensor.extract_slice %transposed_22[0, 0, 0, 0] [1, 4, %dim_21, 8] [1, 1, 1, 1] : tensor<1x4x?x16xf32> to tensor<1x4x?x8xf32>
    %concat = tensor.concat dim(3) %35, %extracted_slice_30 : (tensor<1x4x?x8xf32>, tensor<1x4x?x8xf32>) -> tensor<1x4x?x16xf32>
    %dim_31 = tensor.dim %35, %c2 : tensor<1x4x?x8xf32>
    %36 = arith.cmpi eq, %dim_31, %dim : index
    cf.assert %36, "mismatched size for broadcast"
    %37 = tensor.empty(%dim_31) : tensor<1x4x?x16xf32>
    %38 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat, %arg2 : tensor<1x4x?x16xf32>, tensor<?x16xf32>) outs(%37 : tensor<1x4x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x16xf32>
    %39 = arith.cmpi eq, %dim_21, %dim_31 : index
    cf.assert %39, "mismatched size for broadcast"
    %40 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%33, %38 : tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>) outs(%20 : tensor<1x4x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x16xf32>
    cf.assert %32, "mismatched size for broadcast"
    %41 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_25, %arg1 : tensor<1x2x?x16xf32>, tensor<?x16xf32>) outs(%28 : tensor<1x2x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x2x?x16xf32>
    %extracted_slice_32 = tensor.extract_slice %transposed_25[0, 0, 0, 8] [1, 2, %dim_21, 8] [1, 1, 1, 1] : tensor<1x2x?x16xf32> to tensor<1x2x?x8xf32>
    %42 = tensor.empty(%dim_21) : tensor<1x2x?x8xf32>
    %43 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_32 : tensor<1x2x?x8xf32>) outs(%42 : tensor<1x2x?x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.negf %in : f32
      linalg.yield %145 : f32
    } -> tensor<1x2x?x8xf32>
    %extracted_slice_33 = tensor.extract_slice %transposed_25[0, 0, 0, 0] [1, 2, %dim_21, 8] [1, 1, 1, 1] : tensor<1x2x?x16xf32> to tensor<1x2x?x8xf32>
    %concat_34 = tensor.concat dim(3) %43, %extracted_slice_33 : (tensor<1x2x?x8xf32>, tensor<1x2x?x8xf32>) -> tensor<1x2x?x16xf32>
    %dim_35 = tensor.dim %43, %c2 : tensor<1x2x?x8xf32>
    %44 = arith.cmpi eq, %dim_35, %dim : index
    cf.assert %44, "mismatched size for broadcast"
    %45 = tensor.empty(%dim_35) : tensor<1x2x?x16xf32>
    %46 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_34, %arg2 : tensor<1x2x?x16xf32>, tensor<?x16xf32>) outs(%45 : tensor<1x2x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x2x?x16xf32>
    %47 = arith.cmpi eq, %dim_21, %dim_35 : index
    cf.assert %47, "mismatched size for broadcast"
    %48 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41, %46 : tensor<1x2x?x16xf32>, tensor<1x2x?x16xf32>) outs(%28 : tensor<1x2x?x16xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x2x?x16xf32>
    %49 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%40 : tensor<1x4x?x16xf32>) outs(%20 : tensor<1x4x?x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.mulf %in, %cst_20 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x16xf32>
    %50 = arith.cmpi sge, %0, %c0_i64 : i64
    cf.assert %50, "negative values not allowed in new dimensions"
    cf.assert %50, "negative values not allowed in new dimensions"
    %51 = tensor.empty(%dim, %dim) : tensor<?x?xi1>
    %52 = linalg.generic {indexing_maps = [#map7, #map4], iterator_types = ["parallel", "parallel"]} ins(%cst_4 : tensor<i1>) outs(%51 : tensor<?x?xi1>) {
    ^bb0(%in: i1, %out: i1):
      linalg.yield %in : i1
    } -> tensor<?x?xi1>
    %53 = tensor.empty(%dim) : tensor<?xi64>
    %54 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel"]} outs(%53 : tensor<?xi64>) {
    ^bb0(%out: i64):
      %145 = linalg.index 0 : index
      %146 = arith.index_cast %145 : index to i64
      linalg.yield %146 : i64
    } -> tensor<?xi64>
    %expanded_36 = tensor.expand_shape %54 [[0, 1]] output_shape [1, %dim] : tensor<?xi64> into tensor<1x?xi64>
    %expanded_37 = tensor.expand_shape %54 [[0, 1]] output_shape [%dim, 1] : tensor<?xi64> into tensor<?x1xi64>
    %55 = tensor.empty(%dim, %dim) : tensor<?x?xi64>
    %56 = linalg.generic {indexing_maps = [#map9, #map10, #map4], iterator_types = ["parallel", "parallel"]} ins(%expanded_36, %expanded_37 : tensor<1x?xi64>, tensor<?x1xi64>) outs(%55 : tensor<?x?xi64>) {
    ^bb0(%in: i64, %in_62: i64, %out: i64):
      %145 = arith.subi %in, %in_62 : i64
      linalg.yield %145 : i64
    } -> tensor<?x?xi64>
    %57 = tensor.empty(%dim, %dim) : tensor<?x?xi1>
    %58 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%56 : tensor<?x?xi64>) outs(%57 : tensor<?x?xi1>) {
    ^bb0(%in: i64, %out: i1):
      %145 = arith.cmpi sle, %in, %c0_i64 : i64
      linalg.yield %145 : i1
    } -> tensor<?x?xi1>
    cf.assert %true, "mismatched size for broadcast"
    cf.assert %true, "mismatched size for broadcast"
    %59 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%58, %52 : tensor<?x?xi1>, tensor<?x?xi1>) outs(%57 : tensor<?x?xi1>) {
    ^bb0(%in: i1, %in_62: i1, %out: i1):
      %145 = arith.andi %in, %in_62 : i1
      linalg.yield %145 : i1
    } -> tensor<?x?xi1>
    %60 = tensor.empty(%dim, %dim) : tensor<?x?xf32>
    %61 = linalg.generic {indexing_maps = [#map4, #map7, #map7, #map4], iterator_types = ["parallel", "parallel"]} ins(%59, %cst_2, %cst_3 : tensor<?x?xi1>, tensor<f32>, tensor<f32>) outs(%60 : tensor<?x?xf32>) {
    ^bb0(%in: i1, %in_62: f32, %in_63: f32, %out: f32):
      %145 = arith.select %in, %in_62, %in_63 : f32
      linalg.yield %145 : f32
    } -> tensor<?x?xf32>
    %expanded_38 = tensor.expand_shape %48 [[0], [1], [2, 3], [4]] output_shape [1, 2, 1, %dim_21, 16] : tensor<1x2x?x16xf32> into tensor<1x2x1x?x16xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %62 = tensor.empty(%dim) : tensor<1x2x2x?x16xf32>
    %63 = linalg.generic {indexing_maps = [#map11], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%62 : tensor<1x2x2x?x16xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 3 : index
      %147 = linalg.index 4 : index
      %148 = arith.cmpi eq, %dim_21, %c1 : index
      %149 = arith.select %148, %c0, %146 : index
      %extracted = tensor.extract %expanded_38[%c0, %145, %c0, %149, %147] : tensor<1x2x1x?x16xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x2x?x16xf32>
    %collapsed_39 = tensor.collapse_shape %63 [[0], [1, 2], [3], [4]] : tensor<1x2x2x?x16xf32> into tensor<1x4x?x16xf32>
    %expanded_40 = tensor.expand_shape %transposed_28 [[0], [1], [2, 3], [4]] output_shape [1, 2, 1, %dim_21, 16] : tensor<1x2x?x16xf32> into tensor<1x2x1x?x16xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %64 = linalg.generic {indexing_maps = [#map11], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%62 : tensor<1x2x2x?x16xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 3 : index
      %147 = linalg.index 4 : index
      %148 = arith.cmpi eq, %dim_21, %c1 : index
      %149 = arith.select %148, %c0, %146 : index
      %extracted = tensor.extract %expanded_40[%c0, %145, %c0, %149, %147] : tensor<1x2x1x?x16xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x2x?x16xf32>
    %collapsed_41 = tensor.collapse_shape %64 [[0], [1, 2], [3], [4]] : tensor<1x2x2x?x16xf32> into tensor<1x4x?x16xf32>
    %65 = tensor.empty(%dim) : tensor<1x4x16x?xf32>
    %transposed_42 = linalg.transpose ins(%collapsed_39 : tensor<1x4x?x16xf32>) outs(%65 : tensor<1x4x16x?xf32>) permutation = [0, 1, 3, 2] 
    %66 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_42 : tensor<1x4x16x?xf32>) outs(%65 : tensor<1x4x16x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.mulf %in, %cst_20 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x16x?xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %67 = tensor.empty(%dim) : tensor<1x4x?x16xf32>
    %68 = linalg.generic {indexing_maps = [#map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%67 : tensor<1x4x?x16xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 2 : index
      %147 = linalg.index 3 : index
      %148 = arith.cmpi eq, %dim_21, %c1 : index
      %149 = arith.select %148, %c0, %146 : index
      %extracted = tensor.extract %49[%c0, %145, %149, %147] : tensor<1x4x?x16xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x16xf32>
    %collapsed_43 = tensor.collapse_shape %68 [[0, 1], [2], [3]] : tensor<1x4x?x16xf32> into tensor<4x?x16xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %69 = linalg.generic {indexing_maps = [#map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%65 : tensor<1x4x16x?xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 2 : index
      %147 = linalg.index 3 : index
      %148 = arith.cmpi eq, %dim, %c1 : index
      %149 = arith.select %148, %c0, %147 : index
      %extracted = tensor.extract %66[%c0, %145, %146, %149] : tensor<1x4x16x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x16x?xf32>
    %collapsed_44 = tensor.collapse_shape %69 [[0, 1], [2], [3]] : tensor<1x4x16x?xf32> into tensor<4x16x?xf32>
    %70 = tensor.empty(%dim, %dim) : tensor<4x?x?xf32>
    %71 = linalg.fill ins(%cst : f32) outs(%70 : tensor<4x?x?xf32>) -> tensor<4x?x?xf32>
    %72 = linalg.batch_matmul ins(%collapsed_43, %collapsed_44 : tensor<4x?x16xf32>, tensor<4x16x?xf32>) outs(%71 : tensor<4x?x?xf32>) -> tensor<4x?x?xf32>
    %73 = arith.muli %0, %c4_i64 : i64
    %74 = arith.cmpi slt, %0, %c0_i64 : i64
    %75 = arith.select %74, %c4_i64, %73 : i64
    %76 = arith.extui %74 : i1 to i64
    %77 = arith.muli %75, %0 : i64
    %78 = arith.addi %76, %c1_i64 : i64
    %79 = arith.select %74, %c4_i64, %77 : i64
    %80 = arith.select %74, %78, %76 : i64
    %81 = arith.cmpi sle, %80, %c1_i64 : i64
    cf.assert %81, "must have at most one inferred (negative) dimension"
    %82 = arith.muli %73, %0 : i64
    %83 = arith.divsi %82, %79 : i64
    %84 = arith.select %74, %83, %0 : i64
    %from_elements = tensor.from_elements %c1_i64, %c4_i64, %84, %84 : tensor<4xi64>
    %reshape = tensor.reshape %72(%from_elements) : (tensor<4x?x?xf32>, tensor<4xi64>) -> tensor<1x4x?x?xf32>
    %85 = arith.index_cast %84 : i64 to index
    %86 = arith.cmpi eq, %85, %dim : index
    cf.assert %86, "mismatched size for broadcast"
    cf.assert %86, "mismatched size for broadcast"
    %87 = tensor.empty(%85, %85) : tensor<1x4x?x?xf32>
    %88 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape, %61 : tensor<1x4x?x?xf32>, tensor<?x?xf32>) outs(%87 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x?xf32>
    %89 = tensor.empty(%85) : tensor<1x4x?xi64>
    %90 = linalg.fill ins(%c0_i64 : i64) outs(%89 : tensor<1x4x?xi64>) -> tensor<1x4x?xi64>
    %91 = tensor.empty(%85) : tensor<1x4x?xf32>
    %92 = linalg.fill ins(%cst_0 : f32) outs(%91 : tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
    %93:2 = linalg.generic {indexing_maps = [#map5, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%88 : tensor<1x4x?x?xf32>) outs(%92, %90 : tensor<1x4x?xf32>, tensor<1x4x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_62: i64):
      %145 = linalg.index 3 : index
      %146 = arith.index_cast %145 : index to i64
      %147 = arith.maximumf %in, %out : f32
      %148 = arith.cmpf ogt, %in, %out : f32
      %149 = arith.select %148, %146, %out_62 : i64
      linalg.yield %147, %149 : f32, i64
    } -> (tensor<1x4x?xf32>, tensor<1x4x?xi64>)
    %expanded_45 = tensor.expand_shape %93#0 [[0], [1], [2, 3]] output_shape [1, 4, %85, 1] : tensor<1x4x?xf32> into tensor<1x4x?x1xf32>
    %94 = linalg.generic {indexing_maps = [#map5, #map13, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%88, %expanded_45 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%87 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.subf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x?xf32>
    %95 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%94 : tensor<1x4x?x?xf32>) outs(%87 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = math.exp %in : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x?xf32>
    %96 = tensor.empty(%85) : tensor<1x4x?x1xf32>
    %97 = linalg.fill ins(%cst : f32) outs(%96 : tensor<1x4x?x1xf32>) -> tensor<1x4x?x1xf32>
    %98 = linalg.generic {indexing_maps = [#map5, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%95 : tensor<1x4x?x?xf32>) outs(%97 : tensor<1x4x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.addf %in, %out : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x1xf32>
    %99 = linalg.generic {indexing_maps = [#map5, #map13, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%95, %98 : tensor<1x4x?x?xf32>, tensor<1x4x?x1xf32>) outs(%87 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.divf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x?xf32>
    %100 = tensor.empty(%85, %85) : tensor<1x4x?x?xi1>
    %101 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%88 : tensor<1x4x?x?xf32>) outs(%100 : tensor<1x4x?x?xi1>) {
    ^bb0(%in: f32, %out: i1):
      %145 = arith.extf %in : f32 to f64
      %146 = arith.cmpf oeq, %145, %cst_10 : f64
      linalg.yield %146 : i1
    } -> tensor<1x4x?x?xi1>
    %102 = tensor.empty(%85) : tensor<1x4x?x1xi1>
    %103 = linalg.fill ins(%true : i1) outs(%102 : tensor<1x4x?x1xi1>) -> tensor<1x4x?x1xi1>
    %104 = linalg.generic {indexing_maps = [#map5, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%101 : tensor<1x4x?x?xi1>) outs(%103 : tensor<1x4x?x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %145 = arith.andi %in, %out : i1
      linalg.yield %145 : i1
    } -> tensor<1x4x?x1xi1>
    %105 = arith.cmpi sge, %84, %c0_i64 : i64
    cf.assert %105, "negative values not allowed in new dimensions"
    %106 = arith.index_cast %84 : i64 to index
    cf.assert %105, "negative values not allowed in new dimensions"
    %107 = tensor.empty(%106, %106) : tensor<1x4x?x?xf32>
    %108 = linalg.generic {indexing_maps = [#map14, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%107 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x4x?x?xf32>
    %109 = arith.cmpi eq, %85, %106 : index
    cf.assert %109, "mismatched size for broadcast"
    %110 = arith.cmpi eq, %106, %85 : index
    cf.assert %110, "mismatched size for broadcast"
    %111 = tensor.empty(%85, %106) : tensor<1x4x?x?xf32>
    %112 = linalg.generic {indexing_maps = [#map13, #map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%104, %108, %99 : tensor<1x4x?x1xi1>, tensor<1x4x?x?xf32>, tensor<1x4x?x?xf32>) outs(%111 : tensor<1x4x?x?xf32>) {
    ^bb0(%in: i1, %in_62: f32, %in_63: f32, %out: f32):
      %145 = arith.select %in, %in_62, %in_63 : f32
      linalg.yield %145 : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %113 = tensor.empty(%dim, %dim) : tensor<1x4x?x?xf32>
    %114 = linalg.generic {indexing_maps = [#map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%113 : tensor<1x4x?x?xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 2 : index
      %147 = linalg.index 3 : index
      %148 = arith.cmpi eq, %85, %c1 : index
      %149 = arith.select %148, %c0, %146 : index
      %150 = arith.cmpi eq, %106, %c1 : index
      %151 = arith.select %150, %c0, %147 : index
      %extracted = tensor.extract %112[%c0, %145, %149, %151] : tensor<1x4x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x?xf32>
    cf.assert %81, "must have at most one inferred (negative) dimension"
    %from_elements_46 = tensor.from_elements %c4_i64, %84, %84 : tensor<3xi64>
    %reshape_47 = tensor.reshape %114(%from_elements_46) : (tensor<1x4x?x?xf32>, tensor<3xi64>) -> tensor<4x?x?xf32>
    cf.assert %15, "unimplemented: dynamic negative broadcast sizes"
    %115 = linalg.generic {indexing_maps = [#map5], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%67 : tensor<1x4x?x16xf32>) {
    ^bb0(%out: f32):
      %145 = linalg.index 1 : index
      %146 = linalg.index 2 : index
      %147 = linalg.index 3 : index
      %148 = arith.cmpi eq, %dim, %c1 : index
      %149 = arith.select %148, %c0, %146 : index
      %extracted = tensor.extract %collapsed_41[%c0, %145, %149, %147] : tensor<1x4x?x16xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x4x?x16xf32>
    %collapsed_48 = tensor.collapse_shape %115 [[0, 1], [2], [3]] : tensor<1x4x?x16xf32> into tensor<4x?x16xf32>
    %116 = arith.cmpi eq, %84, %0 : i64
    cf.assert %116, "mismatching contracting dimension"
    %117 = tensor.empty(%85) : tensor<4x?x16xf32>
    %118 = linalg.fill ins(%cst : f32) outs(%117 : tensor<4x?x16xf32>) -> tensor<4x?x16xf32>
    %119 = linalg.batch_matmul ins(%reshape_47, %collapsed_48 : tensor<4x?x?xf32>, tensor<4x?x16xf32>) outs(%118 : tensor<4x?x16xf32>) -> tensor<4x?x16xf32>
    %expanded_49 = tensor.expand_shape %119 [[0, 1], [2], [3]] output_shape [1, 4, %85, 16] : tensor<4x?x16xf32> into tensor<1x4x?x16xf32>
    %120 = tensor.empty(%85) : tensor<1x?x4x16xf32>
    %transposed_50 = linalg.transpose ins(%expanded_49 : tensor<1x4x?x16xf32>) outs(%120 : tensor<1x?x4x16xf32>) permutation = [0, 2, 1, 3] 
    %transposed_51 = linalg.transpose ins(%cst_9 : tensor<64x64xf32>) outs(%11 : tensor<64x64xf32>) permutation = [1, 0] 
    %collapsed_52 = tensor.collapse_shape %transposed_50 [[0, 1], [2, 3]] : tensor<1x?x4x16xf32> into tensor<?x64xf32>
    %121 = tensor.empty(%85) : tensor<?x64xf32>
    %122 = linalg.fill ins(%cst : f32) outs(%121 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %123 = linalg.matmul ins(%collapsed_52, %transposed_51 : tensor<?x64xf32>, tensor<64x64xf32>) outs(%122 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %expanded_53 = tensor.expand_shape %123 [[0, 1], [2]] output_shape [1, %85, 64] : tensor<?x64xf32> into tensor<1x?x64xf32>
    %124 = arith.cmpi eq, %dim_21, %85 : index
    cf.assert %124, "mismatched size for broadcast"
    %125 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_53 : tensor<1x?x64xf32>, tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %126 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%125 : tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %127 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%126 : tensor<1x?x64xf32>) outs(%4 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.addf %in, %out : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %128 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.divf %in, %cst_19 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %129 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.truncf %cst_18 : f64 to f32
      %146 = arith.addf %in, %145 : f32
      linalg.yield %146 : f32
    } -> tensor<1x?x1xf32>
    %130 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%129 : tensor<1x?x1xf32>) outs(%3 : tensor<1x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = math.rsqrt %in : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x1xf32>
    %131 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%125, %130 : tensor<1x?x64xf32>, tensor<1x?x1xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %132 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_8, %131 : tensor<64xf32>, tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    %133 = tensor.empty() : tensor<64x96xf32>
    %transposed_54 = linalg.transpose ins(%cst_7 : tensor<96x64xf32>) outs(%133 : tensor<64x96xf32>) permutation = [1, 0] 
    %collapsed_55 = tensor.collapse_shape %132 [[0, 1], [2]] : tensor<1x?x64xf32> into tensor<?x64xf32>
    %134 = tensor.empty(%dim_21) : tensor<?x96xf32>
    %135 = linalg.fill ins(%cst : f32) outs(%134 : tensor<?x96xf32>) -> tensor<?x96xf32>
    %136 = linalg.matmul ins(%collapsed_55, %transposed_54 : tensor<?x64xf32>, tensor<64x96xf32>) outs(%135 : tensor<?x96xf32>) -> tensor<?x96xf32>
    %expanded_56 = tensor.expand_shape %136 [[0, 1], [2]] output_shape [1, %dim_21, 96] : tensor<?x96xf32> into tensor<1x?x96xf32>
    %137 = tensor.empty(%dim_21) : tensor<1x?x96xf32>
    %138 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_56 : tensor<1x?x96xf32>) outs(%137 : tensor<1x?x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      %145 = arith.negf %in : f32
      %146 = math.exp %145 : f32
      %147 = arith.addf %146, %cst_1 : f32
      %148 = arith.divf %cst_1, %147 : f32
      linalg.yield %148 : f32
    } -> tensor<1x?x96xf32>
    %139 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_56, %138 : tensor<1x?x96xf32>, tensor<1x?x96xf32>) outs(%137 : tensor<1x?x96xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x96xf32>
    %transposed_57 = linalg.transpose ins(%cst_6 : tensor<96x64xf32>) outs(%133 : tensor<64x96xf32>) permutation = [1, 0] 
    %140 = linalg.matmul ins(%collapsed_55, %transposed_57 : tensor<?x64xf32>, tensor<64x96xf32>) outs(%135 : tensor<?x96xf32>) -> tensor<?x96xf32>
    %expanded_58 = tensor.expand_shape %140 [[0, 1], [2]] output_shape [1, %dim_21, 96] : tensor<?x96xf32> into tensor<1x?x96xf32>
    %141 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%139, %expanded_58 : tensor<1x?x96xf32>, tensor<1x?x96xf32>) outs(%137 : tensor<1x?x96xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.mulf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x96xf32>
    %142 = tensor.empty() : tensor<96x64xf32>
    %transposed_59 = linalg.transpose ins(%cst_5 : tensor<64x96xf32>) outs(%142 : tensor<96x64xf32>) permutation = [1, 0] 
    %collapsed_60 = tensor.collapse_shape %141 [[0, 1], [2]] : tensor<1x?x96xf32> into tensor<?x96xf32>
    %143 = linalg.matmul ins(%collapsed_60, %transposed_59 : tensor<?x96xf32>, tensor<96x64xf32>) outs(%13 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %expanded_61 = tensor.expand_shape %143 [[0, 1], [2]] output_shape [1, %dim_21, 64] : tensor<?x64xf32> into tensor<1x?x64xf32>
    %144 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%125, %expanded_61 : tensor<1x?x64xf32>, tensor<1x?x64xf32>) outs(%1 : tensor<1x?x64xf32>) {
    ^bb0(%in: f32, %in_62: f32, %out: f32):
      %145 = arith.addf %in, %in_62 : f32
      linalg.yield %145 : f32
    } -> tensor<1x?x64xf32>
    return %144 : tensor<1x?x64xf32>
  }
}
