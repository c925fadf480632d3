// RUN: llm-opt %s --llm-detect-target=device=vulkan --llm-convert-gpu-to-spirv -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: rm -rf %t && llm-translate --emit-spirv %t.mlir -o %t
// RUN: ls %t | FileCheck %s --check-prefix=FILES
// FILES: arithmetic.spv
// FILES-NEXT: matrices.spv
// FILES-NEXT: program-2.spv
// FILES-NEXT: storage.spv

// RUN: not llm-translate --emit-spirv %t.mlir 2>&1 | FileCheck %s --check-prefix=SEVERAL
// SEVERAL: the input has 4 SPIR-V modules; name a folder with -o
// RUN: not llm-translate --emit-msl %t.mlir 2>&1 | FileCheck %s --check-prefix=METAL
// METAL: Metal source needs the device 'metal', but the input is for 'vulkan'
// RUN: not llm-translate --emit-spirv %s 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: the input has no program for a GPU

// CHECK: @storage {{.*}} [Shader, StorageBuffer8BitAccess, StorageBuffer16BitAccess], [SPV_KHR_8bit_storage]>
gpu.module @storage attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [true, true], scalars = 0>} {
  gpu.func @main(%halves: memref<?xf16>, %flags: memref<?xi1>) kernel {
    %i = gpu.block_id x
    %half = memref.load %halves[%i] : memref<?xf16>
    %flag = memref.load %flags[%i] : memref<?xi1>
    %x = arith.extf %half : f16 to f32
    %negated = arith.negf %x : f32
    %y = arith.select %flag, %x, %negated : f32
    %rounded = arith.truncf %y : f32 to f16
    %less = arith.cmpf olt, %x, %y : f32
    memref.store %rounded, %halves[%i] : memref<?xf16>
    memref.store %less, %flags[%i] : memref<?xi1>
    gpu.return
  }
}

// CHECK: @arithmetic {{.*}} [Shader, Float16, Int64], []>
gpu.module @arithmetic attributes {llm.program = #llm.program<id = 1, threads = 1, writes = [true], scalars = 0>} {
  gpu.func @main(%longs: memref<?xi64>) kernel {
    %i = gpu.block_id x
    %long = memref.load %longs[%i] : memref<?xi64>
    %half = arith.sitofp %long : i64 to f16
    %back = arith.fptosi %half : f16 to i64
    memref.store %back, %longs[%i] : memref<?xi64>
    gpu.return
  }
}

// CHECK: @"../subgroups" {{.*}} [Shader, GroupNonUniform, GroupNonUniformArithmetic, GroupNonUniformShuffle], []>
gpu.module @"../subgroups" attributes {llm.program = #llm.program<id = 2, threads = 64, writes = [true], scalars = 1>} {
  gpu.func @main(%data: memref<?xf32>, %offset: i32) kernel {
    %lane = gpu.lane_id
    %subgroup = gpu.subgroup_id : index
    %count = gpu.num_subgroups : index
    %size = gpu.subgroup_size : index
    %width = arith.index_cast %size : index to i32
    %x = memref.load %data[%lane] : memref<?xf32>
    %y, %valid = gpu.shuffle xor %x, %offset, %width : f32
    %sum = gpu.subgroup_reduce add %y uniform : (f32) -> f32
    %max = gpu.subgroup_reduce maxnumf %y : (f32) -> f32
    memref.store %sum, %data[%subgroup] : memref<?xf32>
    memref.store %max, %data[%count] : memref<?xf32>
    gpu.return
  }
}

// CHECK: @matrices Logical Vulkan {{.*}} [Shader, Float16, CooperativeMatrixKHR, VulkanMemoryModel], [SPV_KHR_cooperative_matrix, SPV_KHR_vulkan_memory_model]>
// CHECK: spirv.KHR.CooperativeMatrixLoad {{.*}} <RowMajor>, <NonPrivatePointer>
// CHECK: spirv.KHR.CooperativeMatrixLoad {{.*}} <ColumnMajor>, <NonPrivatePointer>
// CHECK: spirv.KHR.CooperativeMatrixMulAdd
// CHECK: spirv.ControlBarrier {{.*}}MakeAvailable|MakeVisible
// CHECK: spirv.Load "Workgroup" {{.*}} ["NonPrivatePointer"]
!halves = memref<64xf16, #gpu.address_space<workgroup>>
!sums = memref<64xf32, #gpu.address_space<workgroup>>
!a = !gpu.mma_matrix<8x8xf16, "AOp">
!b = !gpu.mma_matrix<8x8xf16, "BOp">
!c = !gpu.mma_matrix<8x8xf32, "COp">
gpu.module @matrices attributes {llm.program = #llm.program<id = 3, threads = 64, writes = [true], scalars = 0, matrix = 8>} {
  gpu.func @main(%out: memref<?xf32>) workgroup(%halves: !halves, %sums: !sums) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %group = gpu.block_id x
    %zeros = gpu.subgroup_mma_constant_matrix %zero : !c
    %product = scf.for %i = %c0 to %group step %c1 iter_args(%c = %zeros) -> !c {
      %a = gpu.subgroup_mma_load_matrix %halves[%c0] {leadDimension = 8 : index} : !halves -> !a
      %b = gpu.subgroup_mma_load_matrix %halves[%c0] {leadDimension = 8 : index, transpose} : !halves -> !b
      %next = gpu.subgroup_mma_compute %a, %b, %c : !a, !b -> !c
      scf.yield %next : !c
    }
    gpu.subgroup_mma_store_matrix %product, %sums[%c0] {leadDimension = 8 : index} : !c, !sums
    gpu.barrier
    %first = memref.load %sums[%c0] : !sums
    memref.store %first, %out[%group] : memref<?xf32>
    gpu.return
  }
}
