// RUN: llm-opt %s --split-input-file --verify-diagnostics --llm-detect-target=device=opencl:max-constant-bytes=16 --llm-convert-gpu-to-opencl

// expected-error @+1 {{program 'p' needs 256 threads, but device 'opencl:max-constant-bytes=16' has 128}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 256, writes = [], scalars = 0>} {
  gpu.func @main() kernel { gpu.return }
}

// -----

// expected-error @+1 {{needs 20 bytes of arguments}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [false], scalars = 1>} {
  gpu.func @main(%a: memref<?xf32>, %n: i32) kernel { gpu.return }
}

// -----

// expected-error @+1 {{needs 16388 bytes of workgroup memory}}
gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [], scalars = 0>} {
  gpu.func @main() workgroup(%shared: memref<4097xi32, #gpu.address_space<workgroup>>) kernel { gpu.return }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [true], scalars = 0>} {
  gpu.func @main(%a: memref<?xf16>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %a[%i] : memref<?xf16>
    // expected-error @+1 {{uses 'f16', which this OpenCL device lacks}}
    %y = arith.addf %x, %x : f16
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [], scalars = 1>} {
  gpu.func @main(%n: i32) kernel {
    // expected-error @+1 {{uses 'i64', which this OpenCL device lacks}}
    %wide = arith.extsi %n : i32 to i64
    gpu.return
  }
}

// -----

gpu.module @p attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [], scalars = 0>} {
  gpu.func @main() kernel {
    // expected-error @+1 {{failed to legalize operation 'gpu.lane_id'}}
    %lane = gpu.lane_id
    gpu.return
  }
}
