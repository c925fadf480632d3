//===- Passes.td - Passes that know a target ---------------*- tablegen -*-===//

#ifndef LLMDIALECT_TARGET_PASSES_TD
#define LLMDIALECT_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

def DetectTargetPass : Pass<"llm-detect-target", "::mlir::ModuleOp"> {
  let summary = "Record the build host, the deployment host and the device";
  let description = [{
    The `assume-` options stand in for what the system says of the build host,
    for tests. Code that runs while compiling is built for the real process
    regardless.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"host"}],
           "Where CPU code runs: host, android, iphone, iphone-simulator, "
           "macos or an LLVM triple">,
    Option<"cpu", "cpu", "std::string", [{""}],
           "An LLVM CPU name or native; by default the real CPU for host and "
           "the platform's baseline otherwise">,
    Option<"device", "device", "std::string", [{"cpu"}],
           "What runs the kernels">,
    Option<"keepExisting", "keep-existing", "bool", "false",
           "Leave a module that already has a target as it is">,
    Option<"assumeProcess", "assume-process", "std::string", [{""}],
           "The triple of this process">,
    Option<"assumeHardware", "assume-hardware", "std::string", [{""}],
           "With assume-process, the architecture of the chip">,
    Option<"assumeTranslated", "assume-translated", "bool", "false",
           "With assume-process, whether Rosetta runs the process">,
    Option<"assumeCPU", "assume-cpu", "std::string", [{""}],
           "With assume-process, the CPU that the process sees">,
    ListOption<"assumeFeatures", "assume-features", "std::string",
               "With assume-process, that CPU's features, as in +avx,-avx2">
  ];
  let dependentDialects = ["::mlir::llm::LLMDialect"];
}

def BufferizePass : Pass<"llm-bufferize", "::mlir::ModuleOp"> {
  let summary = "Turn tensors into dense buffers";
  let description = [{
    Records each public function's signature as `llm.entry`, then runs one-shot
    bufferization. Of a public function's arguments, only those marked
    `bufferization.writable` may be overwritten.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::memref::MemRefDialect"];
}

def PlanMemoryPass : Pass<"llm-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Place temporary buffers in shared workspaces";
  let description = [{
    The buffers of a block whose sizes are multiples of the same dynamic sizes
    become views of one allocation. Those that are never live together overlap,
    so a model's workspace does not grow with its depth.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect"];
}

def OutlineTasksPass : Pass<"llm-outline-tasks", "::mlir::ModuleOp"> {
  let summary = "Outline parallel loops for the runtime's threads";
  let description = [{
    Each outermost `scf.parallel` becomes a call to an `llm.tasks` function,
    unless its body needs the runtime itself.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::scf::SCFDialect"];
}

def ExpandMathPass : Pass<"llm-expand-math", "::mlir::ModuleOp"> {
  let summary = "Expand the arithmetic for which LLVM would call a library";
  let description = [{
    Also expands the x86 instructions of a schedule that the target lacks, so
    that code for AVX-512 or VNNI can be checked on any machine.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertToLLVMPass : Pass<"llm-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert to the LLVM dialect, against the runtime's interface";
  let description = [{
    Allocations, assertions and calls of `llm.tasks` functions go through the
    `LlmServices` of `llm/abi.h`, and each `llm.entry` function gets an
    `LlmEntry` wrapper.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def ExpandGPUMathPass : Pass<"llm-expand-gpu-math", "::mlir::ModuleOp"> {
  let summary = "Expand the math that GPUs lack or compute loosely";
  let description = [{
    Works inside each `gpu.module`. Math on narrow floats is done in f32, and
    functions become the formulas that CPU code uses, on 32-bit types only.
    `absf`, `absi`, `ceil`, `copysign`, `floor`, `rsqrt`, `sqrt`
    and `isnan` are left to the device, as is a `math.exp` with the `afn` flag,
    and on CUDA such a `math.exp2`. Arithmetic on `i1` is done in `i32`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertGPUToSPIRVPass
    : Pass<"llm-convert-gpu-to-spirv", "::mlir::ModuleOp"> {
  let summary = "Convert programs to SPIR-V, against the runtime's interface";
  let description = [{
    Each `gpu.module` with an `llm.program` becomes a `spirv.module` with the
    bindings and push constants of docs/bundle.md, which declares only the
    capabilities that it uses. A program that needs more than the target's GPU
    has is an error.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::spirv::SPIRVDialect"];
}

def ConvertGPUToOpenCLPass
    : Pass<"llm-convert-gpu-to-opencl", "::mlir::ModuleOp"> {
  let summary = "Convert programs to OpenCL C 1.2, in the EmitC dialect";
  let description = [{
    Each `gpu.module` with an `llm.program` becomes a builtin module with one
    kernel, whose arguments are those of docs/bundle.md. Integers wrap, and
    floats are contracted only where ops have the `contract` flag. A program
    that needs more than the target's GPU has is an error.
  }];
  let dependentDialects = ["::mlir::emitc::EmitCDialect",
                           "::mlir::math::MathDialect"];
}

def UseNativeFP8Pass : Pass<"llm-use-native-fp8", "::mlir::ModuleOp"> {
  let summary = "Convert to and from FP8 with the GPU's instructions";
  let description = [{
    On CUDA from sm_89 on, each `arith.extf` from and `arith.truncf` to
    `f8E4M3FN` or `f8E5M2` in a `gpu.module` becomes `cvt`, two lanes at a
    time. Numbers get the bits that `llm-legalize-dtypes` would give them, so a
    cast still overflows where the instruction saturates.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertGPUToNVVMPass : Pass<"llm-convert-gpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Convert programs to NVVM, against the runtime's interface";
  let description = [{
    Each `gpu.module` with an `llm.program` becomes a builtin module with one
    kernel in the LLVM and NVVM dialects, whose arguments are those of
    docs/bundle.md. Its body may hold `nvgpu`, `nvvm` and `llvm` ops, and its
    `nvvm` attributes are kept. Workgroup attributions are packed into dynamic
    shared memory, each at a multiple of 128 bytes or of its `llvm.align`. From
    sm_90 on, a kernel without an `nvvm.griddepcontrol` starts by releasing the
    next kernel and waiting for the previous one. A program that needs more
    than the target's GPU has is an error.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

#endif // LLMDIALECT_TARGET_PASSES_TD
