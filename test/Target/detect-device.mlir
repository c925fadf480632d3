// RUN: llm-opt %s --llm-detect-target=device=vulkan:baseline | FileCheck %s --check-prefix=BASELINE
// BASELINE: device = "vulkan:baseline"
// BASELINE-SAME: api = "vulkan", features = "", max_threads = 128, max_shared_bytes = 16384, max_buffers = 4, max_buffer_bytes = 134217728, max_constant_bytes = 128

// RUN: llm-opt %s --llm-detect-target=device=vulkan:-f16:-storage16 | FileCheck %s --check-prefix=FEWER
// FEWER: features = "i8,i16,i64,storage8,subgroups",

// RUN: llm-opt %s --llm-detect-target=device=vulkan:baseline:+subgroups:max-buffer-bytes=65536 | FileCheck %s --check-prefix=MORE
// MORE: features = "subgroups", max_threads = 128, {{.*}} max_buffer_bytes = 65536,

// RUN: llm-opt %s --llm-detect-target=device=metal | FileCheck %s --check-prefix=METAL
// METAL: api = "metal"

// RUN: not llm-opt %s --llm-detect-target=device=vulkan:+f8 2>&1 | FileCheck %s --check-prefix=FEATURE
// FEATURE: device 'vulkan:+f8': unknown feature 'f8'; the features are f16,

// RUN: not llm-opt %s --llm-detect-target=device=vulkan:basic 2>&1 | FileCheck %s --check-prefix=SUFFIX
// SUFFIX: unknown suffix 'basic'; expected +FEATURE, -FEATURE or LIMIT=NUMBER, where the limits are max-threads,

// RUN: not llm-opt %s --llm-detect-target=device=opencl:max-threads=0 2>&1 | FileCheck %s --check-prefix=LIMIT
// LIMIT: max-threads must be a number from 1 to 2147483648, not '0'

// RUN: not llm-opt %s --llm-detect-target=device=vulkan:baseline:+matrices 2>&1 | FileCheck %s --check-prefix=MATRICES
// MATRICES: matrices need f16 and subgroups

// RUN: not llm-opt %s --llm-detect-target=device=cpu:+f16 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: unknown device 'cpu:+f16'; the devices are cpu, vulkan, vulkan:baseline, metal, opencl, cuda, nvidia/nvidia-h100

// RUN: llm-opt %s --llm-detect-target=device=cuda:sm_80 | FileCheck %s --check-prefix=SM80
// SM80: api = "cuda", features = "f16,i8,i16,i64,storage8,storage16,subgroups,sm_80", max_threads = 1024, max_shared_bytes = 101376, {{.*}} max_buffer_bytes = 2147483648,

// RUN: llm-opt %s --llm-detect-target=device=nvidia/nvidia-h100:max-buffer-bytes=65536 | FileCheck %s --check-prefix=H100
// H100: subgroups,sm_90", max_threads = 1024, max_shared_bytes = 232448, {{.*}} max_buffer_bytes = 65536,

// RUN: not llm-opt %s --llm-detect-target=device=cuda:sm_75 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: device 'cuda:sm_75': unknown architecture 'sm_75'; the architectures are sm_80, sm_86,

// RUN: not llm-opt %s --llm-detect-target=device=cuda:sm_80:-f16 2>&1 | FileCheck %s --check-prefix=FIXED
// FIXED: a CUDA device has its architecture's features
