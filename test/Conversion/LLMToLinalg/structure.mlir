// RUN: llm-opt %s --convert-llm-to-linalg | FileCheck %s --implicit-check-not='!llm.' --implicit-check-not=unrealized

!cache = !llm.kv_cache<3x4xf16, page_size = 2>
!matrix = !llm.quantized<5x33, q4_0>

// CHECK: @signature(%arg0: tensor<5x2x32xi8> {test.a}, %arg1: tensor<5x2xf16> {test.a},
// CHECK-SAME: %arg2: tensor<?x3x2x8xf16> {bufferization.writable = true}, %arg3: i1 {test.b})
// CHECK-SAME: -> (tensor<5x2x32xi8>, tensor<5x2xf16>, i1 {test.c}) attributes {test.d}
// CHECK-NEXT: return %arg0, %arg1, %arg3
func.func @signature(%m: !matrix {test.a}, %c: !cache, %i: i1 {test.b})
    -> (!matrix, i1 {test.c}) attributes {test.d} {
  return %m, %i : !matrix, i1
}

// CHECK-LABEL: @control_flow
// CHECK: call @signature(%arg0, %arg1, %arg2, %arg3)
// CHECK-COUNT-2: arith.select
// CHECK: scf.for {{.*}} -> (tensor<5x2x32xi8>, tensor<5x2xf16>, tensor<?x3x2x8xf16>)
// CHECK: scf.if {{.*}} -> (tensor<?x3x2x8xf16>)
// CHECK: cf.br ^bb1({{.*}} : tensor<5x2x32xi8>, tensor<5x2xf16>)
func.func @control_flow(%m: !matrix, %c: !cache, %i: i1, %n: index) -> (!matrix, !cache) {
  %called, %flag = call @signature(%m, %c, %i) : (!matrix, !cache, i1) -> (!matrix, i1)
  %chosen = arith.select %flag, %m, %called : !matrix
  %r:2 = scf.for %k = %n to %n step %n iter_args(%a = %chosen, %b = %c) -> (!matrix, !cache) {
    %next = scf.if %i -> !cache {
      scf.yield %b : !cache
    } else {
      scf.yield %c : !cache
    }
    scf.yield %a, %next : !matrix, !cache
  }
  cf.br ^end(%r#0 : !matrix)
^end(%last: !matrix):
  return %last, %r#1 : !matrix, !cache
}
