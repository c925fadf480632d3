// RUN: llm-opt %s --llm-legalize-dtypes='arithmetic=i4,i8,i16,i64 quiet' -o %t
// RUN: FileCheck %s < %t
// A second run changes nothing of substance.
// RUN: llm-opt %t --llm-legalize-dtypes='arithmetic=i4,i8,i16,i64 quiet' --canonicalize --cse | FileCheck %s

// CHECK-LABEL: @wraps(
// CHECK-SAME: %[[X:.*]]: i32) -> i32
// CHECK: %[[Y:.*]] = arith.muli %[[X]], %[[X]] : i32
// CHECK: arith.andi %[[Y]], %c65535_i32
func.func @wraps(%x: i16) -> i16 {
  %y = arith.muli %x, %x overflow<nsw> : i16
  return %y : i16
}

// CHECK-LABEL: @stored
// CHECK: %[[X:.*]] = memref.load %{{.*}} : memref<?xi8>
// CHECK: arith.extui %[[X]] : i8 to i32
// CHECK: arith.divsi %{{.*}} : i32
// CHECK: %[[Y:.*]] = arith.trunci %{{.*}} : i32 to i8
// CHECK: memref.store %[[Y]]
func.func @stored(%buffer: memref<?xi8>, %i: index, %divisor: i8) {
  %x = memref.load %buffer[%i] : memref<?xi8>
  %y = arith.divsi %x, %divisor : i8
  memref.store %y, %buffer[%i] : memref<?xi8>
  return
}

// CHECK-LABEL: @tensors(%{{.*}}: tensor<?xi4>
// CHECK: linalg.generic
// CHECK: arith.addi %{{.*}} : i32
// CHECK: linalg.yield %{{.*}} : i4
// CHECK: linalg.generic
// CHECK: arith.mului_extended %{{.*}} : i32
// CHECK: linalg.yield %{{.*}} : i64
func.func @tensors(%x: tensor<?xi4>, %wide: tensor<?xi64>) -> (tensor<?xi4>, tensor<?xi64>) {
  %y = arith.addi %x, %x : tensor<?xi4>
  %z = arith.muli %wide, %wide : tensor<?xi64>
  return %y, %z : tensor<?xi4>, tensor<?xi64>
}

// CHECK-LABEL: @control
// CHECK: scf.for {{.*}} -> (vector<2xi32>) : i32
// CHECK: cf.switch %{{.*}} : i32
// CHECK: 255: ^bb
func.func @control(%begin: i8, %end: i8, %start: i64) -> i64 {
  %one = arith.constant 1 : i8
  %sum = scf.for %i = %begin to %end step %one iter_args(%old = %start) -> i64 : i8 {
    %wide = arith.extsi %i : i8 to i64
    %new = arith.addi %old, %wide : i64
    scf.yield %new : i64
  }
  cf.switch %end : i8, [default: ^done(%sum : i64), -1: ^done(%start : i64)]
^done(%result: i64):
  return %result : i64
}

// CHECK-LABEL: @vectors(%{{.*}}: vector<2xi32>, %{{.*}}: vector<3x2xi32>) -> (i32, vector<3x2xi32>)
// CHECK-NOT: i8
// CHECK: vector.reduction <maxsi>, %{{.*}} : vector<8xi32> into i32
// CHECK-NOT: i64
func.func @vectors(%words: vector<2xi32>, %wide: vector<3xi64>) -> (i8, vector<3xi64>) {
  %bytes = vector.bitcast %words : vector<2xi32> to vector<8xi8>
  %largest = vector.reduction <maxsi>, %bytes : vector<8xi8> into i8
  %twice = arith.addi %wide, %wide : vector<3xi64>
  return %largest, %twice : i8, vector<3xi64>
}
