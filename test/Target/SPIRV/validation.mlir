// RUN: llm-opt %s --llm-detect-target=device=vulkan -o %t.mlir
// RUN: not llm-translate --emit-spirv %t.mlir 2>&1 | FileCheck %s

// CHECK: error: program 'sizeless': not valid SPIR-V for Vulkan 1.1: {{.*}}LocalSize
spirv.module @sizeless Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []>
    attributes {llm.program = #llm.program<id = 0, threads = 1, writes = [], scalars = 0>} {
  spirv.func @main() "None" {
    spirv.Return
  }
  spirv.EntryPoint "GLCompute" @main
}
