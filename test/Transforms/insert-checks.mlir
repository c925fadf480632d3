// RUN: llm-opt %s --llm-insert-checks | FileCheck %s --implicit-check-not=cf.assert --implicit-check-not=scf.for

!cache = !llm.kv_cache<1x4xf16, page_size = 2>
!heads = tensor<?x1x4xf32>
!list = tensor<?xi32>
!table = tensor<?x?xi32>

// CHECK-LABEL: @equal_by_construction
// CHECK-NEXT: arith.constant
// CHECK-NEXT: llm.quantized_matmul
func.func @equal_by_construction(%x: tensor<?x4xf32>, %w: !llm.quantized<4x4, q4_0>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %y = llm.quantized_matmul %x, %w : tensor<?x4xf32>, !llm.quantized<4x4, q4_0> -> tensor<?x4xf32>
  %tokens = tensor.dim %y, %c0 : tensor<?x4xf32>
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [%tokens, 1, 4] : tensor<?x4xf32> into !heads
  %z = tensor.collapse_shape %heads [[0], [1, 2]] : !heads into tensor<?x4xf32>
  %empty = tensor.empty(%tokens) : tensor<?x4xf32>
  %sum = linalg.add ins(%x, %z : tensor<?x4xf32>, tensor<?x4xf32>) outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
  %again = linalg.add ins(%x, %sum : tensor<?x4xf32>, tensor<?x4xf32>) outs(%y : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %again : tensor<?x4xf32>
}

// A second layer adds no loop, and compares only with its own cache's size.
// CHECK-LABEL: @two_layers
// CHECK: cf.assert {{.*}} "llm.kv_append: positions and sequences differ in their number of tokens"
// CHECK: cf.assert {{.*}} "llm.kv_append: positions and key differ in their number of tokens"
// CHECK: scf.for
// CHECK-COUNT-2: cf.assert {{.*}} "llm.kv_append: a sequence has no row in the page table"
// CHECK: scf.for
// CHECK: cf.assert {{.*}} "llm.kv_append: a position is negative"
// CHECK: cf.assert {{.*}} "llm.kv_append: the cache is full
// CHECK-COUNT-2: scf.for
// CHECK-COUNT-2: cf.assert {{.*}} "llm.kv_append: the page table names a page outside the cache"
// CHECK: llm.kv_append %arg0
// CHECK-COUNT-2: cf.assert {{.*}} "llm.attention: query and {{.*}} differ in their number of tokens"
// CHECK: cf.assert {{.*}} "llm.attention: the cache is full
// CHECK-COUNT-2: scf.for
// CHECK-COUNT-2: cf.assert {{.*}} "llm.attention: the page table names a page outside the cache"
// CHECK: llm.attention %arg5
// CHECK: llm.kv_pages %arg1
// CHECK: cf.assert
// CHECK: llm.kv_append %arg1
// CHECK: llm.kv_pages %arg1
// CHECK: cf.assert
// CHECK: llm.attention %
func.func @two_layers(%c: !cache, %d: !cache, %t: !table, %s: !list, %p: !list, %x: !heads) -> !heads {
  %c1 = llm.kv_append %c[%t, %s, %p], %x, %x : !cache, !table, !list, !list, !heads
  %y = llm.attention %x cache(%c1[%t, %s, %p] : !cache, !table, !list, !list) {causal} : !heads
  %d1 = llm.kv_append %d[%t, %s, %p], %y, %y : !cache, !table, !list, !list, !heads
  %z = llm.attention %y cache(%d1[%t, %s, %p] : !cache, !table, !list, !list) {causal} : !heads
  return %z : !heads
}

// A check in a branch does not cover what follows the branch.
// CHECK-LABEL: @branches
// CHECK: scf.if
// CHECK: cf.assert
// CHECK: llm.rope
// CHECK: cf.assert
// CHECK: llm.rope
// CHECK: scf.if
// CHECK-NEXT: llm.rope
func.func @branches(%if: i1, %x: !heads, %p: !list) {
  scf.if %if {
    %a = llm.rope %x, %p {base = 2.0 : f32} : !heads, !list
  }
  %b = llm.rope %x, %p {base = 2.0 : f32} : !heads, !list
  scf.if %if {
    %c = llm.rope %x, %p {base = 2.0 : f32} : !heads, !list
  }
  return
}
