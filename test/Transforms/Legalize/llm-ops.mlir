// An llm op keeps its types until it has been lowered.
// RUN: llm-opt %s --llm-legalize-dtypes='types=bf16 quiet' -o %t
// RUN: FileCheck %s < %t
// RUN: llm-opt %t --convert-llm-to-linalg --llm-legalize-dtypes='types=bf16 quiet' \
// RUN:   | FileCheck %s --check-prefix=LOWERED --implicit-check-not=bf16

// CHECK: @norm(%[[X:.*]]: tensor<?x8xi16>, %{{.*}}: tensor<8xi16>) -> tensor<?x8xi16>
// CHECK: arith.bitcast %[[X]] : tensor<?x8xi16> to tensor<?x8xbf16>
// CHECK: %[[Y:.*]] = llm.rms_norm
// CHECK: arith.bitcast %[[Y]] : tensor<?x8xbf16> to tensor<?x8xi16>
// LOWERED: math.{{r?}}sqrt %{{.*}} : f32
func.func @norm(%x: tensor<?x8xbf16>, %w: tensor<8xbf16>) -> tensor<?x8xbf16> {
  %y = llm.rms_norm %x, %w {epsilon = 1.0e-5 : f32} : tensor<?x8xbf16>, tensor<8xbf16>
  return %y : tensor<?x8xbf16>
}
