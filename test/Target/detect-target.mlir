// RUN: llm-opt %s --llm-detect-target | FileCheck %s --check-prefix=HOST
// RUN: llm-opt %s --llm-detect-target='target=x86_64-linux-gnu' | FileCheck %s --check-prefix=BASE
// RUN: llm-opt %s --llm-detect-target='target=x86_64-linux-gnu cpu=haswell' | FileCheck %s --check-prefix=HASWELL
// RUN: llm-opt %s --llm-detect-target='target=aarch64-linux-gnu' --llm-detect-target=keep-existing | FileCheck %s --check-prefix=ARM

// HOST: #llm.target<build = [[PROCESS:<triple = [^>]*>]], host = [[PROCESS]], device = "cpu">
// BASE: host = <triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "+64bit,{{[^a]*}}+sse2,+x87">
// HASWELL: host = <triple = "x86_64-unknown-linux-gnu", cpu = "haswell", features = "{{.*}}+avx2,{{.*}}+f16c,{{.*}}+sse4.1,
// ARM: host = <triple = "aarch64-unknown-linux-gnu", cpu = "generic", features = "{{.*}}+neon

// RUN: llm-opt %s --llm-detect-target=target=macos 2>&1 | FileCheck %s --check-prefix=MAC --implicit-check-not=ignoring
// MAC: host = <triple = "arm64-apple-macosx12.0.0", cpu = "apple-m1", features = "{{.*}}+dotprod,
// RUN: llm-opt %s --llm-detect-target=target=arm64-apple-macos10.15 | FileCheck %s --check-prefix=OLD
// OLD: host = <triple = "arm64-apple-macosx11.0.0"
// RUN: llm-opt %s --llm-detect-target=target=x86_64-linux-android | FileCheck %s --check-prefix=EMULATOR
// EMULATOR: host = <triple = "x86_64-unknown-linux-android", cpu = "x86-64-v2"

// RUN: not llm-opt %s --llm-detect-target=target=arm64e-apple-ios 2>&1 | FileCheck %s --check-prefix=SIGNED
// SIGNED: target 'arm64e-apple-ios' needs signed pointers; use arm64
// RUN: not llm-opt %s --llm-detect-target=target=toaster 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: unknown target 'toaster'; expected host, android, iphone, iphone-simulator, macos or an LLVM triple
// RUN: not llm-opt %s --llm-detect-target=target=armv7-linux-gnueabi 2>&1 | FileCheck %s --check-prefix=WIDTH
// RUN: not llm-opt %s --llm-detect-target=target=aarch64_be-linux-gnu 2>&1 | FileCheck %s --check-prefix=WIDTH
// RUN: not llm-opt %s --llm-detect-target=target=x86_64-linux-gnux32 2>&1 | FileCheck %s --check-prefix=WIDTH
// WIDTH: is not 64-bit and little-endian
// RUN: not llm-opt %s --llm-detect-target=target=nvptx64 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: target 'nvptx64' is not supported; the architectures are x86_64, aarch64, riscv64
// RUN: not llm-opt %s --llm-detect-target='target=aarch64-linux-gnu cpu=haswell' 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: unknown CPU 'haswell' for target 'aarch64-unknown-linux-gnu'
// RUN: not llm-opt %s --llm-detect-target='target=x86_64-linux-gnu cpu=i686' 2>&1 | FileCheck %s --check-prefix=NARROW
// NARROW: CPU 'i686' cannot run the 64-bit code of target
// RUN: not llm-opt %s --llm-detect-target='target=riscv64-freebsd cpu=native' 2>&1 | FileCheck %s --check-prefix=NATIVE
// NATIVE: CPU 'native' means this {{.+}} machine, but the target is 'riscv64-freebsd'
// RUN: not llm-opt %s --llm-detect-target=device=abacus 2>&1 | FileCheck %s --check-prefix=DEVICE
// DEVICE: unknown device 'abacus'; the devices are cpu

module {}
