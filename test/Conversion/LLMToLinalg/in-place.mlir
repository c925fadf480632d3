// RUN: llm-opt %s --convert-llm-to-linalg --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   --canonicalize | FileCheck %s

!cache = !llm.kv_cache<3x4xf16, page_size = 2>
!heads = tensor<?x3x4xf32>
!list = tensor<?xi32>
!table = tensor<?x?xi32>

// Only the page that is being copied has a buffer of its own.
// CHECK-LABEL: @in_place
// CHECK-NOT: memref.{{alloc|copy}}{{.*}}?x3x2x8xf16
// CHECK: return %arg0,
func.func @in_place(%c: !cache, %t: !table, %s: !list, %p: !list, %x: !heads) -> (!cache, !heads) {
  %copied = llm.kv_copy_pages %c, %s, %p : !cache, !list
  %new = llm.kv_append %copied[%t, %s, %p], %x, %x : !cache, !table, !list, !list, !heads
  %y = llm.attention %x cache(%new[%t, %s, %p] : !cache, !table, !list, !list) {causal} : !heads
  return %new, %y : !cache, !heads
}

// CHECK-LABEL: @old_value_is_needed
// CHECK: memref.copy %arg0
func.func @old_value_is_needed(%c: !cache, %t: !table, %s: !list, %p: !list, %x: !heads) -> (!cache, !cache) {
  %new = llm.kv_append %c[%t, %s, %p], %x, %x : !cache, !table, !list, !list, !heads
  return %c, %new : !cache, !cache
}
