// RUN: llm-opt %s --llm-form-kernels --canonicalize | FileCheck %s

!x = tensor<?x64xf32>
!v = tensor<64xf32>

// The formula of a norm's weight has no kernel of its own.
// CHECK-LABEL: func.func @offset
// CHECK:         %[[Y:.*]] = llm.dispatch @[[KERNEL:[a-z_]+]](%arg1, %arg0 :
// CHECK-NEXT:    return %[[Y]]
// CHECK:       func.func private @[[KERNEL]]
// CHECK:         %[[WEIGHT:.*]] = linalg.generic
// CHECK:         llm.rms_norm %{{.*}}, %[[WEIGHT]]
// CHECK-NOT:   func.func
#map = affine_map<(n) -> (n)>
func.func @offset(%x: !x, %w: !v) -> !x {
  %one = arith.constant 1.0 : f32
  %weight = linalg.generic {indexing_maps = [#map, #map],
                            iterator_types = ["parallel"]}
      ins(%w : !v) outs(%w : !v) {
  ^bb0(%a: f32, %unused: f32):
    %r = arith.addf %a, %one : f32
    linalg.yield %r : f32
  } -> !v
  %y = llm.rms_norm %x, %weight {epsilon = 1.0e-5 : f32} : !x, !v
  return %y : !x
}
