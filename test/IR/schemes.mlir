// RUN: llm-opt %s | llm-opt --emit-bytecode | llm-opt | FileCheck %s
// RUN: not llm-opt %s --llm-quantize-weights=scheme=q4_k 2>&1 | FileCheck %s --check-prefix=FLOATS
// FLOATS: only a checkpoint that is quantized already can have the scheme 'q4_k'

// CHECK: @named(!llm.quantized<4x4, q4_k>, !llm.quantized<4x4, q6_k>, !llm.quantized<4x4, gptq>)
func.func private @named(
    !llm.quantized<4x4, element = i4, group = 256, scale = f16, offset = f16, subgroup = 32, factor = ui6, rule = given>,
    !llm.quantized<4x4, element = i6, group = 256, scale = f16, zero_point = 32, subgroup = 16, factor = si8, rule = given>,
    !llm.quantized<4x4, awq>)

!own = !llm.quantized<4x64, element = i3, group = 64, scale = bf16, offset = bf16, subgroup = 16, factor = ui4, rule = given>

// CHECK: llm.assemble %arg0, %arg1, %arg1, %arg2 block = [1, 64]
// CHECK-SAME: element = i3, group = 64, scale = bf16, offset = bf16, subgroup = 16, factor = ui4, rule = given>
func.func @extras(%codes: tensor<4x64xi8>, %floats: tensor<4x1xf32>, %factors: tensor<4x8xi8>) -> !own {
  %q = llm.assemble %codes, %floats, %floats, %factors block = [1, 64]
      : tensor<4x64xi8>, tensor<4x1xf32>, tensor<4x1xf32>, tensor<4x8xi8> -> !own
  return %q : !own
}
