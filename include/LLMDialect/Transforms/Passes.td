//===- Passes.td - Passes from llm to llm ------------------*- tablegen -*-===//

#ifndef LLMDIALECT_TRANSFORMS_PASSES_TD
#define LLMDIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseLinalgPass : Pass<"llm-raise-linalg", "::mlir::ModuleOp"> {
  let summary = "Recognize softmax attention and RMS norm in linalg";
  let description = [{
    Replaces each with `llm.attention` or `llm.rms_norm`, fused or not and
    through any reshapes, transposes and broadcasts. Results stay the same, but
    for roundings within the layer. A remark says why an attention is left
    alone. See docs/linalg.md.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect"];
}

def QuantizeWeightsPass : Pass<"llm-quantize-weights", "::mlir::ModuleOp"> {
  let summary = "Quantize the weights of matmuls and embeddings";
  let description = [{
    Rewrites each `linalg` contraction with a weight or a constant to
    `llm.quantized_matmul` by `llm.quantize` of it, and does the same for the
    token embedding. No data is touched until a bundle is emitted.
  }];
  let options = [
    Option<"scheme", "scheme", "std::string", [{""}],
           "The name of the scheme; by default a quantized checkpoint's own, "
           "or else q4">,
    ListOption<"layers", "layers", "std::string",
               "PATTERN=SCHEME for weights whose names match, where the scheme "
               "none keeps floats. The first match counts">,
    Option<"activations", "activations", "std::string", [{""}],
           "f32, f16, fp8 or int8; by default int8 for integer schemes on a "
           "CPU, and f16 on CUDA unless the scheme is q0f32">,
    Option<"kvDtype", "kv-dtype", "std::string", [{""}],
           "f16, f32 or int8. By default an imported model's cache is f16, or "
           "f32 with q0f32, or int8 with q4 for a Llama or GPT-2 on a CPU with "
           "AVX2. Any other cache keeps its type">
  ];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def InsertChecksPass : Pass<"llm-insert-checks", "::mlir::ModuleOp"> {
  let summary = "Assert the sizes and indices that are known only at run time";
  let description = [{
    Puts a `cf.assert` before each `llm` and `linalg` op for every dynamic size
    that must equal another, and for token ids, positions and pages. Ops that
    share their operands share their checks. Lowerings assume these facts.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect"];
}

def NormalizeOpsPass : Pass<"llm-normalize-ops", "::mlir::ModuleOp"> {
  let summary = "Bring ops into the few forms that have schedules";
  let description = [{
    Keeps every result as it is. A named contraction with a static side becomes
    an `llm.quantized_matmul` in that side's own float type, attention over
    plain keys and values goes through a cache, and other `linalg` ops become
    `linalg.generic`, fused where they are elementwise.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def HoistWeightsPass : Pass<"llm-hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Move weight-only work out of the functions that run";
  let description = [{
    Each weight, with the transposes, slices, reshapes and `llm.quantize` or
    `llm.assemble` applied to it, becomes a `#llm.stored_weight` in the module's
    `llm.weights` and an argument of the function. Functions that use weights
    must have no callers.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect"];
}

def FormKernelsPass : Pass<"llm-form-kernels", "::mlir::ModuleOp"> {
  let summary = "Fuse ops into kernels, and share equal kernels";
  let description = [{
    Outlines groups of ops into functions that `llm.dispatch` runs:

    - the matmuls that share an input, with the ops that compute that input a
      token at a time and the elementwise ops that consume their results;
    - a cache update or any other op on a token at a time, with such producers;
    - an attention, a quantization or an elementwise op.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def MarkKernelsPass : Pass<"llm-mark-kernels", "::mlir::ModuleOp"> {
  let summary = "Mark where each kernel starts and ends, for profiles";
  let description = [{
    Puts a call of `@llm.mark` on both sides of each `llm.dispatch`, and lists
    the kernel's work as a `#llm.site` in the module's `llm.sites`. Unless a
    call is profiled, a mark only tests a pointer.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::func::FuncDialect"];
}

def LegalizeDtypesPass : Pass<"llm-legalize-dtypes", "::mlir::ModuleOp"> {
  let summary = "Emulate the element types that a target lacks";
  let description = [{
    Narrow floats and integers are computed in 32 bits, and rounded or wrapped
    after each op; i64 becomes pairs of i32. A lacking float travels as the
    integer of its width, and a memref that cannot be loaded as 32-bit words
    with the same bytes. Whatever illegal is left is an error.

    The options name what is lacking. Without them `llm.target` decides: its GPU
    for the code in a `gpu.module`, and its CPU for the rest. See docs/dtypes.md.
  }];
  let options = [
    ListOption<"types", "types", "std::string",
               "Types that the target lacks altogether">,
    ListOption<"arithmetic", "arithmetic", "std::string",
               "Types that it can load and store, but not compute on">,
    ListOption<"storage", "storage", "std::string",
               "Types that it can compute on, but not load or store">,
    Option<"onlyGPUModules", "only-gpu-modules", "bool", "false",
           "Change nothing outside gpu.module ops">,
    Option<"quiet", "quiet", "bool", "false",
           "Do not say in remarks what is emulated">
  ];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

#endif // LLMDIALECT_TRANSFORMS_PASSES_TD
