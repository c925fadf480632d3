//===- Pipelines.cpp - From tensors to each device ------------------------===//

#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Conversion/Passes.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Transforms/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::llm;

static void addCleanup(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

/// On tensors: decides what each kernel is. `device` is for a module that has
/// no target yet.
static void addKernelFormation(OpPassManager &pm, StringRef device) {
  DetectTargetPassOptions target;
  target.device = device;
  target.keepExisting = true;
  pm.addPass(createDetectTargetPass(target));
  pm.addPass(createInlinerPass());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createConvertElementwiseToLinalgPass());
  pm.addPass(createInsertChecksPass());
  pm.addPass(createNormalizeOpsPass());
  addCleanup(pm);
  pm.addPass(createHoistWeightsPass());
  // No cleanup follows, since it could put casts between a kernel's ops.
  pm.addPass(createFormKernelsPass());
  pm.addPass(createMarkKernelsPass());
}

/// On buffers: takes the host's code to the LLVM dialect. Ops that are in no
/// kernel become loops.
static void addHostLowering(OpPassManager &pm) {
  OpPassManager &loops = pm.nest<func::FuncOp>();
  loops.addPass(createConvertLinalgToParallelLoopsPass());
  loops.addPass(createForallToParallelLoopPass());
  addCleanup(loops);
  pm.addPass(createPlanMemoryPass());
  pm.addPass(createOutlineTasksPass());

  LegalizeDtypesPassOptions dtypes;
  dtypes.quiet = true;
  pm.addPass(createLegalizeDtypesPass(dtypes));
  pm.addPass(createExpandMathPass());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(memref::createExpandStridedMetadataPass());
  functions.addPass(createLowerAffinePass());
  functions.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToLLVMPass());
  pm.addNestedPass<LLVM::LLVMFuncOp>(createCSEPass());
}

/// Ends with `gpu` modules that hold only what the device can do.
static void addGPUSchedules(OpPassManager &pm,
                            ConvertLLMToGPUPassOptions options = {}) {
  pm.addPass(createConvertLLMToGPUPass(options));
  pm.addPass(createBufferizePass());
  addCleanup(pm.nest<func::FuncOp>());
  addCleanup(pm.nest<gpu::GPUModuleOp>());
  pm.addPass(createPlaceBuffersPass());
  pm.addPass(createExpandGPUMathPass());
  pm.addPass(createUseNativeFP8Pass());
  LegalizeDtypesPassOptions legalize;
  legalize.onlyGPUModules = true;
  pm.addPass(createLegalizeDtypesPass(legalize));
  pm.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
}

void llm::buildLowerToCPUPipeline(OpPassManager &pm,
                                  const LowerToCPUOptions &options) {
  addKernelFormation(pm, "cpu");
  pm.addPass(createSelectTilesPass({llvm::to_vector(options.matmulTiles),
                                    llvm::to_vector(options.attentionTiles),
                                    options.tuning, options.reportTiles}));
  pm.addPass(createConvertLLMToVectorPass());
  pm.addPass(createBufferizePass());
  addHostLowering(pm);
}

void llm::buildLowerToNVVMPipeline(OpPassManager &pm,
                                   const LowerToNVVMOptions &options) {
  addKernelFormation(pm, "cuda");
  addGPUSchedules(pm, {options.multiprocessors, options.streamedTokens,
                       options.streamWarps, options.streamKiB,
                       options.tileWarps, options.unsplitKeys});
  pm.addPass(createConvertGPUToNVVMPass());
  addHostLowering(pm);
}

void llm::buildLowerToSPIRVPipeline(OpPassManager &pm) {
  addKernelFormation(pm, "vulkan");
  addGPUSchedules(pm);
  pm.addPass(createConvertGPUToSPIRVPass());
  addHostLowering(pm);
}

void llm::buildLowerToOpenCLPipeline(OpPassManager &pm) {
  addKernelFormation(pm, "opencl");
  addGPUSchedules(pm);
  pm.addPass(createConvertGPUToOpenCLPass());
  addHostLowering(pm);
}
