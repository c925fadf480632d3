// DEFINE: %{opt} = llm-opt %s --llm-detect-target=device=vulkan:baseline
// RUN: %{opt} --llm-legalize-dtypes --verify-diagnostics | FileCheck %s
// RUN: not %{opt} --llm-legalize-dtypes=only-gpu-modules 2>&1 | FileCheck %s --check-prefix=ONLY
// RUN: not llm-opt %s --llm-detect-target --llm-legalize-dtypes 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not llm-opt %s --llm-legalize-dtypes=types=f32 2>&1 | FileCheck %s --check-prefix=NAME

// ONLY: error: the host passes types that its kernels no longer take
// CPU: error: there is GPU code, but the device is 'cpu'
// NAME: error: llm-legalize-dtypes cannot emulate 'f32'; choose from 'f16', 'bf16'

module attributes {gpu.container_module} {
  // CHECK: gpu.launch_func {{.*}} args(%{{.*}} : memref<2xi32>, %{{.*}} : i32)
  // expected-remark @+1 {{emulating 'f8E5M2' for vulkan:baseline: arithmetic in f32, inline conversions, values as i8, memory as i32 words}}
  func.func @host(%buffer: memref<5xf8E5M2>, %x: f8E5M2, %n: index) {
    gpu.launch_func @device::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%buffer : memref<5xf8E5M2>, %x : f8E5M2)
    return
  }

  // CHECK: gpu.func @kernel(%{{.*}}: memref<2xi32>, %{{.*}}: i32)
  // CHECK: gpu.shuffle xor %{{.*}} : i32
  // CHECK: gpu.subgroup_reduce add %{{.*}} : (f32) -> f32
  // CHECK-NOT: atomic
  // CHECK: memref.store %{{.*}} : memref<1xi32, #gpu.address_space<private>>
  gpu.module @device {
    gpu.func @kernel(%buffer: memref<5xf8E5M2>, %x: f8E5M2)
        private(%own: memref<3xf8E5M2, #gpu.address_space<private>>) kernel {
      %i = gpu.thread_id x
      %one = arith.constant 1 : i32
      %other, %valid = gpu.shuffle xor %x, %one, %one : f8E5M2
      %sum = gpu.subgroup_reduce add %other : (f8E5M2) -> f8E5M2
      memref.store %sum, %own[%i] : memref<3xf8E5M2, #gpu.address_space<private>>
      gpu.return
    }
  }
}
