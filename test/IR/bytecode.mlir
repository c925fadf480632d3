// Resources survive inside the dialect's attributes.

// RUN: llm-opt %s --emit-bytecode | llm-opt | FileCheck %s

// CHECK: source = dense_resource<gain> : tensor<2xf32>
// CHECK-SAME: codes = dense_resource<codes> : tensor<1x4xi8>, scales = dense<2.000000e+00> : tensor<1x1xf32>, block = [1, 4]
// CHECK-DAG: gain: "0x040000000000803F00000040"
// CHECK-DAG: codes: "0x0400000001020304"
module attributes {llm.weights = [
  #llm.stored_weight<name = "a", type = tensor<2xf32>, source = dense_resource<gain> : tensor<2xf32>>,
  #llm.stored_weight<name = "b",
    type = !llm.quantized<1x4, element = i4, group = 4, scale = f32, zero_point = 7, rule = abs_max>,
    source = #llm.parts<codes = dense_resource<codes> : tensor<1x4xi8>,
                        scales = dense<2.0> : tensor<1x1xf32>, block = [1, 4]>>]} {}

{-#
  dialect_resources: {
    builtin: {gain: "0x040000000000803F00000040", codes: "0x0400000001020304"}
  }
#-}
