// Narrow floats need no helper from compiler-rt, whatever the CPU.
// DEFINE: %{target} = target=x86_64-linux-gnu cpu=x86-64
// DEFINE: %{check} = llm-opt %s --llm-detect-target='%{target}' --llm-lower-to-cpu \
// DEFINE:   | llm-translate --emit-object - -o %t && llvm-nm %t | FileCheck %s --implicit-check-not=' U '
// RUN: %{check}
// REDEFINE: %{target} = target=x86_64-linux-gnu cpu=haswell
// RUN: %{check}
// RUN: llvm-objdump -d %t | FileCheck %s --check-prefix=F16C
// REDEFINE: %{target} = target=aarch64-linux-gnu
// RUN: %{check}
// RUN: llvm-objdump -d %t | FileCheck %s --check-prefix=NEON

// CHECK: T llm_entry_mix
// F16C: vcvtph2ps
// NEON: fcvtl
func.func @mix(%h: tensor<?xf16>, %b: tensor<?xbf16>, %d: tensor<?xf64>, %i: tensor<?xi64>)
    -> (tensor<?xf16>, tensor<?xbf16>, tensor<?xf8E5M2>) {
  %0 = arith.truncf %d : tensor<?xf64> to tensor<?xf16>
  %1 = arith.maximumf %0, %h : tensor<?xf16>
  %2 = arith.sitofp %i : tensor<?xi64> to tensor<?xbf16>
  %3 = arith.divf %2, %b : tensor<?xbf16>
  %4 = math.tanh %3 : tensor<?xbf16>
  %5 = arith.truncf %1 : tensor<?xf16> to tensor<?xf8E5M2>
  return %1, %4, %5 : tensor<?xf16>, tensor<?xbf16>, tensor<?xf8E5M2>
}
