// RUN: llm-opt %s --split-input-file --verify-diagnostics --llm-lower-to-cpu -o /dev/null

!x = tensor<?x64xf32>
!q = !llm.quantized<64x64, q4_0>
func.func @count(%x: !x, %q: !q) -> !x {
  // expected-error @+1 {{needs 4 tile sizes, but has 1}}
  %y = llm.quantized_matmul %x, %q {llm.tiles = array<i64: 4>} : !x, !q -> !x
  return %y : !x
}

// -----

!x = tensor<?x64xf32>
!q = !llm.quantized<64x64, q4_0>
func.func @range(%x: !x, %q: !q) -> !x {
  // expected-error @+1 {{tile size #0 must be from 1 to 16, but is 17}}
  %y = llm.quantized_matmul %x, %q {llm.tiles = array<i64: 17, 17, 16, 32>} : !x, !q -> !x
  return %y : !x
}

// -----

!x = tensor<?x64xf32>
!q = !llm.quantized<64x64, q4_0>
func.func @whole(%x: !x, %q: !q) -> !x {
  // expected-error @+1 {{needs tasks of whole register tiles, which are 4 tokens by 16 outputs}}
  %y = llm.quantized_matmul %x, %q {llm.tiles = array<i64: 4, 6, 16, 32>} : !x, !q -> !x
  return %y : !x
}

// -----

!x = tensor<?x64xf32>
!q = !llm.quantized<64x64, q4_0>
func.func @stack(%x: !x, %q: !q) -> !x {
  // expected-error @+1 {{bytes of stack, but may have 475136; give it smaller llm.tiles}}
  %y = llm.quantized_matmul %x, %q {llm.tiles = array<i64: 4, 4096, 64, 32>} : !x, !q -> !x
  return %y : !x
}

// -----

!h = tensor<?x2x16xf32>
func.func @keys(%x: !h) -> !h {
  // expected-error @+1 {{needs blocks of a multiple of 32 keys, but has 8}}
  %y = llm.attention %x keys(%x, %x : !h, !h) {llm.tiles = array<i64: 4, 4, 8, 1>} : !h
  return %y : !h
}
