// RUN: llm-opt %s --llm-detect-target=device=opencl --llm-convert-gpu-to-opencl -o %t.mlir
// RUN: llm-opt %t.mlir | FileCheck %s --check-prefix=IR
// RUN: llm-translate --emit-opencl %t.mlir -o - > %t.cl
// RUN: FileCheck %s --implicit-check-not=name < %t.cl
// RUN: clang -x cl -cl-std=CL1.2 -fsyntax-only -Werror %t.cl

// RUN: not llm-opt %s --llm-detect-target=device=vulkan --llm-convert-gpu-to-opencl 2>&1 | FileCheck %s --check-prefix=VULKAN
// RUN: not llm-opt %s --llm-detect-target=device=opencl --llm-convert-gpu-to-spirv 2>&1 | FileCheck %s --check-prefix=SPIRV
// RUN: not llm-opt %s --llm-detect-target=device=opencl:+subgroups 2>&1 | FileCheck %s --check-prefix=FEATURE
// VULKAN: device 'vulkan' does not run OpenCL C
// SPIRV: device 'opencl' does not run SPIR-V
// FEATURE: OpenCL C 1.2 has neither f16 nor subgroups

!shared = memref<64xf32, #gpu.address_space<workgroup>>

// IR: module @"a */ name" attributes {llm.program = #llm.program<id = 0
// IR: emitc.func @run
// CHECK: // program-0.cl
// CHECK-NEXT: #pragma OPENCL FP_CONTRACT OFF
// CHECK-NEXT: __kernel __attribute__((reqd_work_group_size(64, 1, 1))) void run(
// CHECK-SAME: __global const uchar *const {{v.}}, uint {{v.}}, __global uchar *const {{v.}}, uint {{v.}}, int {{v.}})
gpu.module @"a */ name" attributes {llm.program = #llm.program<id = 0, threads = 64, writes = [false, true], scalars = 1>} {
  // CHECK: __local float {{v[0-9]+}}[64];
  gpu.func @name(%words: memref<?xi32>, %out: memref<?xf32>, %n: i32) workgroup(%shared: !shared) kernel {
    // CHECK: get_local_id(0u)
    %i = gpu.thread_id x
    // CHECK: get_group_id(0u)
    %group = gpu.block_id x
    // CHECK: (__global const uint4 *const)
    %aligned = vector.load %words[%group] {alignment = 16} : memref<?xi32>, vector<4xi32>
    // CHECK: vload4(0u,
    %loose = vector.load %words[%i] : memref<?xi32>, vector<4xi32>
    // CHECK: uint4 {{v[0-9]+}} = {{v[0-9]+}} * {{v[0-9]+}};
    %product = arith.muli %aligned, %loose : vector<4xi32>
    // CHECK: convert_float4(
    %floats = arith.sitofp %product : vector<4xi32> to vector<4xf32>
    // CHECK: .s3;
    %x = vector.extract %floats[3] : f32 from vector<4xf32>

    // CHECK-NEXT: float [[FUSED:v[0-9]+]] = mad([[X:v[0-9]+]], [[X]], [[X]]);
    %square = arith.mulf %x, %x fastmath<contract> : f32
    %fused = arith.addf %square, %x fastmath<contract> : f32
    // CHECK-NEXT: float [[ROUNDED:v[0-9]+]] = [[FUSED]] * [[X]];
    // CHECK-NEXT: = [[ROUNDED]] + [[X]];
    %rounded = arith.mulf %fused, %x : f32
    %sum = arith.addf %rounded, %x : f32

    memref.store %sum, %shared[%i] : !shared
    // CHECK: barrier(CLK_LOCAL_MEM_FENCE);
    gpu.barrier
    %other = memref.load %shared[%group] : !shared
    memref.store %other, %out[%i] : memref<?xf32>
    gpu.return
  }
}
