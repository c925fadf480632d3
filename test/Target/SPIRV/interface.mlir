// RUN: llm-opt %s --llm-detect-target=device=vulkan:baseline --llm-convert-gpu-to-spirv -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: llm-translate --emit-spirv %t.mlir | spirv-dis | FileCheck %s --check-prefix=BINARY

// CHECK: spirv.module @five Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []>
// CHECK-SAME: llm.program

// The first workgroup, five offsets and a scalar.
// CHECK-DAG: @constants : {{.*}}i32 [20], i32 [24])>, PushConstant>
// CHECK-DAG: @shared0 : !spirv.ptr<!spirv.array<64 x f32>, Workgroup>
// CHECK-DAG: @buffer0_wide bind(0, 0) {non_writable} : {{.*}}vector<4xi32>, stride=16
// CHECK-DAG: @buffer1 bind(0, 1) {aliased}
// CHECK-DAG: @buffer1_wide bind(0, 1) {aliased}
// CHECK-DAG: @buffer2 bind(0, 2) :
// CHECK-DAG: @buffer3 bind(0, 3) {non_writable}
// CHECK-DAG: @buffer4 bind(0, 3) :

// CHECK: spirv.mlir.loop
// CHECK: spirv.FMul %{{[^ ]*}}, %{{[^ ]*}} {no_contraction} : f32
// CHECK: spirv.FAdd %{{[^ ]*}}, %{{[^ ]*}} : f32
// CHECK: spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
// CHECK: spirv.SDiv
// CHECK-NEXT: spirv.IMul
// CHECK-NEXT: spirv.ISub
// CHECK: spirv.AtomicOr <Device> <None>

// BINARY: Version: 1.3
// BINARY: OpCapability Shader
// BINARY-NOT: OpCapability
// BINARY: OpEntryPoint GLCompute %main "main"
// BINARY: OpExecutionMode %main LocalSize 64 1 1
// BINARY-DAG: OpDecorate %buffer3 NonWritable
// BINARY-DAG: NoContraction
gpu.module @five attributes {llm.program = #llm.program<id = 0, threads = 64, writes = [false, true, true, false, true], scalars = 1>} {
  gpu.func @main(%a: memref<?xi32>, %b: memref<?xi32>, %c: memref<?xi32>, %d: memref<?xf32>, %e: memref<?xf32>, %n: i32)
      workgroup(%shared: memref<64xf32, #gpu.address_space<workgroup>>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %thread = gpu.thread_id x
    %group = gpu.block_id x
    %count = arith.index_cast %n : i32 to index
    %sum = scf.for %i = %c0 to %count step %c1 iter_args(%partial = %zero) -> f32 {
      %x = memref.load %d[%i] : memref<?xf32>
      %square = arith.mulf %x, %x : f32
      %next = arith.addf %partial, %square fastmath<contract> : f32
      scf.yield %next : f32
    }
    memref.store %sum, %shared[%thread] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %first = memref.load %shared[%c0] : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %first, %e[%group] : memref<?xf32>

    %u = vector.load %a[%c0] {alignment = 16} : memref<?xi32>, vector<4xi32>
    %v = vector.load %b[%c0] {alignment = 16} : memref<?xi32>, vector<4xi32>
    %less = arith.cmpi slt, %thread, %count : index
    %w = arith.select %less, %u, %v : vector<4xi32>
    %word = vector.extract %w[2] : i32 from vector<4xi32>
    %rest = arith.remsi %word, %n : i32
    memref.store %rest, %b[%thread] : memref<?xi32>
    %old = memref.atomic_rmw ori %rest, %c[%group] : (i32, memref<?xi32>) -> i32
    gpu.return
  }
}
