// DEFINE: %{convert} = --llm-expand-gpu-math --llm-use-native-fp8 \
// DEFINE:   --llm-legalize-dtypes='only-gpu-modules quiet' --llm-convert-gpu-to-nvvm
// RUN: llm-opt %s --llm-detect-target=device=cuda:sm_80 %{convert} -o %t.80.mlir
// RUN: llm-opt %t.80.mlir | FileCheck %s --check-prefix=IR
// RUN: llm-translate --emit-ptx %t.80.mlir | FileCheck %s --check-prefixes=CHECK,SM80 \
// RUN:   --implicit-check-not=griddepcontrol --implicit-check-not=e4m3 --implicit-check-not=.nc
// RUN: llm-opt %s --llm-detect-target=device=cuda:sm_90a %{convert} -o %t.90.mlir
// RUN: llm-translate --emit-ptx %t.90.mlir | FileCheck %s --check-prefixes=CHECK,SM90
// RUN: llm-translate --emit-ptx %t.90.mlir -o %t.folder
// RUN: ptxas --gpu-name sm_90a %t.folder/general.ptx -o %t.cubin
// RUN: ptxas --gpu-name sm_90a %t.folder/tensor_cores.ptx -o %t.cubin

// RUN: not llm-opt %s --llm-detect-target=device=vulkan --llm-convert-gpu-to-nvvm 2>&1 | FileCheck %s --check-prefix=VULKAN
// RUN: not llm-opt %s --llm-detect-target=device=cuda:sm_80 --llm-convert-gpu-to-spirv 2>&1 | FileCheck %s --check-prefix=SPIRV
// RUN: not llm-opt %s --llm-detect-target=device=cuda:sm_80 --llm-convert-gpu-to-nvvm 2>&1 | FileCheck %s --check-prefix=ALONE
// RUN: not llm-opt %s --llm-detect-target=device=cuda:sm_80:max-shared-bytes=65536 %{convert} 2>&1 | FileCheck %s --check-prefix=SHARED
// RUN: not llm-translate --emit-spirv %t.80.mlir 2>&1 | FileCheck %s --check-prefix=EMIT
// VULKAN: device 'vulkan' does not run PTX
// SPIRV: device 'cuda:sm_80' does not run SPIR-V
// ALONE: has a type that PTX lacks; run llm-legalize-dtypes first
// SHARED: program 'tensor_cores' needs 66560 bytes of workgroup memory, but device
// EMIT: the input is for the device 'cuda:sm_80', which runs only PTX

// IR: module @general attributes {llm.program = #llm.program<id = 0
// IR: llvm.func @run
// CHECK-LABEL: // general.ptx
// SM80: .version 7.0
// SM80-NEXT: .target sm_80
// SM90: .version 8.0
// SM90-NEXT: .target sm_90a
// CHECK: .entry run(
// CHECK-COUNT-3: .param .u64 .ptr .global .align 16
// CHECK-NEXT: .param .u32
// CHECK: .reqntid 64, 1, 1
// SM90: griddepcontrol.launch_dependents;
// SM90: griddepcontrol.wait;
gpu.module @general attributes {llm.program = #llm.program<id = 0, threads = 64, writes = [false, false, true], scalars = 1>} {
  gpu.func @main(%in: memref<?xf32>, %codes: memref<?xf8E4M3FN>, %out: memref<?xf16>, %n: i32) kernel {
    %c4 = arith.constant 4 : index
    %thread = gpu.thread_id x
    %first = arith.muli %thread, %c4 : index
    %i = arith.addi %first, %c4 : index
    // CHECK: ld.global.v{{4.b32|2.b64}} {{.*}}+16];
    %x = vector.load %in[%i] {alignment = 16} : memref<?xf32>, vector<4xf32>
    %square = vector.shape_cast %x : vector<4xf32> to vector<2x2xf32>
    // CHECK-COUNT-2: ex2.approx.ftz.f32
    %powers = math.exp %square fastmath<afn> : vector<2x2xf32>
    %a = vector.extract %powers[0, 1] : f32 from vector<2x2xf32>
    %b = vector.extract %powers[1, 0] : f32 from vector<2x2xf32>
    // CHECK: div.rn.f32
    %quotient = arith.divf %a, %b : f32
    // CHECK: sqrt.rn.f32
    %root = math.sqrt %quotient : f32
    // CHECK-COUNT-5: shfl.sync.bfly.b32
    %sum = gpu.subgroup_reduce add %root uniform : (f32) -> f32
    // SM90: cvt.rn.f16x2.e4m3x2
    %code = memref.load %codes[%i] : memref<?xf8E4M3FN>
    %number = arith.extf %code : f8E4M3FN to f32
    // CHECK: mul.rn.f32
    %rounded = arith.mulf %sum, %number : f32
    // CHECK: fma.rn.f32
    %product = arith.mulf %rounded, %a fastmath<contract> : f32
    %fused = arith.addf %product, %b fastmath<contract> : f32
    // CHECK: cvt.rn.f16.f32
    %half = arith.truncf %fused : f32 to f16
    // CHECK: st.global.b16
    memref.store %half, %out[%i] : memref<?xf16>
    gpu.return
  }
}

!small = memref<3xi32, #gpu.address_space<workgroup>>
!tile = memref<32768xf16, #gpu.address_space<workgroup>>

// IR: module @tensor_cores
// IR: llvm.mlir.global external @shared_memory() {{.*}}bytes = 66560
// CHECK-LABEL: // tensor_cores.ptx
// CHECK: .extern .shared .align 1024 .b8 shared_memory[];
// CHECK: .minnctapersm 2
gpu.module @tensor_cores attributes {llm.program = #llm.program<id = 1, threads = 32, writes = [false, true], scalars = 0>} {
  gpu.func @main(%in: memref<?xf16>, %out: memref<?xf32>)
      workgroup(%small: !small, %tile: !tile {llvm.align = 1024 : i64}) kernel
      attributes {nvvm.minctasm = 2 : i32} {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %thread = gpu.thread_id x
    %i = arith.muli %thread, %c8 : index
    // CHECK: cp.async.cg.shared.global
    %copy = nvgpu.device_async_copy %in[%i], %tile[%i], 8 {bypassL1} : memref<?xf16> to !tile
    %group = nvgpu.device_async_create_group %copy
    // CHECK: cp.async.wait_group 0
    nvgpu.device_async_wait %group
    // CHECK: bar.sync 0
    gpu.barrier
    // CHECK: ldmatrix.sync.aligned.m8n8.x4.shared.b16
    %a = nvgpu.ldmatrix %tile[%i] {numTiles = 4 : i32, transpose = false} : !tile -> vector<4x2xf16>
    %b = vector.extract_strided_slice %a {offsets = [0], sizes = [2], strides = [1]} : vector<4x2xf16> to vector<2x2xf16>
    %zero = arith.constant dense<0.0> : vector<2x2xf32>
    // CHECK: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
    %d = nvgpu.mma.sync(%a, %b, %zero) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    %flat = vector.shape_cast %d : vector<2x2xf32> to vector<4xf32>
    // CHECK: st.global.v{{4.b32|2.b64}}
    vector.store %flat, %out[%i] {alignment = 16} : memref<?xf32>, vector<4xf32>

    // CHECK: cp.async.ca.shared.global [%r{{[0-9]+}}], [%rd{{[0-9]+}}], 4;
    %from = llm.address %in : memref<?xf16> -> i64
    %to = llm.address %small : !small -> i32
    llvm.inline_asm has_side_effects "cp.async.ca.shared.global [$0], [$1], 4;", "r,l" %to, %from : (i32, i64) -> ()
    gpu.return
  }
}
