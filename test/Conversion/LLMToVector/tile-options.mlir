// DEFINE: %{opt} = llm-opt %s --llm-detect-target='target=x86_64-linux-gnu cpu=haswell'
// RUN: %{opt} --llm-select-tiles='matmul=5,0,16 attention=0,7,64' | FileCheck %s
// RUN: not %{opt} --llm-select-tiles=matmul=1,2,3,4,5 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not %{opt} --llm-select-tiles=attention=-1 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: expected up to 4 tile sizes, none negative
// RUN: not %{opt} --llm-lower-to-cpu=attention-tiles=0,0,48 2>&1 | FileCheck %s --check-prefix=KEYS
// KEYS: error: {{.*}} needs blocks of a multiple of 32 keys, but has 48

!x = tensor<?x64xf32>
!h = tensor<?x2x16xf32>
!q = !llm.quantized<64x64, q4_0>
func.func @f(%x: !x, %q: !q, %h: !h) -> (!x, !h) {
  // CHECK: array<i64: 5, 260, 16, 128>
  %y = llm.quantized_matmul %x, %q : !x, !q -> !x
  // CHECK: array<i64: 4, 8, 32, 32>
  %z = llm.quantized_matmul %y, %q {llm.tiles = array<i64: 4, 8, 32, 32>} : !x, !q -> !x
  // CHECK: array<i64: 6, 7, 64, 8>
  %a = llm.attention %h keys(%h, %h : !h, !h) : !h
  return %z, %a : !x, !h
}
