// RUN: llm-opt %s --llm-legalize-dtypes='types=i4,i8,i64,f8E5M2 storage=f16 quiet' \
// RUN:   | FileCheck %s --implicit-check-not=i8 --implicit-check-not=i64 --implicit-check-not=affine

// CHECK: @bytes : memref<2xi32> = dense<[67305985, 65285]>
memref.global @bytes : memref<2x3xi8> = dense<[[1, 2, 3], [4, 5, -1]]>
// CHECK: @nibbles : memref<1xi32> = dense<3873>
memref.global @nibbles : memref<3xi4> = dense<[1, 2, -1]>
// CHECK: @wide : memref<2xi32> = dense<1>
memref.global @wide : memref<1xi64> = dense<4294967297>
// CHECK: @floats : memref<1xi32> = dense<49212>
memref.global @floats : memref<2xf8E5M2> = dense_resource<floats>
// CHECK: @blank : memref<3xi32> = uninitialized
memref.global @blank : memref<5xf16> = uninitialized

// CHECK-LABEL: @move(%{{.*}}: memref<?xi32>,
// CHECK: memref.load
// CHECK: arith.shrui
// CHECK: memref.atomic_rmw andi
// CHECK-NEXT: memref.atomic_rmw ori
func.func @move(%buffer: memref<?xi8>, %from: index, %to: index) {
  %x = memref.load %buffer[%from] : memref<?xi8>
  memref.store %x, %buffer[%to] : memref<?xi8>
  return
}

// CHECK-LABEL: @views
// CHECK: memref.alloc(%{{.*}}) : memref<?xi32>
// CHECK: scf.for
// CHECK: memref.atomic_rmw ori
// CHECK: memref.copy %{{.*}} : memref<?xi32> to memref<?xi32>
// CHECK: memref.dealloc
func.func @views(%rows: index, %columns: index, %out: memref<?x?xi8>) {
  %buffer = memref.alloc(%rows, %columns) : memref<?x?xi8>
  %bytes = memref.get_global @bytes : memref<2x3xi8>
  %view = memref.subview %buffer[1, 1] [2, 3] [1, 2] : memref<?x?xi8> to memref<2x3xi8, strided<[?, 2], offset: ?>>
  memref.copy %bytes, %view : memref<2x3xi8> to memref<2x3xi8, strided<[?, 2], offset: ?>>
  memref.copy %buffer, %out : memref<?x?xi8> to memref<?x?xi8>
  memref.dealloc %buffer : memref<?x?xi8>
  return
}

// CHECK-LABEL: @vectors(%{{.*}}: memref<4xi32>
// CHECK-COUNT-2: scf.if
// CHECK: arith.addf %{{.*}} : vector<2xf16>
// CHECK-COUNT-2: memref.atomic_rmw ori
func.func @vectors(%buffer: memref<7xf16>, %i: index, %padding: f16) {
  %x = vector.transfer_read %buffer[%i], %padding : memref<7xf16>, vector<2xf16>
  %y = arith.addf %x, %x : vector<2xf16>
  vector.store %y, %buffer[%i] : memref<7xf16>, vector<2xf16>
  return
}

// CHECK-LABEL: @structured(%{{.*}}: memref<6xi32>
// CHECK: scf.for
// CHECK-COUNT-2: memref.store
func.func @structured(%buffer: memref<3xi64>, %x: i64) {
  linalg.fill ins(%x : i64) outs(%buffer : memref<3xi64>)
  return
}

// CHECK-LABEL: @reshaped(
// CHECK-SAME: %[[WORDS:.*]]: memref<4xi32>
// CHECK-NEXT: return %[[WORDS]]
func.func @reshaped(%buffer: memref<3x5xi8>) -> memref<15xi8> {
  %flat = memref.collapse_shape %buffer [[0, 1]] : memref<3x5xi8> into memref<15xi8>
  return %flat : memref<15xi8>
}

{-# dialect_resources: { builtin: { floats: "0x010000003CC0" } } #-}
