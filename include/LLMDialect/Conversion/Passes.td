//===- Passes.td - Passes out of the llm dialect -----------*- tablegen -*-===//

#ifndef LLMDIALECT_CONVERSION_PASSES_TD
#define LLMDIALECT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLLMToLinalgPass : Pass<"convert-llm-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower every llm op to its plain meaning on tensors";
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

def SelectTilesPass : Pass<"llm-select-tiles", "::mlir::ModuleOp"> {
  let summary = "Choose tile sizes for the target's CPU";
  let description = [{
    Sets `llm.tiles` on each op that has a schedule and no such attribute yet.

    | Op | Tile sizes |
    |---|---|
    | `llm.quantized_matmul` | tokens in registers, tokens in a task, outputs in a task, inputs unpacked at once |
    | `llm.attention` | query rows in registers, tokens in a task, keys in a block, splits of the keys in decode |
  }];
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
    windows.
  }];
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
