// RUN: llm-opt %s --llm-form-kernels --canonicalize | FileCheck %s

!x = tensor<?x64xf32>
!q = !llm.quantized<64x64, q4_0>

// Each layer is one kernel, and equal layers share it.
// CHECK-LABEL: func.func @layers
// CHECK:         %[[FIRST:.*]] = llm.dispatch @[[KERNEL:[a-z_]+]](%arg0,
// CHECK:         %[[SECOND:.*]] = llm.dispatch @[[KERNEL]](%[[FIRST]],
// CHECK-NEXT:    return %[[SECOND]]
// CHECK:       func.func private @[[KERNEL]]{{.*}} attributes {llm.kernel}
// CHECK-NEXT:    llm.rms_norm
// CHECK-NEXT:    llm.quantized_matmul
// CHECK-NEXT:    llm.quantized_matmul
// CHECK-NEXT:    linalg.generic
// CHECK-NOT:   func.func
#map = affine_map<(t, n) -> (t, n)>
#elementwise = {indexing_maps = [#map, #map, #map],
                iterator_types = ["parallel", "parallel"]}
func.func @layers(%x: !x, %w: tensor<64xf32>, %a: !q, %b: !q) -> !x {
  %n0 = llm.rms_norm %x, %w {epsilon = 1.0e-5 : f32} : !x, tensor<64xf32>
  %g0 = llm.quantized_matmul %n0, %a : !x, !q -> !x
  %u0 = llm.quantized_matmul %n0, %b : !x, !q -> !x
  %y0 = linalg.generic #elementwise ins(%g0, %u0 : !x, !x) outs(%x : !x) {
  ^bb0(%g: f32, %u: f32, %unused: f32):
    %r = math.atan2 %g, %u : f32
    linalg.yield %r : f32
  } -> !x
  %n1 = llm.rms_norm %y0, %w {epsilon = 1.0e-5 : f32} : !x, tensor<64xf32>
  %g1 = llm.quantized_matmul %n1, %b : !x, !q -> !x
  %u1 = llm.quantized_matmul %n1, %a : !x, !q -> !x
  %y1 = linalg.generic #elementwise ins(%g1, %u1 : !x, !x) outs(%x : !x) {
  ^bb0(%g: f32, %u: f32, %unused: f32):
    %r = math.atan2 %g, %u : f32
    linalg.yield %r : f32
  } -> !x
  return %y1 : !x
}
