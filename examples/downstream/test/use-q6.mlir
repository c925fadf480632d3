// RUN: downstream-opt %s --downstream-use-q6 | FileCheck %s

// The new scheme compiles and runs, with the numbers that NumPy gives.
// RUN: downstream-opt %s --downstream-use-q6 --llm-lower-to-cpu -o %t.mlir
// RUN: llm-translate --emit-bundle %t.mlir -o %t.bundle
// RUN: %{python} %S/check_q6.py %t.bundle

// CHECK: llm.quantize {{.*}} -> !llm.quantized<24x64, element = i6, group = 16, scale = f16, zero_point = 31, rule = abs_max>
func.func @project(%x: tensor<?x64xf32>, %w: tensor<24x64xf32>) -> tensor<?x24xf32> {
  %q = llm.quantize %w : tensor<24x64xf32> -> !llm.quantized<24x64, q4_0>
  %y = llm.quantized_matmul %x, %q
      : tensor<?x64xf32>, !llm.quantized<24x64, q4_0> -> tensor<?x24xf32>
  return %y : tensor<?x24xf32>
}
