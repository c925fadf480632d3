// No llm op or type is left. test/python/test_ops*.py checks the numbers.

// RUN: sed '/^func.func private @kernel/,$d' %S/../../IR/roundtrip.mlir \
// RUN:   | llm-opt --convert-llm-to-linalg=weights=arguments | llm-opt \
// RUN:   | FileCheck %s --implicit-check-not='= llm.' --implicit-check-not='!llm.' --implicit-check-not=linalg.matmul

// CHECK: @types(tensor<1x1xf32>, tensor<2x3x4xi8>, tensor<2x3xf32>, tensor<?x1x2x262144xbf16>)
// CHECK: @weights
// CHECK: linalg.generic
// CHECK: @layers
// CHECK: linalg.generic
// CHECK: @attention
// CHECK: linalg.generic
