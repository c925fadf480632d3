//===- Passes.td - Passes out of the llm dialect -----------*- tablegen -*-===//

#ifndef LLMDIALECT_CONVERSION_PASSES_TD
#define LLMDIALECT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLLMToLinalgPass : Pass<"convert-llm-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower every llm op to its plain meaning on tensors";
  let description = [{
    With `weights=arguments` or `weights=resources` the result is for other
    compilers, and has only upstream ops, types and attributes.
  }];
  let options = [
    Option<"weights", "weights", "std::string", [{"keep"}],
           "What becomes of llm.weight: keep, arguments or resources">
  ];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ConvertLLMToQuantPass : Pass<"convert-llm-to-quant", "::mlir::ModuleOp"> {
  let summary = "Turn quantized weights into tensors of !quant.uniform";
  let description = [{
    Each `llm.quantize` or `llm.assemble` of weights becomes a constant whose
    type has the scales, so this pass reads the data. Matmuls become
    `linalg.matmul` by a `quant.dcast`. A matrix that `!quant.uniform` cannot
    express stays, with a remark.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::quant::QuantDialect"];
}

def ConvertQuantToLLMPass : Pass<"convert-quant-to-llm", "::mlir::ModuleOp"> {
  let summary = "Turn matrices of !quant.uniform into quantized matrices";
  let description = [{
    A `quant.dcast` of a matrix becomes `llm.dequantize` of an `llm.assemble`,
    which the pipelines multiply by without dequantizing it. One that no scheme
    can express stays, with a remark.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::linalg::LinalgDialect"];
}

def SelectTilesPass : Pass<"llm-select-tiles", "::mlir::ModuleOp"> {
  let summary = "Choose tile sizes for the target's CPU";
  let description = [{
    Sets `llm.tiles` on each op that has a schedule and no such attribute yet.

    | Op | Tile sizes |
    |---|---|
    | `llm.quantized_matmul` | tokens in registers, tokens in a task, outputs in a task, inputs unpacked at once |
    | `llm.attention` | query rows in registers, tokens in a task, keys in a block, splits of the keys in decode |

    The options give these sizes for all such ops. One that is 0 or left out is
    chosen as usual. Where they give none, a file that `llmc tune` wrote may
    give those of single ops.
  }];
  let options = [
    ListOption<"matmul", "matmul", "int64_t", "Tile sizes of matmuls">,
    ListOption<"attention", "attention", "int64_t", "Tile sizes of attention">,
    Option<"tuning", "tuning", "std::string", "", "A file of measured sizes">,
    Option<"report", "report", "bool", "false",
           "Remark on each distinct op's sizes, as an entry of such a file">
  ];
  let dependentDialects = ["::mlir::llm::LLMDialect"];
}

def ConvertLLMToVectorPass : Pass<"convert-llm-to-vector", "::mlir::ModuleOp"> {
  let summary = "Schedule kernels as parallel loops of vector code";
  let description = [{
    Rewrites each kernel to a function on buffers, and expands quantized
    matrices and caches to tensors in the CPU's layouts.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertLLMToGPUPass : Pass<"convert-llm-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Schedule kernels as GPU programs and their launches";
  let description = [{
    Rewrites each kernel to a function on buffers that runs `llm.launch`, and
    adds a `gpu.module` for each program. The programs respect the limits of the
    target's `#llm.gpu`, and tensors that are too large to bind are worked on in
    windows. The options shape the schedules on NVIDIA's tensor cores.
  }];
  let options = [
    Option<"multiprocessors", "multiprocessors", "unsigned", "0",
           "Multiprocessors to fill; 0 is 132 from sm_90 on, and 108 before">,
    Option<"streamedTokens", "streamed-tokens", "unsigned", "48",
           "The most tokens for which a matmul streams its weights">,
    Option<"streamWarps", "stream-warps", "unsigned", "8",
           "Warps of a workgroup that streams weights">,
    Option<"streamKiB", "stream-kib", "unsigned", "108",
           "Its memory; two must fit for the next program to start early">,
    Option<"tileWarps", "tile-warps", "unsigned", "8",
           "Warps of a matmul's large tile">,
    Option<"unsplitKeys", "unsplit-keys", "unsigned", "256",
           "The most keys that decode leaves to one workgroup">
  ];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::bufferization::BufferizationDialect",
                           "::mlir::gpu::GPUDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::nvgpu::NVGPUDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::vector::VectorDialect"];
}

def PlaceBuffersPass : Pass<"llm-place-buffers", "::mlir::ModuleOp"> {
  let summary = "Put buffers in the device's memory, and copy the others";
  let description = [{
    Weights, a model's caches and the buffers that only kernels use are marked
    `llm.on_device`. Any other operand of a kernel is copied with `gpu.memcpy`.
  }];
  let dependentDialects = ["::mlir::llm::LLMDialect",
                           "::mlir::gpu::GPUDialect",
                           "::mlir::memref::MemRefDialect"];
}

#endif // LLMDIALECT_CONVERSION_PASSES_TD
