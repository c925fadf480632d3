// RUN: llm-opt %s --split-input-file --verify-diagnostics --llm-detect-target=device=vulkan:baseline:+storage16:max-constant-bytes=8 --llm-convert-gpu-to-spirv

// expected-error @+1 {{program 'p' needs 256 threads, but device 'vulkan:baseline:+storage16:max-constant-bytes=8' has 128}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 256, writes = [], scalars = 0>} {
  gpu.func @main() kernel { gpu.return }
}

// -----

// expected-error @+1 {{needs 12 bytes of push constants}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [false], scalars = 1>} {
  gpu.func @main(%a: memref<?xf32>, %n: i32) kernel { gpu.return }
}

// -----

// expected-error @+1 {{needs 16388 bytes of workgroup memory}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [], scalars = 0>} {
  gpu.func @main() workgroup(%shared: memref<4097xi32, #gpu.address_space<workgroup>>) kernel {
    %i = gpu.thread_id x
    %word = arith.index_cast %i : index to i32
    memref.store %word, %shared[%i] : memref<4097xi32, #gpu.address_space<workgroup>>
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [true], scalars = 0>} {
  gpu.func @main(%a: memref<?xf16>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %a[%i] : memref<?xf16>
    // expected-error @+1 {{needs the feature 'f16', which device}}
    %y = arith.addf %x, %x : f16
    memref.store %y, %a[%i] : memref<?xf16>
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [true], scalars = 0>} {
  gpu.func @main(%a: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %a[%i] : memref<?xf32>
    // expected-error @+1 {{needs the capability Float64, which device}}
    %wide = arith.extf %x : f32 to f64
    %square = arith.mulf %wide, %wide : f64
    %y = arith.truncf %square : f64 to f32
    memref.store %y, %a[%i] : memref<?xf32>
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [false], scalars = 0>} {
  gpu.func @main(%a: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %x = arith.constant 1.0 : f32
    // expected-error @+1 {{writes buffer 0, which 'llm.program' says is read}}
    memref.store %x, %a[%i] : memref<?xf32>
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [false], scalars = 0>} {
  // expected-error @+1 {{has a memory of 'bf16', which SPIR-V cannot hold}}
  gpu.func @main(%a: memref<?xbf16>) kernel { gpu.return }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [false], scalars = 1>} {
  // expected-error @+1 {{must take 1 buffers and then 1 i32 scalars}}
  gpu.func @main(%a: memref<?xf32>) kernel { gpu.return }
}
