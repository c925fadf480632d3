//===- Pipelines.h - Pipelines, and registration ----------------*- C++ -*-===//

#ifndef LLMDIALECT_PIPELINES_PIPELINES_H
#define LLMDIALECT_PIPELINES_PIPELINES_H

#include "LLMDialect/Conversion/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::llm {

/// The options of `llm-select-tiles`.
struct LowerToCPUOptions : PassPipelineOptions<LowerToCPUOptions> {
  ListOption<int64_t> matmulTiles{*this, "matmul-tiles",
                                  llvm::cl::desc("Tile sizes of matmuls")};
  ListOption<int64_t> attentionTiles{*this, "attention-tiles",
                                     llvm::cl::desc("Tile sizes of attention")};
  Option<std::string> tuning{*this, "tuning",
                             llvm::cl::desc("A file of measured tile sizes")};
  Option<bool> reportTiles{*this, "report-tiles",
                           llvm::cl::desc("Remark on each op's tile sizes")};
};

/// The options of `convert-llm-to-gpu`.
struct LowerToNVVMOptions : PassPipelineOptions<LowerToNVVMOptions> {
  ConvertLLMToGPUPassOptions defaults;
  Option<unsigned> multiprocessors{*this, "multiprocessors",
                                   llvm::cl::init(defaults.multiprocessors)};
  Option<unsigned> streamedTokens{*this, "streamed-tokens",
                                  llvm::cl::init(defaults.streamedTokens)};
  Option<unsigned> streamWarps{*this, "stream-warps",
                               llvm::cl::init(defaults.streamWarps)};
  Option<unsigned> streamKiB{*this, "stream-kib",
                             llvm::cl::init(defaults.streamKiB)};
  Option<unsigned> tileWarps{*this, "tile-warps",
                             llvm::cl::init(defaults.tileWarps)};
  Option<unsigned> unsplitKeys{*this, "unsplit-keys",
                               llvm::cl::init(defaults.unsplitKeys)};
};

/// Adds `llm-lower-to-cpu`, which ends in the LLVM dialect. A module without
/// `llm.target` is compiled for this process's machine.
void buildLowerToCPUPipeline(OpPassManager &pm,
                             const LowerToCPUOptions &options = {});

/// Adds `llm-lower-to-nvvm`, which ends in a module of NVVM for each program
/// and the host's code in the LLVM dialect. The default device is `cuda`.
void buildLowerToNVVMPipeline(OpPassManager &pm,
                              const LowerToNVVMOptions &options = {});

/// Adds `llm-lower-to-spirv`, which ends in a `spirv.module` for each program
/// and the host's code in the LLVM dialect. The default device is `vulkan`.
void buildLowerToSPIRVPipeline(OpPassManager &pm);

/// Adds `llm-lower-to-opencl`, which ends in a module of EmitC for each program
/// and the host's code in the LLVM dialect. The default device is `opencl`.
void buildLowerToOpenCLPipeline(OpPassManager &pm);

/// Registers the llm dialect, and the upstream dialects and interface models
/// that the pipelines need.
void registerDialects(DialectRegistry &registry);

/// Registers every pass and pipeline of this project by name.
void registerPasses();

} // namespace mlir::llm

#endif // LLMDIALECT_PIPELINES_PIPELINES_H
