// One attention layer over a paged cache, with a 4-bit projection.

!heads = tensor<?x2x32xf32>
!matrix = !llm.quantized<64x64, q4_0>
!cache = !llm.kv_cache<2x32xf32, page_size = 16>
!table = tensor<?x?xi32>
!list = tensor<?xi32>

func.func @layer(%x: tensor<?x64xf32>, %weight: tensor<64x64xf32>, %table: !table,
                 %sequences: !list, %positions: !list) -> !heads {
  %q4 = llm.quantize %weight : tensor<64x64xf32> -> !matrix
  %y = llm.quantized_matmul %x, %q4 : tensor<?x64xf32>, !matrix -> tensor<?x64xf32>

  %c0 = arith.constant 0 : index
  %tokens = tensor.dim %x, %c0 : tensor<?x64xf32>
  %v = tensor.expand_shape %y [[0], [1, 2]] output_shape [%tokens, 2, 32]
      : tensor<?x64xf32> into !heads
  %qk = llm.rope %v, %positions {base = 1.0e4 : f32} : !heads, !list

  %pages = arith.constant 8 : index
  %empty = llm.kv_create %pages : !cache
  %cache = llm.kv_append %empty[%table, %sequences, %positions], %qk, %v
      : !cache, !table, !list, !list, !heads
  %out = llm.attention %qk cache(%cache[%table, %sequences, %positions]
      : !cache, !table, !list, !list) {causal} : !heads
  return %out : !heads
}
