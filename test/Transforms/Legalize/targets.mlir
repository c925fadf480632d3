// DEFINE: %{device} = vulkan
// DEFINE: %{run} = llm-opt %s --llm-detect-target=device=%{device} --llm-legalize-dtypes='only-gpu-modules quiet'
// RUN: %{run} | FileCheck %s --check-prefixes=CHECK,FULL
// REDEFINE: %{device} = vulkan:-storage16:-i16
// RUN: %{run} | FileCheck %s --check-prefixes=CHECK,WORDS
// REDEFINE: %{device} = vulkan:baseline
// RUN: %{run} | FileCheck %s --check-prefixes=CHECK,BASELINE

// CHECK-LABEL: func.func @host(%{{.*}}: bf16)
// CHECK: arith.addf %{{.*}} : bf16
func.func @host(%x: bf16) -> bf16 {
  %y = arith.addf %x, %x : bf16
  return %y : bf16
}

// CHECK-LABEL: gpu.module @plain
// FULL: gpu.func @kernel(%{{.*}}: memref<?xf16>, %{{.*}}: memref<?xi8>)
// FULL: arith.extf
// FULL-NOT: arith.truncf
// WORDS: gpu.func @kernel(%{{.*}}: memref<?xi32>, %{{.*}}: memref<?xi8>)
// WORDS-NOT: i16
// WORDS: vector.bitcast %{{.*}} : vector<1xi32> to vector<2xf16>
// WORDS: arith.extf
// WORDS-NOT: i16
// BASELINE: gpu.func @kernel(%{{.*}}: memref<?xi32>, %{{.*}}: memref<?xi32>)
// BASELINE-NOT: {{f16|i16|i8}}
gpu.module @plain {
  gpu.func @kernel(%halves: memref<?xf16>, %flags: memref<?xi1>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %halves[%i] : memref<?xf16>
    %wide = arith.extf %x : f16 to f32
    %root = math.sqrt %wide : f32
    %y = arith.truncf %root : f32 to f16
    memref.store %y, %halves[%i] : memref<?xf16>
    %flag = arith.cmpf olt, %root, %wide : f32
    memref.store %flag, %flags[%i] : memref<?xi1>
    gpu.return
  }
}

// CHECK-LABEL: gpu.module @matrices
// CHECK: workgroup(%{{.*}} : memref<64xf16, #gpu.address_space<workgroup>>)
// CHECK: arith.truncf
gpu.module @matrices attributes {llm.program = #llm.program<id = 0, threads = 64, writes = [false], scalars = 0, matrix = 8>} {
  gpu.func @kernel(%in: memref<?xf32>) workgroup(%tile: memref<64xf16, #gpu.address_space<workgroup>>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %in[%i] : memref<?xf32>
    %y = arith.truncf %x : f32 to f16
    memref.store %y, %tile[%i] : memref<64xf16, #gpu.address_space<workgroup>>
    gpu.return
  }
}
