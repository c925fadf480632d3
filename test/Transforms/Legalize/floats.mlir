// RUN: llm-opt %s --llm-legalize-dtypes='types=f8E4M3FN,bf16 quiet' -o %t
// RUN: FileCheck %s --implicit-check-not=f8E4M3FN --implicit-check-not=bf16 < %t
// RUN: llm-opt %t --canonicalize | FileCheck %s --check-prefix=ROUNDS

// CHECK: memref.global constant @table : memref<2xi8> = dense<[56, -64]>
memref.global constant @table : memref<2xf8E4M3FN> = dense<[1.0, -2.0]>
// CHECK: memref.global @blob : memref<2xi16> = dense_resource<halves>
memref.global @blob : memref<2xbf16> = dense_resource<halves>
// CHECK: func.func private @elsewhere(vector<4xi8>) -> i16
func.func private @elsewhere(vector<4xf8E4M3FN>) -> bf16

// CHECK-LABEL: @extend(
// CHECK-SAME: %[[X:.*]]: vector<8xi16>
// CHECK: %[[WIDE:.*]] = arith.extui %[[X]]
// CHECK: %[[BITS:.*]] = arith.shli %[[WIDE]]
// CHECK-NEXT: %[[Y:.*]] = arith.bitcast %[[BITS]]
// CHECK-NEXT: return %[[Y]]
func.func @extend(%x: vector<8xbf16>) -> vector<8xf32> {
  %y = arith.extf %x : vector<8xbf16> to vector<8xf32>
  return %y : vector<8xf32>
}

// ROUNDS-LABEL: @two_ops
// ROUNDS: %[[PRODUCT:.*]] = arith.mulf
// ROUNDS-NEXT: arith.bitcast %[[PRODUCT]] : f32 to i32
// ROUNDS: arith.shrui
// ROUNDS: math.exp %{{.*}} : f32
func.func @two_ops(%x: bf16) -> bf16 {
  %y = arith.mulf %x, %x fastmath<fast> : bf16
  %z = math.exp %y : bf16
  return %z : bf16
}

// CHECK-LABEL: @control
// CHECK: scf.for {{.*}} -> (i16)
// CHECK: func.call @elsewhere(%{{.*}}) : (vector<4xi8>) -> i16
// CHECK: arith.select %{{.*}} : i16
// CHECK: cf.br ^bb1(%{{.*}} : i16)
// CHECK: call_indirect %{{.*}} : (vector<4xi8>) -> i16
func.func @control(%x: vector<4xf8E4M3FN>, %n: index, %m: index, %which: i1) -> bf16 {
  %one = arith.constant 1.0 : bf16
  %last = scf.for %i = %n to %m step %n iter_args(%old = %one) -> bf16 {
    %new = func.call @elsewhere(%x) : (vector<4xf8E4M3FN>) -> bf16
    %kept = arith.select %which, %old, %new : bf16
    scf.yield %kept : bf16
  }
  cf.br ^next(%last : bf16)
^next(%result: bf16):
  %f = func.constant @elsewhere : (vector<4xf8E4M3FN>) -> bf16
  %unused = func.call_indirect %f(%x) : (vector<4xf8E4M3FN>) -> bf16
  return %result : bf16
}

// CHECK-LABEL: @memory
// CHECK: memref.get_global @table : memref<2xi8>
// CHECK: memref.copy %{{.*}} : memref<2xi8> to memref<2xi8, strided<[2]>>
// CHECK: memref.generic_atomic_rmw %{{.*}} : memref<?xi8>
// CHECK: arith.addf %{{.*}} : f32
func.func @memory(%buffer: memref<?xf8E4M3FN>, %i: index, %x: f8E4M3FN) {
  %table = memref.get_global @table : memref<2xf8E4M3FN>
  %view = memref.subview %buffer[0] [2] [2] : memref<?xf8E4M3FN> to memref<2xf8E4M3FN, strided<[2]>>
  memref.copy %table, %view : memref<2xf8E4M3FN> to memref<2xf8E4M3FN, strided<[2]>>
  %old = memref.atomic_rmw addf %x, %buffer[%i] : (f8E4M3FN, memref<?xf8E4M3FN>) -> f8E4M3FN
  return
}

// CHECK-LABEL: @tensors
// CHECK: linalg.fill ins(%{{.*}} : i16)
// CHECK: linalg.generic {{.*}} "reduction"]} ins(%{{.*}} : tensor<?x4xi8>, tensor<4x4xi8>)
// CHECK: linalg.generic
// CHECK: math.tanh %{{.*}} : f32
func.func @tensors(%x: tensor<?x4xf8E4M3FN>, %rows: index) -> tensor<?x4xbf16> {
  %w = arith.constant dense<0.5> : tensor<4x4xf8E4M3FN>
  %zero = arith.constant 0.0 : bf16
  %empty = tensor.empty(%rows) : tensor<?x4xbf16>
  %zeros = linalg.fill ins(%zero : bf16) outs(%empty : tensor<?x4xbf16>) -> tensor<?x4xbf16>
  %y = linalg.matmul ins(%x, %w : tensor<?x4xf8E4M3FN>, tensor<4x4xf8E4M3FN>)
      outs(%zeros : tensor<?x4xbf16>) -> tensor<?x4xbf16>
  %z = math.tanh %y : tensor<?x4xbf16>
  %p = linalg.softmax dimension(1) ins(%z : tensor<?x4xbf16>) outs(%empty : tensor<?x4xbf16>) -> tensor<?x4xbf16>
  return %p : tensor<?x4xbf16>
}

// CHECK-LABEL: @vectors
// CHECK: vector.contract {{.*}} : vector<4xf32>, vector<4xf32> into f32
// CHECK: vector.mask {{.*}} { vector.reduction <add>, %{{.*}} : vector<4xf32> into f32 }
func.func @vectors(%x: vector<4xbf16>, %start: bf16, %mask: vector<4xi1>) -> bf16 {
  %dot = vector.contract {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
      iterator_types = ["reduction"]} %x, %x, %start : vector<4xbf16>, vector<4xbf16> into bf16
  %sum = vector.mask %mask { vector.reduction <add>, %x, %dot : vector<4xbf16> into bf16 } : vector<4xi1> -> bf16
  return %sum : bf16
}

{-# dialect_resources: { builtin: { halves: "0x02000000803F00C0" } } #-}
